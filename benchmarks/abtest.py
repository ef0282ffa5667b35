"""The analysis of an A/B test: each arm's mean against the control's."""

import math
import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import CompareMeans

from adaprl.gains import CONFIDENCE
from benchmarks.errors import UserError

MAX_ARMS = 20
# Below this many rows, or non-zero values, a skewed mean is far from normal.
FEW_ROWS = 30
# Past this skewness of the difference of two means, Student's t rejects too often.
MAX_SKEWNESS = 0.15
PERMUTATIONS = 19_999
_CLASSES = 64


def analyse(groups: pd.Series, values: pd.Series, control: str) -> dict[str, Any]:
    """Compare each arm's mean with the control's, from one row per user.

    Rows without a label or a value are left out. docs/abtest.md describes the result's keys.
    """
    arms = arms_of(groups, control)
    if (values.abs() > 1e100).any():
        raise UserError(f"Column {values.name!r} holds values over 1e100. Change its units.")
    samples = {label: _sample(label, own) for label, own in values.groupby(arms, observed=False)}
    baseline, *others = samples
    comparisons = [_compare(label, samples[label], samples[baseline]) for label in others]
    tested = [each for each in comparisons if each["p_value"] is not None]
    adjusted = [each["p_value"] for each in tested]
    if len(tested) > 1:  # each call collects garbage, which is slow
        adjusted = multipletests(adjusted, method="holm")[1].tolist()
    for comparison, p_value in zip(tested, adjusted, strict=True):
        comparison["p_value_holm"] = p_value
    left_out = {"no group": arms.isna().sum(), "no value": (arms.notna() & values.isna()).sum()}
    return {
        "confidence": CONFIDENCE,
        "rows": sum(map(len, samples.values())),
        "left_out": {reason: int(count) for reason, count in left_out.items() if count},
        "control": _summary(baseline, samples[baseline]),
        "arms": comparisons,
        "notes": _notes(samples, comparisons),
    }


def label_key(label: str) -> str:
    """Normalise a label, so that `No Mail` matches `nomail`, and `1` pandas' `1.0`."""
    key = "".join(unicodedata.normalize("NFKC", label).split()).casefold()
    return re.sub(r"^(-?\d+)([.,]0+)?(e\+00)?$", r"\1", key)


def arms_of(groups: pd.Series, control: str) -> pd.Series:
    """Return each row's arm in its commonest spelling, as categories with the control first."""
    labels = groups.value_counts().sort_index().sort_values(ascending=False, kind="stable").index
    spellings = {
        key: " ".join(label.split()) for label in labels[::-1] if (key := label_key(label))
    }
    if len(spellings) > MAX_ARMS:
        raise UserError(
            f"Column {groups.name!r} has {len(spellings):,} different labels, and the limit is "
            f"{MAX_ARMS} arms. --group should name the column that says which arm a user was in."
        )
    order = [
        spellings[key] for key in sorted(spellings, key=lambda x: (x != label_key(control), x))
    ]
    found = f"Labels in column {groups.name!r}: {', '.join(map(repr, order)) or 'none'}."
    if len(spellings) < 2:
        raise UserError(f"A test needs at least two arms. {found}")
    if label_key(control) not in spellings:
        raise UserError(f"--control matches no label. {found}")
    arms = groups.map({label: spellings.get(label_key(label)) for label in labels})
    return arms.astype(object).astype(pd.CategoricalDtype(order))


def within_strata(arms: pd.Series, values: pd.Series, strata: pd.Series) -> pd.Series:
    """Return stand-ins for `values` that let `analyse` compare the arms within the strata.

    An arm's stand-ins have the mean and the standard error of its weighted mean over the strata.
    All arms share the weights, which are Cochran's: a stratum counts as much as its smaller arms
    allow. Where it lacks an arm, its rows become NaN.
    """
    rows = values.groupby([strata, arms], observed=True).transform("count").where(values.notna())
    inverse = (1 / rows**2).groupby(strata).transform("sum")  # the sum of 1 / rows over the arms
    complete = arms.where(values.notna()).groupby(strata).transform("nunique") == arms.nunique()
    weights, values = (1 / inverse / rows).where(complete), values.where(complete)

    def arm_mean(series: pd.Series) -> pd.Series:
        return series.groupby(arms, observed=True).transform("mean")

    weights /= arm_mean(weights)
    means = arm_mean(weights * values)
    residuals = values - values.groupby([strata, arms], observed=True).transform("mean")
    # A row alone in its stratum shows no spread there, so it takes that of its whole arm.
    residuals = (residuals * np.sqrt(rows / (rows - 1))).where(rows > 1, values - means) * weights
    return means + residuals - arm_mean(residuals)


