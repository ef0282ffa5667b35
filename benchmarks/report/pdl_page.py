"""The PDL talk's claims. The unit of every interval is a table, not a seed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np
from scipy.stats import rankdata

from adaprl.gains import t_interval
from benchmarks.harness.overrides import name_run
from benchmarks.harness.records import failed
from benchmarks.pdl.runner import WEIGHTINGS
from benchmarks.report import block_notes
from benchmarks.report.claims import Finding
from benchmarks.report.document import Page, Table, bullets, heading, with_code
from benchmarks.report.evidence import REDUCED, SMOKE, STAND_IN, Evidence
from benchmarks.report.judging import Judged
from benchmarks.stats.verdicts import NOT_RUN, is_it_positive, weakest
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
_RANK_MARGIN = 0.5
_DEFAULT_AVERAGING = "classification-default"
_METRICS = {"classification": "macro_f1", _DEFAULT_AVERAGING: "macro_f1", "regression": "mae"}
_AVERAGING_NOTE = (
    "The talk's posterior shares an anchor's doubt among the other classes by their size, so with "
    "three or more classes it can miss a rare one even when every pair is judged rightly. The "
    "default of `adaprl.pdl` and of `pdll` mostly compares each class's mean similarity instead. "
    "That comparison is exploratory: it was planned after the posterior's scores were known."
)
# learner → table → variant → the mean over folds
Scores = dict[str, dict[str, dict[str, float]]]


def _scores(evidence: Evidence) -> dict[str, Scores]:
    """By the keys of `_METRICS`."""
    scores: dict[str, Scores] = defaultdict(lambda: defaultdict(dict))
    for spec in STUDIES[evidence.study].tasks(evidence.options):
        if (record := evidence.records.find(spec)) and not failed(record):
            means = {name: fmean(folds) for name, folds in record["folds"].items()}
            task = _DEFAULT_AVERAGING if "use_prior" in spec.settings else spec.settings["task"]
            scores[task][spec.settings["learner"]][spec.settings["table"]] = means
    return scores


def findings(evidence: Evidence) -> list[Finding]:
    specs, scores = STUDIES[evidence.study].tasks(evidence.options), _scores(evidence)
    dataset = evidence.options.catalog.dataset(specs[0].dataset)
    scope = SMOKE if evidence.options.is_check else STAND_IN if dataset.stands_in_for else REDUCED
    early = not all(map(evidence.records.find, specs))
    return [
        Finding(
            f"pdl-{task}",
            f"{dataset.name} {learner}",
            learner,
            scope,
            metric,
            replace(_judged(task, learner, tables, not dataset.stands_in_for), provisional=early),
        )
        for task, metric in _METRICS.items()
        for learner, tables in scores[task].items()
    ]


def _gains(task: str, tables: dict[str, dict[str, float]]) -> list[float]:
    if task == "regression":
        return [_reduction(table["pdl"], table["alone"]) for table in tables.values()]
    return [table["pdl"] - table["alone"] for table in tables.values()]


def _judged(
    task: str, learner: str, tables: dict[str, dict[str, float]], comparable: bool
) -> Judged:
    alone, paired = _TALK_F1[learner]
    claimed = paired - alone if comparable and task == "classification" else None
    return Judged(t_interval(_gains(task, tables)), unit_name="tables", paper_gain=claimed)


def pdl(page: Page, evidence: Evidence) -> None:
    specs, scores = STUDIES[evidence.study].tasks(evidence.options), _scores(evidence)
    dataset, plan = evidence.options.catalog.dataset(specs[0].dataset), specs[0].settings
    stored = sum(len(tables) for task in scores.values() for tables in task.values())
    notes = [
        f"Failed: {name_run(spec)}: {record['error']}"
        for spec in specs
        if (record := evidence.records.find(spec)) and failed(record)
    ]
    if scores[_DEFAULT_AVERAGING]:
        notes.append(_AVERAGING_NOTE)
    if stored < len(specs):
        notes.append(with_code("Runs are missing. To run them:", evidence.command([dataset])))
    if evidence.is_generated(dataset):
        notes.append(block_notes.GENERATED)
    pairs = f"at most {plan['max_pairs']:,} pairs" if plan["max_pairs"] else "all pairs"
    page.parts.append(
        f"The claims of Belaid's talk (PIRSA 24110070), on {dataset.label}: {plan['repeats']} × "
        f"{plan['folds']}-fold cross-validation, {'tuned' if plan['tuned'] else 'untuned'} "
        f"classifiers and {pairs}. The talk has 5 × 5 folds, seven learners and all pairs. "
        f"{stored} of {len(specs)} runs are stored. Intervals are 95% t-intervals across tables, "
        "and the margin is 0.5 points of F1, 0.5% of MAE, or half a rank."
    )
    comparable = dataset.stands_in_for is None
    for table in (
        _classification("classification", scores["classification"], comparable),
        _classification(_DEFAULT_AVERAGING, scores[_DEFAULT_AVERAGING], comparable),
        _regression(scores["regression"]),
        _ranks(scores["regression"]),
        _other_claims(scores["classification"], scores["regression"]),
    ):
        if table.rows and stored:
            labelled = Table(f"{table.title}: {dataset.label}", table.headers, table.rows)
            page.parts += [heading(table.title), labelled]
    page.parts += bullets(notes)


def _wins(gains: Sequence[float]) -> str:
    return f"{sum(gain > 0 for gain in gains)} / {sum(gain < 0 for gain in gains)}"


def _reduction(error: float, reference: float) -> float:
    """As a share of the larger, so that one table with a tiny error cannot decide the mean."""
    return (reference - error) / (max(error, reference) or 1.0)


def _classification(task: str, scores: Scores, comparable: bool) -> Table:
    rows = []
    for learner, tables in scores.items():
        means = [f"{fmean(x[key] for x in tables.values()):.3f}" for key in ("alone", "pdl")]
        judged = _judged(task, learner, tables, comparable).in_full()
        rows.append([learner, str(len(tables)), *means, _wins(_gains(task, tables)), judged])
    headers = ["Learner", "Tables", "Macro F1 alone", "With PDL", "Wins / losses", "Gain in points"]
    averaging = "the default averaging" if task == _DEFAULT_AVERAGING else "the talk's posterior"
    return Table(f"PDL improves a classifier, with {averaging}", headers, rows)


def _regression(scores: Scores) -> Table:
    rows = [
        [
            learner,
            str(len(tables)),
            _wins(_gains("regression", tables)),
            _judged("regression", learner, tables, False).in_full(),
        ]
        for learner, tables in scores.items()
    ]
    headers = ["Learner", "Tables", "Wins / losses", "Fall in MAE, as a share of the larger"]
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
        best_learner = weakest([is_it_positive(t_interval(lead)) for lead in leads])
    if regression:
        ranks = dict(zip(_RANKED, _rank_matrix(regression).T, strict=True))
        ours = ranks.pop("L2")
        judged = {
            name: is_it_positive(t_interval((rank - ours).tolist()), _RANK_MARGIN)
            for name, rank in ranks.items()
        }
        over_uniform, over_all = judged["uniform"], weakest(list(judged.values()))
    rows = [
        [
            "extra_trees is the best of the classifiers above, with the talk's posterior",
            best_learner,
        ],
        ["L2 weights rank ahead of uniform ones", over_uniform],
        ["L2 weights rank ahead of every other weighting (the talk: best on 58%)", over_all],
    ]
    return Table("The talk's other claims", ["Claim", "Verdict"], rows)
