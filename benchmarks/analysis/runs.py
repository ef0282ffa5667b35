"""The table of runs: every record, with the part that it plays in each study."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd

from adaprl.files import atomic_write
from adaprl.metrics import HIGHER_IS_BETTER
from benchmarks.core import escaping
from benchmarks.core.dataset import SUITES
from benchmarks.core.protocol import ONE_SPLIT, Values
from benchmarks.core.spec import RunSpec
from benchmarks.errors import UserError
from benchmarks.harness.planning import Cell, plan, protocol_of
from benchmarks.harness.records import Record, Records, failed, validation_error
from benchmarks.harness.store import gc_paused, read_records
from benchmarks.harness.tuning import FIRST_SEED, Choice
from benchmarks.studies import tasks
from benchmarks.studies.index import STUDIES
from benchmarks.studies.study import L2

TRIAL, RESULT, UNUSED = "trial", "result", "unused"
_LEAST_R2 = 0.05
_OWN_COLUMN = ("backbone", "horizon", "repeat")
_SPEC_FIELDS = ("dataset", "method", "seed", "task", "protocol")
_TEXT_FIELDS = ("id", "status", "error", "processor")
_NUMBER_FIELDS = ("best_epoch", "epochs", "seconds", "training_seconds", "relative_time")
_FIELDS = {*_TEXT_FIELDS, *_NUMBER_FIELDS}
_SCORED_PARTS = {"validation", "test", "auxiliary", "ensemble", "uncertainty", "residuals"}
_SCORED_PARTS |= {"constant", "ridge", "learnt"}
_METRICS = ("mse", "mae", "kendall_tau", "weighted_r2")
# The columns that every table has, in order, each with its value where a record gives none.
_COLUMNS: dict[str, Any] = (
    {"study": "", "dataset": "", "backbone": "", "horizon": math.nan, "repeat": math.nan}
    | {"condition": "", "method": "", "fixed": "", "seed": 0, "role": UNUSED}
    | {f"{part}_{metric}": math.nan for part in ("validation", "test") for metric in _METRICS}
    | {"unit": math.nan, "suite": "", "complete": False, "void": False, "protocol": 0}
    | {"members": 1}
    | dict.fromkeys(["task", *_TEXT_FIELDS, "hardware", "versions"], "")
    | dict.fromkeys(_NUMBER_FIELDS, math.nan)
)


@gc_paused()
def load_runs(folder: str | Path) -> pd.DataFrame:
    """Return a folder's records as a table, with one row per study and run.

    `role` is "result" for the runs that the reports score, "trial" for those that only served
    tuning, and "unused" for all other records. `docs/analysis.md` lists the columns.
    """
    records = read_records(Path(folder))
    if records.profile is None:
        raise UserError(f"{folder} holds no records.")
    return runs_table(records, records.profile)


def runs_table(records: Records, profile: str) -> pd.DataFrame:
    tables = [StudyRuns(name, records, profile).table for name in STUDIES]
    used = {name for table in tables for name in table["id"].tolist()}
    unused = sorted((x for x in records if x["id"] not in used), key=lambda record: record["id"])
    tables.append(_table([row for record in unused for row in _flatten(record, {})]))
    return pd.concat([table for table in tables if len(table)], ignore_index=True)


def export(runs: pd.DataFrame, path: Path) -> None:
    """Write the table as Parquet if the name ends in `.parquet`, and otherwise as CSV."""
    table = runs.convert_dtypes()
    # Lists, such as the hidden layers' widths, and settings of several types become text.
    table = table.astype({name: "string" for name in table if table[name].dtype == object})
    if path.suffix.lower() == ".parquet":
        content = table.to_parquet(index=False)
    else:
        for name in table.select_dtypes("string"):
            table[name] = table[name].map(cache(escaping.csv_cell), na_action="ignore")
        content = table.rename(columns=escaping.csv_cell).to_csv(index=False).encode()
    atomic_write(path, content)


class CellRuns(NamedTuple):
    """The planner's answer for one cell, and the stored records that it names."""

    choice: Choice
    planned: list[RunSpec]  # one run per seed, with the chosen settings
    results: list[Record]
    trials: list[Record]
    finished: bool  # every run that the cell needs has ended, well or not


