"""How numbers and settings read in a report."""

import math
from collections.abc import Collection, Iterable
from statistics import fmean, stdev

from adaprl.gains import Interval
from benchmarks.core.protocol import SCHEDULE_SETTINGS
from benchmarks.harness.overrides import spell
from benchmarks.harness.planning import Plan
from benchmarks.paper.printed import PaperValue

METRICS = {"mse": "MSE", "mae": "MAE", "kendall_tau": "τ", "weighted_r2": "Weighted R²"}
EDGE = "†"
_SETTINGS = {
    "alpha": "α",
    "gar_alpha": "α",
    "threshold": "θ",
    "huber_delta": "δ",
    "beta": "β",
    "fredf_share": "share",
    "l1_weight": "weight",
    "ranksim_weight": "weight",
    "entropy_weight": "weight",
    "learning_rate": "learning rate",
    "weight_decay": "weight decay",
}


def decimals(value: float) -> int:
    return 3 if abs(value) >= 5 else 4 if abs(value) >= 0.05 else 5


def number(value: float) -> str:
    return f"{value:.{decimals(value)}f}"


def mean_and_spread(values: Collection[float]) -> str:
    mean = fmean(values)
    return number(mean) + (f" ± {stdev(values):.{decimals(mean)}f}" if len(values) > 1 else "")


def percent(share: float) -> str:
    return f"{100 * share:+.2f}%"


def gain(interval: Interval | None) -> str:
    if interval is None:
        return ""
    if math.isinf(interval.low):
        return percent(interval.mean)
    return f"{percent(interval.mean)} ({100 * interval.low:+.2f} to {100 * interval.high:+.2f})"


def paper_value(found: PaperValue | None) -> str:
    if found is None:
        return ""
    if found.is_corrected:
        return f"{found.printed} (corrected: {found.value:.4g})"
    return found.printed or f"{found.value:.4f}"


def chosen(plans: Iterable[Plan], of_schedule: bool = False) -> str:
    """The tuned settings of the loss, and α even where it was fixed; or those of the schedule."""
    texts = []
    for plan in (plan for plan in plans if plan.runs):
        words = [
            f"{value.upper()} type"
            if key == "kind"
            else f"{_SETTINGS.get(key, key)} = {spell(value)}" + EDGE * (key in plan.choice.at_edge)
            for key, value in plan.choice.values.items()
            if (key in plan.choice.tuned or key == "alpha")
            and (key in SCHEDULE_SETTINGS) == of_schedule
        ]
        texts.append(", ".join(words))
    return "; ".join(dict.fromkeys(texts))


def listing(items: Iterable[str]) -> str:
    *most, last = list(items) or [""]
    return f"{', '.join(most)} and {last}" if most else last
