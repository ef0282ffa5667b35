"""The result of `compare` or `forecast`: its verdicts, and its text, markdown and CSV forms."""

from typing import Any

from adaprl.gains import CONFIDENCE, HELPS, HURTS, UNDECIDED, verdict
from benchmarks.core import escaping
from benchmarks.harness.options import spell
from benchmarks.own_data.bootstrap import PairedBootstrap
from benchmarks.own_data.outputs import csv_text
from benchmarks.own_data.selection import ADAPRL, BASELINE, CONSTANT, TunedCandidate, ranked
from benchmarks.report.document import Page, Table, bullets

Result = dict[str, Any]
_HEADINGS = {"mse": "test MSE", "mae": "test MAE", "kendall_tau": "τ", "total_ratio": "total"}
_HEADINGS["mase"] = "test MASE"
_SUFFIXES = {"values": "", "sigma": "_sigma", "lower": "_lower", "upper": "_upper"}
_MOST_SERIES_SHOWN = 20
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
    tuned: list[TunedCandidate],
    scores: dict[str, dict[str, Any]],
    bootstrap: PairedBootstrap,
    metric: str,
) -> Result:
    """Rank the methods by validation error, and say what their test errors show."""
    order = ranked(tuned)
    best, runner_up = order[:2]
    titles = {each.name: each.title for each in tuned}
    methods = [
        {
            "name": each.name,
            "title": each.title,
            "settings": each.tuned,
            "validation": {metric: each.validation},
            "test": scores[each.name],
            "test_by_seed": bootstrap.errors(each.name).tolist(),
            "against_l2": _contrast(bootstrap, each.name, BASELINE),
            "against_adaprl": _contrast(bootstrap, each.name, ADAPRL),
        }
        for each in order
    ]
    rivals = dict.fromkeys([runner_up.name, BASELINE, CONSTANT])
    leads = {name: _contrast(bootstrap, best.name, name) for name in rivals if name != best.name}
    adaprl = _contrast(bootstrap, ADAPRL, BASELINE)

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
    own = [(each.name, other) for each in tuned if each.from_plugin for other in (BASELINE, ADAPRL)]
    for name, other in [(ADAPRL, BASELINE), *own]:
        change = _contrast(bootstrap, name, other)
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


def _contrast(bootstrap: PairedBootstrap, method: str, other: str) -> Result:
    """Return the change in test error as a share of `other`'s: below 0 favours `method`."""
    change, interval = bootstrap.change(method, other)
    found = verdict(-interval[1], -interval[0], margin=0) if interval else UNDECIDED
    word = {HELPS: "better", HURTS: "worse"}.get(found, "unclear")
    return {"relative_change": change, "relative_interval": interval, "verdict": word}


def _percent(share: float) -> str:
    if share >= 100:
        return "over +10,000%"
    decimals = 3 if 0 < abs(share) < 1e-4 else 2 if abs(share) < 1e-2 else 1
    return f"{share:+.{decimals}%}"


def _phrase(change: dict[str, Any]) -> str:
    share, interval = change["relative_change"], change["relative_interval"]
    size = f"{_percent(abs(share)).replace('+', '')} {'lower' if share < 0 else 'higher'}"
    if interval is None:
        return f"{size} (too little test data for an interval)"
    return f"{size} ({CONFIDENCE:.0%} interval {_percent(interval[0])} to {_percent(interval[1])})"


def as_text(result: Result) -> str:
    return "\n\n".join(
        part.plain().lstrip()
        if isinstance(part, Table)
        else "\n".join(map(escaping.terminal, part))
        for part in _parts(result)
    )


def as_markdown(result: Result, title: str) -> str:
    parts = [
        part if isinstance(part, Table) else (bullets(part) if part[1:] else part)[0]
        for part in _parts(result)
    ]
    return Page(title, parts).markdown()


def methods_csv(result: Result) -> str:
    """Return a row for each method. MASE comes last, so the other columns keep their places."""
    metric, scores = result["metric"], _score_keys(result)
    scores, last = [key for key in scores if key != "mase"], ["mase"] * ("mase" in scores)
    header = ["method", "settings", f"validation_{metric}", *(f"test_{key}" for key in scores)]
    header += ["change_against_l2", "change_low", "change_high", *(f"test_{key}" for key in last)]
    rows = [
        [
            method["title"],
            _settings(method),
            method["validation"][metric],
            *(method["test"][key] for key in scores),
            method["against_l2"]["relative_change"],
            *(method["against_l2"]["relative_interval"] or (None, None)),
            *(method["test"][key] for key in last),
        ]
        for method in result["methods"]
    ]
    return csv_text(header, rows)


def series_csv(result: Result) -> str:
    keys = ("rmse", "mae", "total_ratio", "mase")
    rows = [
        [name, method["title"], *(errors[key] for key in keys)]
        for method in result["methods"]
        for name, errors in method["test"]["series"].items()
    ]
    return csv_text(["series", "method", *(f"test_{key}" for key in keys)], rows)


def forecasts(result: Result) -> list[Result]:
    """Return the forecast for each id; a wide file has just one."""
    return result["forecast"].get("series", [result["forecast"]])


def forecast_csv(result: Result, date: str) -> str:
    first = forecasts(result)[0]
    columns = [(name, key) for name in first["values"] for key in _SUFFIXES if key in first]
    rows = (
        [*each.get("id", {}).values(), *row]
        for each in forecasts(result)
        for row in zip(each["times"], *(each[key][name] for name, key in columns), strict=True)
    )
    header = [*first.get("id", ()), date, *(name + _SUFFIXES[key] for name, key in columns)]
    return csv_text(header, rows)


