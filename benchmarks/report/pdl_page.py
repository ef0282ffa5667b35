"""The page that tests the PDL talk's claims. The unit of every interval is a table, not a seed."""

from collections import defaultdict
from dataclasses import replace
from statistics import fmean

import pandas as pd

from adaprl.gains import t_interval
from adaprl.pdl import WEIGHTING_METHODS
from benchmarks.analysis.verdicts import is_it_positive, weakest
from benchmarks.harness.records import failed
from benchmarks.report import blocks
from benchmarks.report.document import Page, Table, bullets, heading, with_code
from benchmarks.report.study import (
    POINTS,
    REDUCED,
    SMOKE,
    STAND_IN,
    Finding,
    StudyResults,
    verdict_sentence,
)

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
_TITLES = {
    "extra_trees": "extra trees",
    "random_forest": "a random forest",
    "bagging": "bagged trees",
    "hist_boosting": "histogram boosting",
    "extra_tree": "one randomised tree",
    "decision_tree": "one decision tree",
    "boosting": "gradient boosting",
}
_RANKED = ("uniform", *WEIGHTING_METHODS)
_RANK_MARGIN = 0.5
_DEFAULT_AVERAGING = "classification-default"
_METRICS = {"classification": "macro_f1", _DEFAULT_AVERAGING: "macro_f1", "regression": "mae"}
_SUBJECTS = {
    "classification": "For classification on {}, PDL as in the talk",
    _DEFAULT_AVERAGING: "Under the library's default averaging, it",
    "regression": "For regression, it",
}
_AVERAGING_NOTE = (
    "The talk's posterior shares an anchor's doubt among the other classes by their size, so with "
    "three or more classes it can miss a rare one even when every pair is judged rightly. The "
    "default of adaprl.pdl and of pdll mostly compares each class's mean similarity instead. "
    "That comparison is exploratory: it was planned after the posterior's scores were known."
)
Tables = dict[str, dict[str, float]]  # table → variant → the mean over folds
Scores = dict[str, Tables]  # by learner


def _scores(study: StudyResults) -> dict[str, Scores]:
    """Return the scores by the keys of `_METRICS`."""
    scores: dict[str, Scores] = defaultdict(lambda: defaultdict(dict))
    for spec in study.tasks:
        if record := study.stored(spec):
            means = {name: fmean(folds) for name, folds in record["folds"].items()}
            task = _DEFAULT_AVERAGING if "use_prior" in spec.settings else spec.settings["task"]
            scores[task][spec.settings["learner"]][spec.settings["table"]] = means
    return scores


def findings(study: StudyResults) -> list[Finding]:
    scores, dataset = _scores(study), study.options.catalog.dataset(study.tasks[0].dataset)
    scope = SMOKE if study.options.is_check else STAND_IN if dataset.stands_in_for else REDUCED
    return [
        replace(
            _finding(task, learner, tables, not dataset.stands_in_for),
            data=f"{dataset.name} {learner}",
            scope=scope,
            provisional=not all(map(study.records.find, study.tasks)),
        )
        for task in _METRICS
        for learner, tables in scores[task].items()
    ]


def _gains(task: str, tables: Tables) -> list[float]:
    pairs = [(table["pdl"], table["alone"]) for table in tables.values()]
    if task == "regression":
        # A share of the larger error, so that one table with a tiny error cannot decide the mean.
        return [(alone - pdl) / (max(pdl, alone) or 1.0) for pdl, alone in pairs]
    return [pdl - alone for pdl, alone in pairs]


def _finding(task: str, learner: str, tables: Tables, comparable: bool) -> Finding:
    alone, paired = _TALK_F1[learner]
    claimed = paired - alone if comparable and task == "classification" else None
    found = Finding(t_interval(_gains(task, tables)), unit_name="tables", paper_gain=claimed)
    unit = "%" if task == "regression" else POINTS
    return replace(found, claim=f"pdl-{task}", metric=_METRICS[task], unit=unit)