class StudyRuns:
    """The stored runs of one study, found by the same planner that asked for them."""

    def __init__(self, name: str, records: Records, profile: str) -> None:
        self.name, self.records = name, records
        self.options = options = records.options(name, profile)
        self.blocks, self.tasks = STUDIES[name].blocks(options), STUDIES[name].tasks(options)
        self.rows = [row for block in self.blocks for row in block.rows]
        self.counted = STUDIES[name].counted(options)
        self.runs_of = cache(self._plan)
        self._trials: dict[str, Record | None] = {}  # by their specs' keys
        self._memo: dict = {}
        self.reference = cache(lambda dataset: self.stored(tasks.reference(dataset, options)))

    @cached_property
    @gc_paused()
    def table(self) -> pd.DataFrame:
        """The study's part of the table that `load_runs` returns."""
        table = _table(list(self._table_rows()))
        # A smoke run learns nothing anywhere, and must still fill the pages.
        void = [] if self.options.is_check else _unlearnable(table)
        return table.assign(void=table["void"] | table["dataset"].isin(void))

    def _table_rows(self) -> Iterator[dict[str, Any]]:
        cells = {cell: self.runs_of(cell) for row in self.rows for cell in row.cells}
        lacking = {self._part(cell) for cell, runs in cells.items() if not runs.finished}
        tasks = [(spec, self.records.find(spec)) for spec in self.tasks]
        unscored = {spec.dataset for spec, x in tasks if spec.task == "yardstick" and not x}
        found: dict[str, tuple[Record, dict[str, Any]]] = {}
        for cell, runs in cells.items():
            name, *_ = part = self._part(cell)
            labels: dict[str, Any] = {"condition": condition(cell), "fixed": _text(cell.fixed)}
            labels["void"] = bool(runs.results) and self.is_void(cell)
            labels["complete"] = name not in unscored and lacking.isdisjoint([part, part[:3]])
            trial, result = labels | {"role": TRIAL}, labels | {"role": RESULT}
            found |= {x["id"]: (x, trial) for x in runs.trials if x["id"] not in found}
            # The trial that wins is often a result as well.
            found |= {x["id"]: (x, result) for x in runs.results}
        unscored |= {part[0] for part in lacking if len(part) == 3}
        for x in filter(None, [*(x for _, x in tasks), *map(self.records.data, self.counted)]):
            found[x["id"]] = x, {"role": RESULT, "complete": x["spec"]["dataset"] not in unscored}
        trained = {each.name: each for each in self.options.catalog.appearing_in()}
        for record, labels in found.values():
            spec, labels = record["spec"], labels | {"study": self.name}
            if dataset := trained.get(spec["dataset"]):
                unit = spec["settings"].get("repeat", dataset.splitting.unit(spec["seed"]))
                labels |= {"unit": unit, "suite": SUITES[dataset.forecasts]}
            yield from _flatten(record, labels)

    def _part(self, cell: Cell) -> tuple[str, ...]:
        """Name the cells that are complete together. No other waits for an added method."""
        part = cell.dataset.name, cell.variant.get("backbone", ""), condition(cell)
        return (*part, cell.method) if cell.method in self.options.methods else part

    def stored(self, spec: RunSpec | None) -> Record | None:
        """Return a run's record, unless it is missing or failed."""
        record = self.records.find(spec) if spec else None
        return record if record and not failed(record) else None

    def is_void(self, cell: Cell) -> bool:
        """Return whether this method, or L2 on the same data, is no better than a constant."""
        if self.reference(cell.dataset) is None:
            return False
        leads = map(self.lead_over_constant, (cell, replace(cell, method=L2, change={})))
        return any(lead is not None and lead <= 0 for lead in leads)

    def lead_over_constant(self, cell: Cell) -> float | None:
        """Return the gain in the main metric over predicting the training mean."""
        reference, metric = self.reference(cell.dataset), protocol_of(cell, self.options).metrics[0]
        if reference is None or (score := self.score_on_first_split(cell, metric)) is None:
            return None
        return relative_gain(score, reference["constant"][metric], metric)

    def score_on_first_split(self, cell: Cell, metric: str) -> float | None:
        """Return the mean test score on the split that the constant was scored on."""
        specs = self.runs_of(cell).planned
        if cell.dataset.splitting != ONE_SPLIT:
            specs = [replace(spec, seed=FIRST_SEED) for spec in specs[:1]]
        scores = [record["test"][metric] for record in map(self.stored, specs) if record]
        return fmean(scores) if scores else None

    def _plan(self, cell: Cell) -> CellRuns:
        if self.records.data(cell.dataset) is None:
            return CellRuns(Choice(failed=True), [], [], [], finished=False)

        def error(spec: RunSpec) -> float:
            record = self._trials[spec.key] = self.records.find(spec)
            # A missing trial loses like a failed one, so that a wider grid hides no stored run.
            return validation_error(record) if record else math.inf

        planned = plan(cell, self.options, error, self._memo)
        trials = [self._trials[spec.key] for spec in planned.trials]
        results = list(map(self.records.find, planned.runs))
        stored, tried = (list(filter(None, records)) for records in (results, trials))
        return CellRuns(planned.choice, planned.runs, stored, tried, all(results) and all(trials))


