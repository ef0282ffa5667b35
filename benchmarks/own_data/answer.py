"""From the finalists and their test losses to a table of methods and a plain answer."""

from typing import Any

from benchmarks.own_data.contest import ADAPRL, BASELINE, CONSTANT, TunedCandidate, ranked
from benchmarks.stats.bootstrap import CONFIDENCE, PairedBootstrap

_LARGE = 0.05
_MEANINGS = {
    "better": "more than noise",
    "worse": "more than noise, so the test rows disagree with the choice",
    "unclear": "within noise",
}
_VERDICTS = {
    "better": "helped",
    "worse": "did harm",
    "unclear": "made no difference that this data can tell from noise",
}


def judge(
    finalists: list[TunedCandidate],
    scores: dict[str, dict[str, Any]],
    bootstrap: PairedBootstrap,
    metric: str,
) -> dict[str, Any]:
    """The winner is chosen on validation; the test rows only say by how much it wins."""
    order = ranked(finalists)
    best, runner_up = order[:2]
    titles = {finalist.name: finalist.title for finalist in finalists}
    methods = [
        {
            "name": finalist.name,
            "title": finalist.title,
            "settings": finalist.tuned,
            "validation": {metric: finalist.validation},
            "test": scores[finalist.name],
            "test_by_seed": bootstrap.errors(finalist.name).tolist(),
            "against_l2": contrast(bootstrap, finalist.name, BASELINE),
            "against_adaprl": contrast(bootstrap, finalist.name, ADAPRL),
        }
        for finalist in order
    ]
    rivals = dict.fromkeys([runner_up.name, BASELINE, CONSTANT])
    leads = {name: contrast(bootstrap, best.name, name) for name in rivals if name != best.name}
    adaprl = contrast(bootstrap, ADAPRL, BASELINE)

    error = bootstrap.errors(best.name).mean()
    answer = [f"Best on validation {metric.upper()}: {best.title}. Its test error is {error:.4g}."]
    for name, lead in leads.items():
        rival = titles[name] + (" (the runner-up)" if name == runner_up.name else "")
        meaning = _MEANINGS[lead["verdict"]] if lead["relative_interval"] else "it may be noise"
        answer.append(f"Against {rival}, that is {_phrase(lead)}: {meaning}.")
    over_constant = leads.get(CONSTANT, {"verdict": "worse"})
    if over_constant["verdict"] == "unclear" and (
        over_constant["relative_interval"] is None or over_constant["relative_change"] < -_LARGE
    ):
        answer.append("The test is too short to tell how much better than a constant that is.")
    elif over_constant["verdict"] != "better":
        answer.append("No model is shown to predict better than a constant.")
    own = [(each.name, other) for each in finalists if each.is_own for other in (BASELINE, ADAPRL)]
    for name, other in [(ADAPRL, BASELINE), *own]:
        change = contrast(bootstrap, name, other)
        answer.append(
            f"{titles[name]} {_VERDICTS[change['verdict']]}: against {titles[other]}, its test "
            f"{metric.upper()} is {_phrase(change)}."
        )
    return {
        "metric": metric,
        "confidence": CONFIDENCE,
        "methods": methods,
        "best": best.name,
        "best_against": leads,
        "adaprl_against_l2": adaprl,
        "answer": answer,
    }


def contrast(bootstrap: PairedBootstrap, method: str, other: str) -> dict[str, Any]:
    """The change in test error as a share of `other`'s: a negative one favours `method`."""
    change, interval = bootstrap.change(method, other)
    verdict = "unclear"
    if interval and (interval[1] < 0 or interval[0] > 0):
        verdict = "better" if interval[1] < 0 else "worse"
    return {"relative_change": change, "relative_interval": interval, "verdict": verdict}


def percent(share: float) -> str:
    if share >= 100:
        return "over +10,000%"
    decimals = 3 if 0 < abs(share) < 1e-4 else 2 if abs(share) < 1e-2 else 1
    return f"{share:+.{decimals}%}"


def _phrase(change: dict[str, Any]) -> str:
    share, interval = change["relative_change"], change["relative_interval"]
    size = f"{percent(abs(share)).replace('+', '')} {'lower' if share < 0 else 'higher'}"
    if interval is None:
        return f"{size} (too little test data for an interval)"
    return f"{size} ({CONFIDENCE:.0%} interval {percent(interval[0])} to {percent(interval[1])})"