def _parts(result: Result) -> list[Table | list[str]]:
    parts: list[Table | list[str]] = [_reading(result), _columns(result)]
    parts += [_methods(result), _legend(result)]
    if "forecast" in result:
        parts += _own_units(result)
    parts += [[f"Warning: {warning}" for warning in result["warnings"]], result["answer"]]
    if "saved" in result:
        parts.append(_saved(result))
    return [part for part in parts if part]


def _reading(result: Result) -> list[str]:
    left_out, split = result["left_out"], result["split"]
    reasons = ", ".join(f"{reason}: {count:,}" for reason, count in left_out.items())
    lines = [
        f"{result['rows']:,} rows read, {sum(left_out.values()):,} left out"
        + (f" ({reasons})." if reasons else "."),
        f"Split {split['how']}: {split['training']:,} for training, {split['validation']:,} for "
        f"validation, {split['test']:,} for test.",
    ]
    if result["dropped"]:
        lines.append(f"Dropped: {', '.join(result['dropped'])}.")
    return lines + result["notes"]


def _columns(result: Result) -> Table:
    rows = [
        [each["name"], each["kind"], f"{each['distinct']:,}", f"{each['missing']:,}", each["use"]]
        for each in result["columns"]
    ]
    return Table("", ["column", "read as", "distinct", "missing", "use"], rows)


def _methods(result: Result) -> Table:
    metric, scores = result["metric"], _score_keys(result)
    rows = [
        [
            method["title"],
            _number(method["validation"][metric]),
            *(_number(method["test"][key], key) for key in scores),
            "" if method["name"] == BASELINE else _change(method["against_l2"]),
            _settings(method),
        ]
        for method in result["methods"]
    ]
    header = ["method", "validation", *(_HEADINGS[key] for key in scores)]
    return Table("", [*header, f"{metric.upper()} against L2", "tuned"], rows)


def _legend(result: Result) -> list[str]:
    split = result["split"]
    covered = (
        f"The {result['confidence']:.0%} intervals cover the seeds and the test's "
        f"{split['units']:,} {split['unit']}."
    )
    lines = [
        f"Means over {result['seeds']} seeds, in order of validation {result['metric'].upper()}. "
        + (covered if split["units"] > 1 else "The test is too short for intervals.")
    ]
    if "forecast" in result:
        return [
            *lines,
            f"Each forecast reads {result['lookback']} steps and gives {result['horizon']}. Above, "
            "MSE and MAE have each series in units of its standard deviation, and MASE in units of "
            "its change over a season. Below, it is in its own.",
        ]
    return [*lines, "τ is Kendall's rank correlation, and total is predicted total / actual total."]


def _saved(result: Result) -> list[str]:
    saved, metric = result["saved"], result["metric"]
    parts = " and ".join(
        f"{each['share']:.0%} " * (each["share"] < 1)
        + each["title"]
        + f" (the mean of {each['seeds']} seeds)" * (each["seeds"] > 1)
        for each in saved["parts"]
    )
    left_out = result["best"] == "pdl" and all(each["name"] != "pdl" for each in saved["parts"])
    return [
        f"Saved: {parts}, refitted on all {result['rows']:,} rows."
        + " PDL is slow to predict, so only --method pdl saves it." * left_out,
        f"Expect an {metric.upper()} of about {saved['test'][metric]:.4g} from it. That is its "
        "test error before the refit, and the honest estimate: no row here can test it now.",
    ]


def _own_units(result: Result) -> list[Table | list[str]]:
    shown = [
        each for each in result["methods"] if each["name"] in (result["best"], BASELINE, ADAPRL)
    ]
    columns = [(method, key) for method in shown for key in ("rmse", "mae")]
    rows = [
        [name, *(_number(method["test"]["series"][name][key]) for method, key in columns)]
        for name in list(shown[0]["test"]["series"])[:_MOST_SERIES_SHOWN]
    ]
    header = ["series", *(f"{method['title']} {key.upper()}" for method, key in columns)]
    within = result["uncertainty"]
    times = sorted(time for each in forecasts(result) for time in each["times"])
    lines = [
        f"The forecast for {times[0]} to {times[-1]} is by {shown[0]['title']}, refitted on all "
        "the data.",
        f"Of the test values, {within['within_1_sigma']:.0%} lay within its ±1σ and "
        f"{within['within_2_sigma']:.0%} within ±2σ (68% and 95% for normal errors).",
    ]
    if "level" in within:
        lines.append(f"Its {100 * within['level']:g}% bounds held {within['within_interval']:.0%}.")
    if len(shown[0]["test"]["series"]) > len(rows):
        lines.insert(0, f"Those are the first {len(rows)} series; forecast-series.csv has all.")
    return [Table("", header, rows), lines]


def _score_keys(result: Result) -> list[str]:
    return [key for key in _HEADINGS if key in result["methods"][0]["test"]]


def _number(value: float | None, key: str = "") -> str:
    if value is None:
        return "n/a"
    return f"{value:.3f}" if key in ("kendall_tau", "total_ratio") else f"{value:.5g}"


def _change(change: dict[str, Any]) -> str:
    bounds = " to ".join(map(_percent, change["relative_interval"] or ()))
    return _percent(change["relative_change"]) + (f" ({bounds})" if bounds else "")


def _settings(method: dict[str, Any]) -> str:
    return " ".join(f"{key}={spell(value)}" for key, value in method["settings"].items())
