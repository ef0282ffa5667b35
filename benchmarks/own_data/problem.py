"""Read a user's table into training, validation and test rows, and check it for faults."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata, ttest_ind_from_stats
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeRegressor

from adaprl.reading import describe_changes, unify
from adaprl.rows import Rows
from benchmarks.errors import UserError
from benchmarks.own_data import splits
from data_prep import DataError
from data_prep.user_files import Kind, ReadOptions, UserTable, names, read_table

FEWEST_ROWS = 30
MOST_FEATURES = 500
# A larger table is sampled down to both.
MOST_ROWS_USED = 100_000
MOST_CELLS_USED = 3_000_000
# Gradient boosting sums squared errors in float32.
SCALES = (1e-15, 1e15)
_WHY_SPLIT = {
    "time": "The rows are in the order of {!r}, so the test is on the latest ones. If new rows "
    "will not be later ones, use --split random.",
    "group": "The id {!r} repeats, so the test is on ids that training never saw. If new rows will "
    "have the same ids, use --split random.",
}
_FEWEST_TO_TEST, _SPELLING_LEVEL = 3, 0.01
_LEAK_ROWS, _TELLING_R2, _FEW_VALUES = 20_000, 0.95, 10
# So many exceptions were due that chance cannot explain finding none.
_EXCEPTIONS_DUE = 30


@dataclass(frozen=True)
class Roles:
    """The columns that are not ordinary features."""

    target: str
    time: str | None = None
    group: str | None = None
    weight: str | None = None


@dataclass(frozen=True)
class TableProblem:
    training: Rows
    validation: Rows
    test: Rows
    everything: Rows  # the three parts, and any rows that their sample left out
    split: splits.Split
    kinds: dict[str, Kind]  # of the features
    units: dict[str, str]  # of those that have one
    formats: dict[str, dict[str, Any]]  # how the file wrote them
    summary: dict[str, Any]  # how the file was read and divided, for the report

    @property
    def is_sampled(self) -> bool:
        return sum(map(len, self.split.parts)) < len(self.everything.y)


def read_problem(
    file: Path,
    roles: Roles,
    drop: Collection[str] = (),
    options: ReadOptions | None = None,
    at_random: bool = False,
) -> TableProblem:
    """Read, check and split a table. Unless told how, its dates and ids choose the split."""
    if bool(roles.time) + bool(roles.group) + at_random > 1:
        raise UserError("--time, --group and --split each say how to split the rows. Choose one.")
    table = _usable_rows(_read(file, roles, drop, options), roles)
    texts = [name for name, kind in table.kinds.items() if kind == "text"]
    # For the split, all spellings of a label are one: `c17` and `C17` may be one customer.
    merged, notes = table.frame.copy(), list(table.notes)
    for name in texts:
        merged[name] = unify(merged[name])[0]
    if not (roles.time or roles.group or at_random):
        unnamed = sorted(set(merged) - {roles.target, roles.weight}, key=names.name_key)
        found = splits.find_time_or_group(merged[unnamed])
        roles = replace(roles, **found)
        notes += [_WHY_SPLIT[role].format(name) for role, name in found.items()]

    features = _features(table, roles)
    most = min(MOST_ROWS_USED, MOST_CELLS_USED // len(features))
    if len(merged) > most:
        notes.append(f"To bound the time, a random {most:,} of the {len(merged):,} rows were used.")
    used = dict.fromkeys([*features, *filter(None, vars(roles).values())])
    split = splits.split_table(merged[list(used)], roles.time, roles.group, most, notes)

    frame, formats = table.frame.copy(), table.formats
    for name in texts:
        differ = _target_test(frame[name].iloc[split.parts[0]], frame[roles.target])
        frame[name], formats[name]["spellings"] = unify(frame[name], differ=differ)
        notes += describe_changes(name, formats[name]["spellings"])
    table = replace(table, frame=frame)
    features = _features(table, roles)  # again, since merged spellings can make a column constant
    weight = frame[roles.weight].to_numpy() if roles.weight else None
    rows = Rows.checked(frame[features], frame[roles.target], weight)
    training, validation, test = map(rows.take, split.parts)
    _check_target(training.y, roles.target, "training row")
    summary = {
        "target": roles.target,
        "rows": len(frame),
        "left_out": table.left_out,
        "columns": [table.describe(name, _use(name, table, roles)) for name in frame],
        "dropped": list(drop),
        "split": dict(zip(splits.PARTS, map(len, split.parts), strict=True))
        | {"how": split.how, "unit": split.unit, "units": int(split.units.max()) + 1},
        "notes": notes + _advice(table, roles, features),
    }
    kinds = {name: table.kinds[name] for name in features}
    units = {name: table.columns[name].unit for name in features if table.columns[name].unit}
    for name in features:
        if kinds[name] == "number":
            formats[name]["whole"] = bool((frame[name].dropna() % 1 == 0).all())
    formats = {name: formats[name] for name in features}
    return TableProblem(training, validation, test, rows, split, kinds, units, formats, summary)


def _read(
    file: Path, roles: Roles, drop: Collection[str], options: ReadOptions | None
) -> UserTable:
    kinds: list[tuple[str | None, Kind | None]] = [
        (roles.target, "number"),
        (roles.time, "date"),
        (roles.group, "text"),
        (roles.weight, "number"),
    ]
    wanted: dict[str, Kind | None] = {}
    for name, kind in kinds:
        if name in wanted:
            raise UserError(f"Two options name the column {name!r}. It can have only one role.")
        if name is not None:
            wanted[name] = kind
    try:
        return read_table(file, wanted, others=True, drop=drop, options=options)
    except DataError:
        if not roles.time:
            raise
    # A counter orders the rows as well as dates do. Any other fault is met again here.
    table = read_table(file, wanted | {roles.time: None}, others=True, drop=drop, options=options)
    if table.kinds[roles.time] not in ("date", "number"):
        raise UserError(
            f"--time needs dates or numbers, and {roles.time!r} holds neither. The columns found: "
            f"{names.listing(table.header)}."
        )
    return table


def _usable_rows(table: UserTable, roles: Roles) -> UserTable:
    for role, name in vars(roles).items():
        if name is not None:
            table = table.leave_out(table.frame[name].isna(), f"no {role}")
    if roles.weight:
        weight = table.frame[roles.weight]
        if (weight < 0).any():
            where = table.where((weight < 0).idxmax())
            raise UserError(f"Column {roles.weight!r} has a negative weight on {where}.")
        table = table.leave_out(weight == 0, "weight 0")
    if len(table.frame) < FEWEST_ROWS:
        reasons = "".join(f"; {reason}: {count:,}" for reason, count in table.left_out.items())
        raise UserError(
            f"Too few rows: a comparison needs {FEWEST_ROWS}, and {len(table.frame)} are "
            f"usable{reasons}."
        )
    _check_target(table.frame[roles.target].to_numpy(), roles.target, "row")
    return table


def _features(table: UserTable, roles: Roles) -> list[str]:
    """Return the features' names, sorted so that the order of the file's columns cannot matter."""
    features = [name for name in table.frame if _use(name, table, roles).endswith("feature")]
    if not features:
        hint = " --split random makes a group's id a feature." * bool(roles.group)
        raise UserError(f"No column is left to predict {roles.target!r} from.{hint}")
    if len(features) > MOST_FEATURES:
        raise UserError(
            f"The table has {len(features):,} feature columns, and the limit is {MOST_FEATURES}. "
            "Save a part of it, or use --drop."
        )
    return sorted(features, key=names.name_key)


def _target_test(labels: pd.Series, target: pd.Series) -> Callable[[str, str], bool]:
    """Return a function that says whether the target tells two of these labels apart.

    It is a t-test on the target's ranks, with Bonferroni's correction for the column's spellings.
    """
    by_label = target[labels.index].rank().groupby(labels).agg(["mean", "std", "size"])
    testable = by_label[by_label["size"] >= _FEWEST_TO_TEST]
    level = _SPELLING_LEVEL / max(1, len(unify(testable.index.to_series())[1]))

    def differ(first: str, second: str) -> bool:
        if first not in testable.index or second not in testable.index:
            return False
        return ttest_ind_from_stats(*testable.loc[first], *testable.loc[second]).pvalue < level

    return differ


def _check_target(values: np.ndarray, name: str, row: str) -> None:
    if values.min() == values.max():
        raise UserError(
            f"The target {name!r} is constant: {values[0]:g} in every {row}, which leaves nothing "
            "to learn."
        )
    if not SCALES[0] <= (largest := np.abs(values).max()) <= SCALES[1]:
        raise UserError(
            f"The largest value of {name!r} is {largest:g} in size, outside the limits of "
            f"{SCALES[0]:g} to {SCALES[1]:g}. Change its units."
        )


def _use(name: str, table: UserTable, roles: Roles) -> str:
    column, kind = table.frame[name], table.kinds[name]
    for role, holder in vars(roles).items():
        if name == holder:
            return "time and feature" if kind == "date" else role
    if column.nunique(dropna=False) == 1:
        return "unused: constant"
    if kind == "text" and column.notna().all() and column.is_unique:
        return "unused: no value repeats"
    if names.is_identifier(name) and _numbers_the_rows(column, kind):
        return "unused: an identifier"
    return "feature"


def _numbers_the_rows(column: pd.Series, kind: Kind) -> bool:
    return kind == "number" and (column % 1 == 0).all() and column.nunique() > 0.9 * len(column)


def _advice(table: UserTable, roles: Roles, features: list[str]) -> list[str]:
    notes = [
        f"Column {name!r} holds an identifier, and was left out."
        for name in table.frame
        if name not in features and _use(name, table, roles) == "unused: an identifier"
    ]
    notes += [
        f"Column {name!r} counts the rows. If it is an identifier, leave it out with --drop."
        for name in features
        if _numbers_the_rows(column := table.frame[name], table.kinds[name])
        and column.max() - column.min() < 2 * len(column)
    ]
    dates = [name for name in features if table.kinds[name] == "date"]
    if dates and not roles.time:
        notes.append(
            f"Column {dates[0]!r} holds dates, but the split ignores them. If the model is to "
            "predict later rows, name it with --time, or the errors will look too small."
        )
    return notes


def leak_warnings(features: pd.DataFrame, target: pd.Series) -> list[str]:
    """Warn of each column that may give the target away."""
    rows = np.random.default_rng(0).permutation(len(target))[:_LEAK_ROWS]
    features, target = features.iloc[rows], target.iloc[rows]
    # On ranks, a flag for "spent anything" shows as clearly as a copy of the amount.
    ranks = rankdata(target)
    warnings = []
    for name, column in features.items():
        share = _share_explained(column, ranks)
        if share >= _TELLING_R2:
            finding = f"alone it explains {share:.0%} of the variance in the target's ranks"
        elif not (finding := _settles_target(column, target)):
            continue
        warnings.append(
            f"Column {name!r} may give the target away: {finding}. If it is not known at the "
            "time of a prediction, leave it out with --drop."
        )
    return warnings


def _share_explained(column: pd.Series, ranks: np.ndarray) -> float:
    """Fit a small tree to this column on half the rows, and return its R² on the rest."""
    half = len(ranks) // 2
    if np.ptp(ranks[half:]) == 0:
        return 0.0
    codes = pd.Series(pd.factorize(column, sort=True)[0])
    if column.dtype == object:
        means = pd.Series(ranks[:half]).groupby(codes[:half]).mean()
        codes = codes.map(means).fillna(ranks[:half].mean())
    values = codes.to_numpy()[:, None]
    tree = DecisionTreeRegressor(max_leaf_nodes=32, random_state=0).fit(values[:half], ranks[:half])
    return r2_score(ranks[half:], tree.predict(values[half:]))


def _settles_target(column: pd.Series, target: pd.Series) -> str:
    """Describe a value of the column that always comes with the target's commonest value."""
    if column.nunique() > _FEW_VALUES:
        return ""
    usual = target.mode().iloc[0]
    unusual = target != usual
    for value, rows in unusual.groupby(column, dropna=False):
        if not rows.any() and len(rows) * unusual.mean() >= _EXCEPTIONS_DUE:
            shown = "missing" if pd.isna(value) else f"{value:g}" if type(value) is float else value
            return f"wherever it is {shown}, the target is {usual:g}"
    return ""
