"""Read a user's A/B test, check it, and analyse each outcome."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.errors import UserError
from benchmarks.stats import abtest_checks as checks
from benchmarks.stats.abtest import analyse
from data_prep.user_files import Kind, ReadOptions, names, read_cells, read_table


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
    frame = checks.per_unit(frame, unit, group) if unit else frame
    results = {name: analyse(frame[group], frame[name], control) for name in values}

    arms = checks.arms_of(frame[group])
    warnings = checks.sample_ratio(arms, shares)
    if not unit and (ids := list(filter(names.is_identifier, table.header))):
        warnings += checks.repeated_units(read_cells(file, ids, options).loc[frame.index], arms)
    for name, result in results.items():
        own = checks.uneven_blanks(arms, frame[name]) + checks.dominant_rows(arms, frame[name])
        result |= {"left_out": table.left_out | result["left_out"], "warnings": warnings + own}
    return results, table.notes
