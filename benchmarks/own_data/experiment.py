"""Read a user's A/B test, check that its rows can be compared, and analyse each outcome."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_float_dtype, is_object_dtype
from scipy import stats

from benchmarks.abtest import FEW_ROWS, analyse, arms_of, label_key, within_strata
from benchmarks.errors import UserError
from data_prep.user_files import Kind, ReadOptions, names, read_table

_UNLIKELY = 0.001  # the checks run on every test, so false alarms must be rare
_MANY_REPEATS = 20
_PERIOD_NAME = re.compile(
    r"((test|exp|experiment|start|entry|signup) )?(date|day|week|month|period|phase|wave)"
    r"( (no|nr|num|number|index))?"
)


@dataclass(frozen=True)
class Design:
    """An experiment's design, from the command's options. `unit` and `by` may be "none"."""

    group: str
    control: str
    unit: str | None
    per_unit: str | None
    by: str | None
    blank_is_zero: bool | None
    shares: Mapping[str, float]


def analyse_file(
    file: Path, values: Sequence[str], design: Design, options: ReadOptions
) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Return each outcome's result, and the reader's notes."""
    group = design.group
    unit, by = (None if str(x).lower() == "none" else x for x in (design.unit, design.by))
    if design.per_unit and not unit:
        raise UserError("--per-unit merges each user's rows. Name the user's column with --unit.")
    wanted: dict[str, Kind | None] = dict.fromkeys(values, "number")
    roles: list[tuple[str | None, Kind | None]] = [(group, "text"), (unit, "text"), (by, None)]
    for name, kind in roles:
        if name in wanted:
            raise UserError(f"Two options name the column {name!r}. It can have only one role.")
        if name:
            wanted[name] = kind
    table = read_table(file, wanted, others="loosely", options=options)
    for name in filter(None, (unit, by)):
        if table.frame[name].isna().all():
            raise UserError(f"Column {name!r} is empty. Name another.")
        table = table.leave_out(table.frame[name].isna(), "no unit" if name == unit else f"no {by}")
    frame = table.frame.assign(**{group: arms_of(table.frame[group], design.control)})
    others, warnings = [name for name in frame if name not in wanted], []
    if design.blank_is_zero:
        frame = frame.fillna(dict.fromkeys(values, 0))
    if unit:
        frame = _per_unit(frame, values, unit, design)
    elif not design.unit:
        warnings += [x for name in others for x in _check_repeats(frame[name], frame[group])]
    arms = frame[group]
    for name in () if design.by else others:
        _check_shares_over_time(frame[name], arms)
    if design.shares or not by:  # shares that change were not meant to be equal
        warnings += _check_sizes(arms, design.shares)

    results = {}
    for name in values:
        result = _analyse(arms, frame[name], design.control, frame[by] if by else None)
        own = _dominant_rows(arms, frame[name])
        if design.blank_is_zero is None:
            own = _check_blanks(arms, frame[name]) + own
        left_out = table.left_out | result["left_out"]
        results[name] = result | {"left_out": left_out, "warnings": warnings + own}
    return results, table.notes


def _analyse(
    arms: pd.Series, values: pd.Series, control: str, by: pd.Series | None
) -> dict[str, Any]:
    result = analyse(arms, values, control)
    if by is None:
        return result
    adjusted = within_strata(arms, values, _periods(by)).rename(values.name)
    if adjusted.groupby(arms, observed=False).count().min() < 2:
        raise UserError(
            f"Too few values of {by.name!r} occur in every arm, so the arms cannot be compared "
            f"within them. If whole days or groups were assigned to an arm, use --unit "
            f"{shlex.quote(str(by.name))} --by none."
        )
    within = analyse(arms, adjusted, control)
    within["left_out"] = result["left_out"]
    if lost := result["rows"] - within["rows"]:
        within["left_out"][f"an arm is absent from their {by.name}"] = lost
    within["notes"].append(
        f"The arms are compared within each value of {by.name!r}, so their means are weighted."
    )
    return within