def _unlearnable(table: pd.DataFrame) -> list[str]:
    """Return the leaderboard's data sets on which L2 learns too little, on validation."""
    results = table.loc[table["role"] == RESULT, ["dataset", "method", "validation_mse"]]
    errors = results.groupby(["dataset", "method"])["validation_mse"].mean().unstack()
    errors = errors.reindex(columns=[L2, "constant", "seasonal-naive"])
    void = errors[L2] > (1 - _LEAST_R2) * errors["constant"]
    return list(errors.index[void | (errors[L2] > errors["seasonal-naive"])])


def relative_gain(ours: float, baseline: float, metric: str) -> float:
    """Return one score's improvement on another, as a share of that other."""
    improvement = ours - baseline if metric in HIGHER_IS_BETTER else baseline - ours
    return improvement / (abs(baseline) or 1.0)


def condition(cell: Cell) -> str:
    """Name what a study varies apart from the method, such as `label_noise=0.4`."""
    varied = {**cell.variant, **cell.change}
    return _text({key: x for key, x in varied.items() if key not in (*_OWN_COLUMN, "protocol")})


def _text(values: Values) -> str:
    return " ".join(f"{key}={value}" for key, value in values.items())


@cache
def _joined(*items: tuple[str, str]) -> str:
    return _text(dict(items))


def _table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    # pandas is far quicker on rows that all have the same keys, so each such set is built apart.
    alike: dict[tuple, dict[int, tuple]] = defaultdict(dict)
    for number, row in enumerate(rows):
        alike[tuple(row)][number] = tuple(row.values())
    parts = []
    for names, own in alike.items():
        columns = dict(zip(names, map(list, zip(*own.values(), strict=True)), strict=True))
        # Most columns are constant here, and one value converts faster than a list of it.
        columns = {name: x[0] if _is_constant(x) else x for name, x in columns.items()}
        parts.append(pd.DataFrame(_COLUMNS | columns, list(own)))
    return pd.concat(parts).sort_index() if rows else pd.DataFrame([_COLUMNS])[:0]


def _is_constant(values: list[Any]) -> bool:
    return isinstance(values[0], str | int) and values.count(values[0]) == len(values)


def _flatten(record: Record, labels: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a record's row. One that scores several reference models gives a row for each."""
    spec, row = record["spec"], labels.copy()
    row["versions"] = _joined(*record.get("versions", {}).items())
    row["hardware"] = "/".join([record[name] for name in ("device", "precision") if name in record])
    for name in _SPEC_FIELDS:
        row[name] = spec[name]
    for name, value in record.items():
        if name in _FIELDS:
            row[name] = value
        elif name in _SCORED_PARTS:
            _add_scores(row, name, value)
    if record.get("members", 1) > 1:  # its share of a job's time says nothing about its loss
        row |= {"members": record["members"], "seconds": math.nan, "training_seconds": math.nan}
    for level, scores in record.get("corrupted", {}).items():
        _add_scores(row, f"corrupted_{level}", scores)
    for name, value in spec["settings"].items():
        row[_setting_column(name)] = value
    rows = []
    for name, scores in record.get("yardsticks", {}).items():
        rows.append(_add_scores(row | {"method": name}, "test", scores))
        _add_scores(rows[-1], "validation", record.get("on_validation", {}).get(name, {}))
    return rows or [row]


def _add_scores(row: dict[str, Any], part: str, scores: Values) -> dict[str, Any]:
    for name, score in scores.items():
        if isinstance(score, (float, int)):
            row[_column(part, name)] = score
    return row


@cache
def _setting_column(name: str) -> str:
    return f"{name}_setting" if name in _COLUMNS and name not in _OWN_COLUMN else name


@cache  # so that all rows share one string, which pandas then matches far faster
def _column(part: str, name: str) -> str:
    return f"{part}_{name}"
