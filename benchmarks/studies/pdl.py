"""The Pairwise Difference Learning talk's benchmarks: one run per table and base learner."""

from typing import Any

from benchmarks.harness.datasets import DATASETS
from benchmarks.harness.request import Request
from benchmarks.harness.spec import RunSpec
from benchmarks.harness.training_run import Context
from benchmarks.pdl import openml, runner
from data_prep import small_tabular

_SMOKE_TABLES = ("iris", "baskball")


def tasks(request: Request) -> list[RunSpec]:
    tables: dict[Any, str] = dict(small_tabular.TABLES)
    dataset, learners = "small-tabular", tuple(runner.CPU_LEARNERS)
    plan = {"repeats": 1, "folds": 5, "tuned": False, "max_pairs": runner.CPU_MAX_PAIRS}
    if request.profile == "paper":
        tables = dict.fromkeys(openml.CLASSIFICATION_IDS, "classification")
        tables |= dict.fromkeys(openml.REGRESSION_IDS, "regression")
        dataset, learners = "openml", tuple(runner.LEARNERS)
        plan = {"repeats": 5, "folds": 5, "tuned": True, "max_pairs": 0}
    elif request.profile == "smoke":
        tables, learners = {name: tables[name] for name in _SMOKE_TABLES}, learners[:1]
        plan |= {"folds": 2, "max_pairs": 400}
    plan["repeats"] = request.seeds or plan["repeats"]
    return [
        RunSpec(
            dataset,
            DATASETS[dataset].version,
            "pdl",
            seed=runner.TALK_SEEDS[task],
            settings={"table": table, "task": task, "learner": learner, **plan},
        )
        for table, task in tables.items()
        for learner in learners
    ]


def run_cross_validation(spec: RunSpec, context: Context) -> dict[str, Any]:
    settings = dict(spec.settings)
    table, task, most_pairs = (settings.pop(key) for key in ("table", "task", "max_pairs"))
    if spec.dataset == "openml":
        features, target = openml.load(table, context.files.cache_dir)
    else:
        features, target = small_tabular.load(context.files.data_dir, table)
    scores = runner.cross_validate(
        features, target, task, max_pairs=most_pairs or None, seed=spec.seed, **settings
    )
    return {"folds": {name: [float(f"{x:.7g}") for x in each] for name, each in scores.items()}}