def _per_unit(
    frame: pd.DataFrame, values: Sequence[str], unit: str, design: Design
) -> pd.DataFrame:
    """Return a row for each unit, with its merged values and its earliest dates."""
    by_unit = frame.groupby(unit, sort=False)
    if (mixed := by_unit[design.group].nunique() > 1).any():
        raise UserError(
            f"{mixed.sum():,} of the units in {unit!r} are in more than one arm, such as "
            f"{mixed.idxmax()!r}. Give each unit one arm, or leave those out. If each row was "
            "assigned to its arm on its own, use --unit none."
        )
    for name in () if design.per_unit else values:
        _check_sum_makes_sense(frame[name], frame[unit])
    merged = by_unit.first()
    times = [name for name in merged if _is_time(merged[name]) and merged[name].dtype != object]
    merged[times] = by_unit[times].min()
    for name in values:
        merged[name] = by_unit[name].agg(design.per_unit or "sum").where(by_unit[name].count() > 0)
    return merged


def _check_sum_makes_sense(values: pd.Series, units: pd.Series) -> None:
    """Refuse a flag, and a user's own value that is copied to each of their rows."""
    own = values.groupby(units).agg(["count", "min", "max"])
    several = own[own["count"] > 1]
    if several.empty:
        return
    if values.dropna().isin([0, 1]).all():
        cause = "is 0 or 1"
    elif (several["min"] == several["max"]).all() and several["max"].any() and np.ptp(own["count"]):
        cause = "is the same in all of a user's rows"
    else:
        return
    raise UserError(
        f"Column {values.name!r} {cause}, and a user has up to {own['count'].max():,} rows. Say "
        "what counts for a user: --per-unit max (the largest, or whether it ever happened), "
        "--per-unit mean (the average, or the share of their rows) or --per-unit sum (the total)."
    )


def _check_repeats(ids: pd.Series, arms: pd.Series) -> list[str]:
    """Refuse a column that shows users with several rows, or warn if there are only a few.

    A user stays in one arm, unlike a country or a product.
    """
    whole = is_float_dtype(ids) and (ids.dropna() % 1 == 0).all()
    if not (whole or is_object_dtype(ids)):
        return []
    counts = _counts(ids, arms)
    repeated = counts[counts.sum(axis=1) > 1]
    if not len(repeated):
        return []
    rows, in_several = repeated.sum(axis=1), int(((repeated > 0).sum(axis=1) > 1).sum())
    # Where one arm has nearly all rows, most values stay in it by chance.
    by_chance = 1 - ((counts.sum(axis=0) / counts.sum()) ** rows[:, None]).sum(axis=1).mean()
    stays = in_several <= 0.05 * len(rows)
    stays &= stats.binom.cdf(in_several, len(rows), max(by_chance, 0)) < 10 * _UNLIKELY
    named, name = names.is_person_id(str(ids.name)), shlex.quote(str(ids.name))
    extra_share = 1 - len(counts) / counts.sum()
    facts = f"Column {ids.name!r} repeats: {counts.sum():,} rows have {len(counts):,} values"
    facts += f", and {in_several:,} of those are in more than one arm." if in_several else "."
    if (stays or named) if len(rows) >= _MANY_REPEATS else (stays and named and extra_share > 0.1):
        raise UserError(
            f"{facts} If it names the user, the rows are not independent: use --unit {name}. If "
            "it does not, or each row was assigned to its arm on its own, use --unit none."
        )
    if named and extra_share < 0.5:
        return [f"{facts} --unit {name} merges each user's rows."]
    return []


def _check_shares_over_time(times: pd.Series, arms: pd.Series) -> None:
    """Refuse arms that ran at different times, since a trend would pass for an effect."""
    # A date that many rows lack, such as that of a purchase, is an outcome.
    if not _is_time(times) or times.notna().mean() < 0.9:
        return
    # Single periods show a pattern, and tenths of the rows a drift too slow for them.
    tenths = (times.rank(pct=True) * 10 - 1e-9) // 1
    for counts in (_counts(_periods(times), arms), _counts(tenths, arms)):
        if _differ(counts) < _UNLIKELY / 2:
            name = shlex.quote(str(times.name))
            raise UserError(
                f"The arms' shares of the rows change with {times.name!r}, so a change over time "
                f"would pass for an effect. Use --by {name} to compare the arms within its values. "
                "If an arm can itself affect that column, such as the date of a last visit, use "
                "--by none."
            )


