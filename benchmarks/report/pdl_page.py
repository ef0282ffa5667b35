"""The PDL talk's claims. The unit of every interval is a table, not a seed."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from scipy.stats import rankdata

from benchmarks.harness.overrides import name_run
from benchmarks.harness.records import failed
from benchmarks.pdl.runner import WEIGHTINGS
from benchmarks.report import block_notes
from benchmarks.report.document import Page, Table, bullets, heading
from benchmarks.report.evidence import Evidence
from benchmarks.stats.seeds import NOT_RUN, Interval, t_interval, verdict, weakest
from benchmarks.studies.index import STUDIES

# Macro F1 alone and with PDL, read from the authors' charts.
_TALK_F1 = {
    "extra_trees": (0.795, 0.811),
    "random_forest": (0.793, 0.807),
    "bagging": (0.791, 0.806),
    "hist_boosting": (0.789, 0.805),
    "extra_tree": (0.743, 0.799),
    "decision_tree": (0.769, 0.798),
    "boosting": (0.784, 0.790),
}
_RANKED = ("uniform", *WEIGHTINGS)
# learner → table → variant → the mean over folds
Scores = dict[str, dict[str, dict[str, float]]]


def pdl(page: Page, evidence: Evidence) -> None:
    specs = STUDIES[evidence.study].tasks(evidence.options)
    dataset, plan = evidence.options.catalog.dataset(specs[0].dataset), specs[0].settings
    scores: dict[str, Scores] = defaultdict(lambda: defaultdict(dict))
    notes, stored = [], 0
    for spec in specs:
        record, asked = evidence.records.find(spec), spec.settings
        if record and failed(record):
            notes.append(f"Failed: {name_run(spec)}: {record['error']}")
        elif record:
            stored += 1
            means = {name: fmean(folds) for name, folds in record["folds"].items()}
            scores[asked["task"]][asked["learner"]][asked["table"]] = means
    if stored < len(specs):
        notes.append(block_notes.not_run(evidence, [dataset], partly=stored > 0))
    if evidence.is_generated(dataset):
        notes.append(block_notes.GENERATED)
    pairs = f"at most {plan['max_pairs']:,} pairs" if plan["max_pairs"] else "all pairs"
    page.parts.append(
        f"The claims of Belaid's talk (PIRSA 24110070), on {dataset.label}: {plan['repeats']} × "
        f"{plan['folds']}-fold cross-validation, {'tuned' if plan['tuned'] else 'untuned'} "
        f"classifiers and {pairs}. The talk has 5 × 5 folds, seven learners and all pairs. "
        f"{stored} of {len(specs)} runs are stored. Intervals are 95% t-intervals across tables."
    )
    comparable = dataset.stands_in_for is None
    for table in (
        _classification(scores["classification"], comparable),
        _regression(scores["regression"]),
        _ranks(scores["regression"]),
        _other_claims(scores["classification"], scores["regression"]),
    ):
        if table.rows and stored:
            labelled = Table(f"{table.title}: {dataset.label}", table.headers, table.rows)
            page.parts += [heading(table.title), labelled]
    page.parts += bullets(notes)


def _shown(interval: Interval, scale: float = 1.0, digits: int = 3) -> str:
    mean, low, high = (f"{scale * x:+.{digits}f}" for x in interval[:3])
    return f"{mean} ({low} to {high})" if np.isfinite(interval.low) else mean


def _wins(gains: Sequence[float]) -> str:
    return f"{sum(gain > 0 for gain in gains)} / {sum(gain < 0 for gain in gains)}"


def _reduction(error: float, reference: float) -> float:
    """As a share of the larger, so that one table with a tiny error cannot decide the mean."""
    return (reference - error) / (max(error, reference) or 1.0)


def _classification(scores: Scores, comparable: bool) -> Table:
    rows = []
    for learner, tables in scores.items():
        gains = [table["pdl"] - table["alone"] for table in tables.values()]
        claimed = _TALK_F1[learner][1] - _TALK_F1[learner][0] if comparable else None
        means = [
            f"{fmean(table[key] for table in tables.values()):.3f}" for key in ("alone", "pdl")
        ]
        talk = "" if claimed is None else f", talk {claimed:+.3f}"
        interval = t_interval(gains)
        judged = [_shown(interval) + talk, _wins(gains), verdict(interval, claimed)]
        rows.append([learner, str(len(tables)), *means, *judged])
    headers = [
        "Learner",
        "Tables",
        "Macro F1 alone",
        "With PDL",
        "Gain",
        "Wins / losses",
        "Verdict",
    ]
    return Table("PDL improves a classifier", headers, rows)


def _regression(scores: Scores) -> Table:
    rows = []
    for learner, tables in scores.items():
        gains = [_reduction(table["pdl"], table["alone"]) for table in tables.values()]
        interval = t_interval(gains)
        judged = [_shown(interval, 100, 1), _wins(gains), verdict(interval)]
        rows.append([learner, str(len(tables)), *judged])
    headers = ["Learner", "Tables", "Fall in MAE (% of the larger)", "Wins / losses", "Verdict"]
    return Table("PDL improves a regressor", headers, rows)


def _rank_matrix(scores: Scores) -> np.ndarray:
    """(tables, weightings): the rank by test MAE, averaged over the learners."""
    by_table = defaultdict(list)
    for tables in scores.values():
        for name, table in tables.items():
            by_table[name].append(rankdata([table[method] for method in _RANKED]))
    return np.array([np.mean(ranks, axis=0) for ranks in by_table.values()])


def _ranks(scores: Scores) -> Table:
    rows = []
    if scores:
        ranks = _rank_matrix(scores)
        best = ranks == ranks.min(axis=1, keepdims=True)
        rows = [
            [_RANKED[k], f"{ranks[:, k].mean():.2f}", f"{best[:, k].mean():.0%}"]
            for k in ranks.mean(axis=0).argsort(kind="stable")
        ]
    return Table("Anchor weights", ["Weighting", "Average rank (1 is best)", "Best on"], rows)


def _other_claims(classification: Scores, regression: Scores) -> Table:
    best_learner = over_uniform = over_all = NOT_RUN
    leader = classification.get("extra_trees", {})
    leads = [
        [leader[name]["pdl"] - table["pdl"] for name, table in tables.items() if name in leader]
        for learner, tables in classification.items()
        if learner != "extra_trees"
    ]
    if leads and all(leads):
        best_learner = weakest([verdict(t_interval(lead)) for lead in leads])
    if regression:
        ranks = dict(zip(_RANKED, _rank_matrix(regression).T, strict=True))
        ours = ranks.pop("L2")
        judged = {name: verdict(t_interval((rank - ours).tolist())) for name, rank in ranks.items()}
        over_uniform, over_all = judged["uniform"], weakest(list(judged.values()))
    rows = [
        ["extra_trees is the best learner for PDL", best_learner],
        ["L2 weights rank ahead of uniform ones", over_uniform],
        ["L2 weights rank ahead of every other weighting (the talk: best on 58%)", over_all],
    ]
    return Table("The talk's other claims", ["Claim", "Verdict"], rows)