def _sample(label: str, values: pd.Series) -> np.ndarray:
    """Return an arm's values, sorted so that the order of the rows cannot change a digit."""
    if values.count() < 2:
        raise UserError(
            f"Arm {label!r} has too few rows with a value: {values.count()}, and each arm needs "
            "at least 2. The table should have one row per user."
        )
    return np.sort(values.dropna().to_numpy(float))


def _mean(sample: np.ndarray) -> float:
    mean = math.fsum(sample) / len(sample)
    # 0.1 + 0.2 − 0.3 is rounding, not a mean to divide by.
    return mean if abs(mean) > np.finfo(float).eps * np.abs(sample).mean() else 0.0


def _summary(label: str, sample: np.ndarray) -> dict[str, Any]:
    std = float(sample.std(ddof=1)) if np.ptp(sample) else 0.0
    return {"label": label, "rows": len(sample), "mean": _mean(sample), "std": std}


def _compare(label: str, arm: np.ndarray, control: np.ndarray) -> dict[str, Any]:
    means = _mean(arm), _mean(control)
    difference = means[0] - means[1]
    comparison = _summary(label, arm) | {
        "difference": difference,
        "difference_interval": None,
        "relative_change": difference / abs(means[1]) if means[1] else None,
        "relative_interval": None,
        "p_value": None,
        "p_value_holm": None,
    }
    if not (scale := max(np.ptp(arm), np.ptp(control))):
        return comparison
    welch = CompareMeans.from_data(arm / scale, control / scale)  # its fourth powers can overflow
    _, p_value, freedom = welch.ttest_ind(usevar="unequal")
    below = above = stats.t.ppf((1 + CONFIDENCE) / 2, freedom)
    errors = np.array([welch.d1.std_mean, welch.d2.std_mean])
    if _is_skewed(arm, control):
        errors, p_value, below, above = _permutation_test(arm / scale, control / scale, below)
    down, up = ((quantile * scale * errors).tolist() for quantile in (below, above))
    low, high = _fieller_interval(*means, *down), _fieller_interval(*means, *up)
    return comparison | {
        "difference_interval": [difference - math.hypot(*down), difference + math.hypot(*up)],
        "relative_interval": [low[0], high[1]] if low and high else None,
        "p_value": float(p_value),
    }


def _is_skewed(arm: np.ndarray, control: np.ndarray) -> bool:
    """Whether the difference of the means is skewed. Arms of one size cancel their skewness."""
    if not (scale := max(np.ptp(arm), np.ptp(control))):
        return False
    residuals = np.concatenate([arm - arm.mean(), control - control.mean()]) / scale
    skewness = abs(np.mean(residuals**3)) / np.mean(residuals**2) ** 1.5
    first, second = 1 / len(arm), 1 / len(control)
    left_over = abs(first**2 - second**2) / (first + second) ** 1.5
    # Normal values show a skewness of about sqrt(6 / n) by chance.
    return skewness > 2 * math.sqrt(6 / len(residuals)) and skewness * left_over > MAX_SKEWNESS


