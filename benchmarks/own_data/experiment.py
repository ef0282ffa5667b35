"""Read a user's A/B test, check it, and analyse each outcome."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.errors import UserError
from benchmarks.stats.abtest import FEW_ROWS, analyse, arms_of, label_key
from data_prep.user_files import Kind, ReadOptions, names, read_cells, read_table

_UNLIKELY = 0.001  # the checks run on every test, so false alarms must be rare


def analyse_file(
    file: Path,
    group: str,
    values: Sequence[str],
    control: str,
    unit: str | None,
    blank_is_zero: bool,
    shares: Mapping[str, float],
    options: ReadOptions,
) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Each outcome's result, and the reader's notes."""
    if group in values:
        raise UserError(f"--group and --value both name {group!r}. Name two columns.")
    if unit in (group, *values):
        raise UserError(f"--unit names {unit!r}, which has another role. Name the user's column.")
    wanted: dict[str, Kind] = dict.fromkeys(values, "number")
    wanted |= dict.fromkeys(filter(None, [group, unit]), "text")
    table = read_table(file, wanted, options=options)
    if unit:
        table = table.leave_out(table.frame[unit].isna(), "no unit")
    frame = table.frame.fillna(dict.fromkeys(values, 0)) if blank_is_zero else table.frame
    frame = frame.assign(**{group: arms_of(frame[group], control)})
    frame = _per_unit(frame, unit, group) if unit else frame
    results = {name: analyse(frame[group], frame[name], control) for name in values}

    arms = frame[group]
    warnings = _sample_ratio(arms, shares)
    if not unit and (ids := list(filter(names.is_identifier, table.header))):
        warnings += _repeated_units(read_cells(file, ids, options).loc[frame.index], arms)
    for name, result in results.items():
        own = _uneven_blanks(arms, frame[name]) + _dominant_rows(arms, frame[name])
        result |= {"left_out": table.left_out | result["left_out"], "warnings": warnings + own}
    return results, table.notes


def _per_unit(frame: pd.DataFrame, unit: str, group: str) -> pd.DataFrame:
    """One row for each unit, with its values summed."""
    by_unit = frame.groupby(unit, sort=False)
    if (mixed := by_unit[group].nunique() > 1).any():
        raise UserError(
            f"{mixed.sum():,} of the units in {unit!r} are in more than one arm, such as "
            f"{mixed.idxmax()!r}. Give each unit one arm, or leave those out."
        )
    values = [name for name in frame if name not in (unit, group)]
    return by_unit[values].sum(min_count=1).assign(**{group: by_unit[group].first()})


def _repeated_units(identifiers: pd.DataFrame, arms: pd.Series) -> list[str]:
    """A user stays in one arm, which tells a user's id from that of a product or a country."""
    warnings = []
    for name, ids in identifiers.items():
        ids = ids[ids != ""]
        arms_per_id = arms.groupby(ids).nunique()[ids.value_counts() > 1]
        if ids.nunique() > arms.nunique() and (arms_per_id == 1).mean() > 0.9:
            warnings.append(
                f"Column {name!r} repeats: {len(ids):,} rows have {ids.nunique():,} values. If it "
                f"names the user, the intervals are too narrow; --unit {name} sums each one's rows."
            )
    return warnings


def _sample_ratio(arms: pd.Series, shares: Mapping[str, float]) -> list[str]:
    """Arms without a stated share divide the rest equally."""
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


def _uneven_blanks(arms: pd.Series, values: pd.Series) -> list[str]:
    table = pd.crosstab(arms, values.isna())
    if table.shape[1] < 2 or stats.chi2_contingency(table).pvalue >= 10 * _UNLIKELY:
        return []
    shares = values.isna().groupby(arms, observed=True).mean()
    return [
        f"The share of blanks in {values.name!r} differs between the arms "
        f"({', '.join(f'{label} {share:.0%}' for label, share in shares.items())}), and those rows "
        "are left out. If a blank means nothing, use --blank-is-zero."
    ]


def _dominant_rows(arms: pd.Series, values: pd.Series) -> list[str]:
    """One that makes most of its arm's variance."""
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
