"""`adaprl abtest`: compare the arms of an experiment with its control."""

import json
from contextlib import suppress
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from benchmarks.commands import options
from benchmarks.commands.options import column_option
from benchmarks.core.escaping import say, terminal
from benchmarks.errors import UserError

if TYPE_CHECKING:
    from data_prep.user_files import ReadOptions


class PerUnit(StrEnum):
    sum = "sum"
    mean = "mean"
    max = "max"


@options.reads_a_file
def abtest(
    file: options.File,
    group: Annotated[str, column_option("The column with each user's arm.")],
    value: Annotated[list[str], column_option("An outcome; repeatable.")],
    control: Annotated[str, typer.Option(metavar="LABEL", help="The control arm's label.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    unit: Annotated[
        str | None, column_option("Make one row of each user's rows; none: one each.")
    ] = None,
    per_unit: Annotated[
        PerUnit | None,
        typer.Option(case_sensitive=False, help="How --unit merges rows. Default: sum."),
    ] = None,
    by: Annotated[
        str | None, column_option("Compare within each date or value; none: do not.")
    ] = None,
    blank_is_zero: Annotated[
        bool | None,
        typer.Option(
            "--blank-is-zero/--blank-is-unknown",
            help="Count a missing outcome as 0, or leave its row out.",
        ),
    ] = None,
    expected_share: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL=SHARE", help="An arm's planned share, if they are not equal."),
    ] = None,
    *,
    reading: "ReadOptions",
) -> None:
    """Give each arm's relative change against the control, from a table with one row per user."""
    from benchmarks.own_data.experiment import Design, analyse_file

    shares, values = dict(map(_share, expected_share or ())), list(dict.fromkeys(value))
    design = Design(group, control, unit, per_unit and per_unit.value, by, blank_is_zero, shares)
    results, notes = analyse_file(file, values, design, reading)
    if as_json:
        # With several outcomes, the top level has the last one's result.
        several = {"values": results} if len(results) > 1 else {}
        typer.echo(json.dumps(results[value[-1]] | several, indent=2, allow_nan=False))
    else:
        parts = ("\n".join(map(terminal, _describe(x, name))) for name, x in results.items())
        typer.echo("\n\n".join(parts))
    for note in notes:
        say(f"{file.name}: {note}")


def _share(text: str) -> tuple[str, float]:
    label, _, number = text.strip().rpartition("=")
    with suppress(ValueError):
        share = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
        if label and 0 < share < 1:
            return label, share
    raise UserError(f"--expected-share takes a label and a share, as in B=0.1; got {text!r}.")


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
    remarks = [*result["notes"], *(f"Warning: {warning}" for warning in result["warnings"])]
    return lines + [""] * bool(remarks) + remarks


def _estimate(estimate: float | None, interval: list[float] | None, style: str) -> str:
    if estimate is None:
        return "undefined"
    if interval is None:
        return f"{estimate:{style}} (no interval)"
    return f"{estimate:{style}} (95% interval {interval[0]:{style}} to {interval[1]:{style}})"