def _permutation_test(
    arm: np.ndarray, control: np.ndarray, t_quantile: float
) -> tuple[np.ndarray, float, float, float]:
    """Run a permutation test of Welch's statistic, dealing the rows to the two arms at random.

    Returns the means' standard errors, the two-sided p-value, and how many standard errors the
    interval reaches below and above the difference. Near values are dealt as one class, so the
    time does not grow with the number of rows.
    """
    values = np.concatenate([arm, control])
    values -= np.median(values)
    edges = np.union1d(
        np.quantile(values, np.linspace(0, 1, _CLASSES)),
        np.linspace(values.min(), values.max(), _CLASSES),
    )
    _, classes, counts = np.unique(
        np.searchsorted(edges, values), return_inverse=True, return_counts=True
    )
    totals = np.stack([np.bincount(classes, values**power) for power in (1, 2)])
    dealt = np.random.default_rng(0).multivariate_hypergeometric(counts, len(arm), PERMUTATIONS)
    # The first column is the experiment itself. The axes are power, arm and permutation.
    observed = [[np.sum(values[: len(arm)] ** power)] for power in (1, 2)]
    of_arm = np.hstack([observed, (totals / counts) @ dealt.T])
    sums, squares = np.stack([of_arm, totals.sum(axis=1, keepdims=True) - of_arm], axis=1)
    rows = np.array([[len(arm)], [len(control)]])
    # One more typical deviation, or a small arm with no purchase would have no variance.
    typical = np.median(values[values != 0] ** 2)
    errors = np.sqrt((squares - sums**2 / rows + typical) / (rows - 1) / rows)
    t = np.subtract(*sums / rows) / np.hypot(*errors)

    ties = np.isclose(t, t[0])
    p_value = min(1.0, 2 * min(np.mean(ties | (t < t[0])), np.mean(ties | (t > t[0]))))
    reach = np.quantile([t, -t], (1 + CONFIDENCE) / 2, axis=1).clip(min=0)
    # With few purchases the long tail is cut short, since no arm can have under none.
    long_side = int(np.mean((values - values.mean()) ** 3) * (len(control) - len(arm)) > 0)
    reach[long_side] = max(reach[long_side], t_quantile)
    return errors[:, 0], p_value, reach[0], reach[1]


def _fieller_interval(
    mean: float, control_mean: float, margin: float, control_margin: float
) -> list[float] | None:
    """Return the relative changes that a t-test accepts, or None if they are unbounded.

    A margin is a mean's standard error times the test's quantile. The interval then excludes
    zero exactly when the test rejects.
    """
    if abs(control_mean) <= control_margin:
        return None
    ratio, margin, control_margin = (x / control_mean for x in (mean, margin, control_margin))
    shrink = 1 - control_margin**2
    half_width = math.hypot(ratio * control_margin, math.sqrt(shrink) * margin)
    ratios = ((ratio - half_width) / shrink, (ratio + half_width) / shrink)
    return sorted((bound - 1) * math.copysign(1, control_mean) for bound in ratios)


def _notes(samples: dict[str, np.ndarray], comparisons: list[dict[str, Any]]) -> list[str]:
    control = next(iter(samples.values()))
    notes, control_mean = [], _mean(control)
    tested = [comparison for comparison in comparisons if comparison["p_value"] is not None]
    if len(comparisons) > 1:
        notes.append(
            f"{len(comparisons)} arms are compared with one control, which raises the chance of a "
            "false finding. Each interval and p-value stands alone; Holm's p-value allows for them "
            "all."
        )
    if control_mean == 0:
        notes.append(
            "The control mean is zero, so there is no relative change: use the difference."
        )
    elif any(comparison["relative_interval"] is None for comparison in tested):
        notes.append(
            "The control mean cannot be told from zero, so the relative change has no bounded "
            "interval: use the difference."
        )
    if control_mean < 0:
        notes.append(
            "The control mean is negative. Changes are relative to its size, so a rise is positive."
        )
    notes += [
        f"Values vary in neither {comparison['label']!r} nor the control, so there is no test."
        for comparison in comparisons
        if comparison["p_value"] is None
    ]
    if skewed := [repr(label) for label, sample in samples.items() if _is_skewed(sample, control)]:
        notes.append(
            f"The values are skewed and the arms' sizes differ, so for {', '.join(skewed)} the "
            f"intervals and the p-value come from {PERMUTATIONS:,} permutations. The p-value "
            f"cannot fall below {2 / (PERMUTATIONS + 1):g}."
        )
    if small := [repr(x) for x, sample in samples.items() if np.count_nonzero(sample) < FEW_ROWS]:
        notes.append(
            f"Fewer than {FEW_ROWS} non-zero values in {', '.join(small)}: intervals and p-values "
            "are rough unless the values are close to normal."
        )
    return notes
