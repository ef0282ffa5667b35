"""`adaprl abtest`: compare the arms of an experiment with its control."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from benchmarks.commands import file_options
from benchmarks.core.console import say
from benchmarks.core.escaping import terminal
from benchmarks.errors import UserError

if TYPE_CHECKING:
    from data_prep.user_files import ReadOptions


@file_options.reads_a_file
def abtest(
    file: file_options.File,
    group: Annotated[str, typer.Option(metavar="COLUMN", help="The column with each user's arm.")],
    value: Annotated[str, typer.Option(metavar="COLUMN", help="The column with the outcome.")],
    control: Annotated[str, typer.Option(metavar="LABEL", help="The control arm's label.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    *,
    reading: "ReadOptions",
) -> None:
    """Give each arm's relative change against the control, from a table with one row per user."""
    from benchmarks.stats.abtest import analyse
    from data_prep.user_files import read_table

    if group == value:
        raise UserError(f"--group and --value both name {group!r}. Name two columns.")
    table = read_table(file, {group: "text", value: "number"}, options=reading)
    result = analyse(table.frame[group], table.frame[value], control)
    result["left_out"] = table.left_out | result["left_out"]
    if as_json:
        typer.echo(json.dumps(result, indent=2, allow_nan=False))
    else:
        typer.echo("\n".join(map(terminal, _describe(result, value))))
    for note in table.notes:
        say(f"{file.name}: {note}")


def _describe(result: dict[str, Any], value: str) -> list[str]:
    control, left_out = result["control"], result["left_out"]
    reasons = ", ".join(f"{reason}: {count:,}" for reason, count in left_out.items())
    lines = [
        f"Mean of {value}: {result['rows']:,} rows used, {sum(left_out.values()):,} left out"
        + (f" ({reasons})." if reasons else "."),
        "",
        f"{control['label']} (control): {control['rows']:,} rows, mean {control['mean']:.6g}",
    ]
    for arm in result["arms"]:
        change = _estimate(arm["relative_change"], arm["relative_interval"], "+.2%")
        difference = _estimate(arm["difference"], arm["difference_interval"], "+.4g")
        p_value = "undefined" if arm["p_value"] is None else f"{arm['p_value']:.3g}"
        if len(result["arms"]) > 1 and arm["p_value"] is not None:
            p_value += f" (Holm: {arm['p_value_holm']:.3g})"
        lines += [
            "",
            f"{arm['label']}: {arm['rows']:,} rows, mean {arm['mean']:.6g}",
            f"  relative change  {change}",
            f"  difference       {difference}",
            f"  Welch's p-value  {p_value}",
        ]
    return lines + ([""] if result["notes"] else []) + result["notes"]


def _estimate(estimate: float | None, interval: list[float] | None, style: str) -> str:
    if estimate is None:
        return "undefined"
    if interval is None:
        return f"{estimate:{style}} (no interval)"
    return f"{estimate:{style}} (95% interval {interval[0]:{style}} to {interval[1]:{style}})"