def pdl(page: Page, study: StudyResults) -> None:
    specs, scores = study.tasks, _scores(study)
    dataset, plan = study.options.catalog.dataset(specs[0].dataset), specs[0].settings
    stored = sum(len(tables) for task in scores.values() for tables in task.values())
    notes = blocks.failure_notes(x for x in map(study.records.find, specs) if x and failed(x))
    if scores[_DEFAULT_AVERAGING]:
        notes.append(_AVERAGING_NOTE)
    if stored < len(specs):
        notes.append(with_code("Runs are missing. To run them:", study.command([dataset])))
    if study.is_generated(dataset):
        notes.append(blocks.GENERATED)
    pairs = f"at most {plan['max_pairs']:,} pairs" if plan["max_pairs"] else "all pairs"
    page.conclude(*_conclusion(scores, dataset.label))
    method = (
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
            labelled = Table(f"{table.title} ({dataset.label})", table.headers, table.rows)
            page.parts += [heading(table.title), labelled]
    page.parts += [heading("Method and notes"), method, *bullets(notes)]


def _conclusion(scores: dict[str, Scores], data: str) -> list[str]:
    sentences = []
    for task, subject in _SUBJECTS.items():
        found = [
            replace(_finding(task, learner, tables, comparable=False), name=_TITLES[learner])
            for learner, tables in scores[task].items()
        ]
        sentences.append(verdict_sentence(subject.format(data), found, "with"))
    return sentences


def _learner_cells(learner: str, tables: Tables) -> dict[str, str]:
    return {"Learner": _TITLES[learner].capitalize(), "Tables": str(len(tables))}


def _wins(task: str, tables: Tables) -> dict[str, str]:
    gains = _gains(task, tables)
    return {"Wins": str(sum(x > 0 for x in gains)), "Losses": str(sum(x < 0 for x in gains))}


def _classification(task: str, scores: Scores, comparable: bool) -> Table:
    rows = []
    for learner, tables in scores.items():
        line = _learner_cells(learner, tables)
        for key, name in {"alone": "Macro F1 alone", "pdl": "With PDL"}.items():
            line[name] = f"{fmean(x[key] for x in tables.values()):.3f}"
        rows.append(
            line | _wins(task, tables) | _finding(task, learner, tables, comparable).cells()
        )
    averaging = "the default averaging" if task == _DEFAULT_AVERAGING else "the talk's posterior"
    return Table.of(f"Does PDL improve a classifier's F1, with {averaging}?", rows)


def _regression(scores: Scores) -> Table:
    rows = []
    for learner, tables in scores.items():
        line = _learner_cells(learner, tables) | _wins("regression", tables)
        rows.append(line | _finding("regression", learner, tables, comparable=False).cells())
    return Table.of("Does PDL improve a regressor's MAE, as a share of the larger?", rows)


def _ranks_by_table(scores: Scores) -> pd.DataFrame:
    """Return each weighting's rank by test MAE on each table, averaged over the learners."""
    errors = pd.concat(pd.DataFrame(tables).T[list(_RANKED)] for tables in scores.values())
    return errors.rank(axis=1).groupby(level=0).mean()


def _ranks(scores: Scores) -> Table:
    rows = []
    if scores:
        ranks = _ranks_by_table(scores)
        best, means = ranks.eq(ranks.min(axis=1), axis=0), ranks.mean().sort_values(kind="stable")
        rows = [[name, f"{mean:.2f}", f"{best[name].mean():.0%}"] for name, mean in means.items()]
    return Table("Anchor weights", ["Weighting", "Average rank (1 is best)", "Best on"], rows)


def _other_claims(classification: Scores, regression: Scores) -> Table:
    best_learner = over_uniform = over_all = "not run"
    leader = classification.get("extra_trees", {})
    leads = [
        [leader[name]["pdl"] - table["pdl"] for name, table in tables.items() if name in leader]
        for learner, tables in classification.items()
        if learner != "extra_trees"
    ]
    if leads and all(leads):
        best_learner = weakest(is_it_positive(t_interval(lead)) for lead in leads)
    if regression:
        ranks = _ranks_by_table(regression)
        behind = ranks.drop(columns="L2").sub(ranks["L2"], axis=0)
        words = {name: is_it_positive(t_interval(x), _RANK_MARGIN) for name, x in behind.items()}
        over_uniform, over_all = words["uniform"], weakest(words.values())
    first = "Extra trees are the best of the classifiers above, with the talk's posterior"
    rows = [
        [first, best_learner],
        ["L2 weights rank ahead of uniform ones", over_uniform],
        ["L2 weights rank ahead of every other weighting (the talk: best on 58%)", over_all],
    ]
    return Table("The talk's other claims", ["Claim", "Verdict"], rows)
