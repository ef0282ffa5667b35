"""The PDL study's two collections of tables, and its task."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from benchmarks.common.fingerprint import fingerprint
from benchmarks.core.dataset import Context, Dataset, Description, Files
from benchmarks.core.spec import RunSpec
from benchmarks.pdl import openml, runner
from data_prep import small_tabular

_SECONDS_PER_PAIR = 1.2e-4
_USUAL_PAIRS = 20_000  # all those of about 140 training rows


@dataclass(frozen=True, kw_only=True, eq=False)
class Collection(Dataset):
    tables: Mapping[Any, str]  # each one's task
    load: Callable[[Files, Any], tuple[pd.DataFrame, pd.Series]]


def run_cross_validation(dataset: Collection, spec: RunSpec, context: Context) -> dict[str, Any]:
    settings = dict(spec.settings)
    table, task, most_pairs = (settings.pop(key) for key in ("table", "task", "max_pairs"))
    features, target = dataset.load(context.files, table)
    scores = runner.cross_validate(
        features, target, task, max_pairs=most_pairs or None, seed=spec.seed, **settings
    )
    return {"folds": {name: [float(f"{x:.7g}") for x in each] for name, each in scores.items()}}


def seconds(spec: RunSpec) -> float:
    settings = spec.settings
    fits = settings["repeats"] * settings["folds"]
    if settings["tuned"] and settings["task"] == "classification":
        fits *= runner.INNER_FOLDS * math.prod(map(len, runner.GRIDS[settings["learner"]].values()))
    return max(1.0, fits * _SECONDS_PER_PAIR * (settings["max_pairs"] or _USUAL_PAIRS))


def _describe_small_tables(files: Files) -> Description:
    names = small_tabular.available(files.data_dir)
    tables = [x.assign(target=y) for x, y in (small_tabular.load(files.data_dir, n) for n in names)]
    counts = sum(map(len, tables)), None, sum(table.shape[1] - 1 for table in tables)
    parts = dict(zip(names, map(fingerprint, tables), strict=True))
    return Description(fingerprint(*tables), *counts, tuple(names), parts=parts)


SMALL_TABLES = Collection(
    name="small-tabular",
    title="Small tables",
    stands_in_for="OpenML",
    source=small_tabular.SOURCE,
    tables=small_tabular.TABLES,
    load=lambda files, table: small_tabular.load(files.data_dir, table),
    describe_files=_describe_small_tables,
)
# It needs no fingerprint, since OpenML's versions never change.
OPENML = Collection(
    name="openml",
    title="OpenML",
    needs_connection=True,
    tables=dict.fromkeys(openml.CLASSIFICATION_IDS, "classification")
    | dict.fromkeys(openml.REGRESSION_IDS, "regression"),
    load=lambda files, table: openml.load(table, files.cache_dir),
)