def _is_time(column: pd.Series) -> bool:
    named = _PERIOD_NAME.fullmatch(names.words(str(column.name)))
    return is_datetime64_any_dtype(column) or bool(named)


def _periods(column: pd.Series) -> pd.Series:
    """Round times down to days, or to hours in a test of a few days. Leave other values."""
    if not is_datetime64_any_dtype(column):
        return column
    return column.dt.floor("D" if column.max() - column.min() > pd.Timedelta(days=4) else "h")


def _counts(column: pd.Series, arms: pd.Series) -> np.ndarray:
    """Count the rows of each value (down) in each arm (across)."""
    known, width = column.notna() & arms.notna(), len(arms.cat.categories)
    codes, distinct = pd.factorize(column[known])
    cells = codes * width + arms[known].cat.codes.to_numpy()
    return np.bincount(cells, minlength=len(distinct) * width).reshape(-1, width)


def _differ(counts: np.ndarray) -> float:
    """Return the p-value of a chi-squared test that the arms' shares are the same in each row."""
    counts = counts[:, counts.any(axis=0)]
    # The test raises false alarms where an arm expects under a few rows, so those are pooled.
    small = counts.sum(axis=1) * counts.sum(axis=0).min(initial=counts.sum()) < 3 * counts.sum()
    counts = np.vstack([counts[~small], counts[small].sum(axis=0)])
    counts = counts[counts.any(axis=1)]
    return float(stats.chi2_contingency(counts).pvalue) if min(counts.shape) > 1 else 1.0


def _check_sizes(arms: pd.Series, shares: Mapping[str, float]) -> list[str]:
    """Warn of a sample-ratio mismatch. Arms without a stated share divide the rest equally."""
    counts = arms.value_counts().sort_index()
    stated = {label_key(label): share for label, share in shares.items()}
    if unknown := [x for x in shares if label_key(x) not in set(map(label_key, counts.index))]:
        raise UserError(
            f"--expected-share names {unknown[0]!r}, and the arms are {list(counts.index)}."
        )
    rest, others = 1 - sum(stated.values()), len(counts) - len(stated)
    if (rest <= 0) if others else abs(rest) > 0.02:
        raise UserError("The shares of --expected-share must add up to 1 over all arms.")
    expected = np.array([stated.get(label_key(x)) or rest / others for x in counts.index])
    p_value = stats.chisquare(counts, counts.sum() * expected / expected.sum()).pvalue
    if p_value >= _UNLIKELY:
        return []
    sizes = ", ".join(f"{label} {count:,}" for label, count in counts.items())
    meant = "the expected shares" if shares else "equal arms; --expected-share states others"
    return [
        f"Sample-ratio mismatch: the sizes ({sizes}) are unlikely (p = {p_value:.1g}) for {meant}. "
        "If users were lost from one arm, the comparison is biased."
    ]


def _check_blanks(arms: pd.Series, values: pd.Series) -> list[str]:
    """Refuse blanks that depend on the arm, or warn if that may be chance."""
    if (p_value := _differ(_counts(values.isna(), arms))) >= 10 * _UNLIKELY:
        return []
    shares = values.isna().groupby(arms, observed=True).mean()
    message = (
        f"The share of blanks in {values.name!r} differs between the arms "
        f"({', '.join(f'{label} {share:.0%}' for label, share in shares.items())}). If a blank "
        "means 0, use --blank-is-zero. --blank-is-unknown leaves those rows out"
    )
    if p_value < _UNLIKELY:
        raise UserError(f"{message}.")
    return [f"{message}, as was done here."]


def _dominant_rows(arms: pd.Series, values: pd.Series) -> list[str]:
    """Warn of a row that makes most of its arm's variance."""
    warnings = []
    for label, own in values.dropna().groupby(arms, observed=True):
        squares = (own - own.mean()) ** 2
        if len(own) >= FEW_ROWS and squares.max() > squares.sum() / 2:
            row = squares.idxmax()
            warnings.append(
                f"One value of {values.name!r}, {own[row]:g} ({own.index.name} {row}), is "
                f"{abs(own[row]) / own.abs().sum():.0%} of arm {label!r}'s total. The result "
                "depends on it."
            )
    return warnings
