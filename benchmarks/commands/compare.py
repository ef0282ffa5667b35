"""`adaprl compare` and `adaprl predict`: try the losses on a table, and use the winner."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from benchmarks.commands import file_options, options
from benchmarks.escaping import terminal
from benchmarks.whole_files import write_whole


class MetricName(StrEnum):
    mse = "mse"
    mae = "mae"


def _column(description: str) -> Any:
    return typer.Option(metavar="COLUMN", help=description)


DEFAULT_OUT = Path("out")
Drop = Annotated[list[str] | None, _column("Leave this column out; repeatable.")]
Metric = Annotated[MetricName, typer.Option(case_sensitive=False, help="The error to judge by.")]
Seeds = Annotated[int, typer.Option(min=2, max=100, help="Runs of each method.")]
Steps = Annotated[int, typer.Option(min=1, help="Roughly the most training steps for a network.")]
Out = Annotated[Path, typer.Option(file_okay=False, help="The folder for the reports.")]


def compare(
    file: file_options.File,
    target: Annotated[str, _column("The column to predict.")],
    metric: Metric = MetricName.mse,
    time: Annotated[str | None, _column("Train on early rows, and test on the latest.")] = None,
    group: Annotated[str | None, _column("Keep each group on one side of the split.")] = None,
    weight: Annotated[str | None, _column("The column with sample weights.")] = None,
    drop: Drop = None,
    save: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Write the winning model to this file.")
    ] = None,
    seeds: Seeds = 5,
    steps: Steps = 750,
    out: Out = DEFAULT_OUT,
    as_json: options.Json = False,
    sheet: file_options.Sheet = None,
    encoding: file_options.Encoding = None,
    separator: file_options.Separator = None,
    header_line: file_options.HeaderLine = None,
    decimal: file_options.Decimal = None,
    date_order: file_options.DateOrder = None,
    missing: file_options.Missing = None,
    text: file_options.Text = None,
) -> None:
    """Find out whether AdaPRL helps on your table, and what predicts it best."""
    from benchmarks.own_data import report
    from benchmarks.own_data.compare import compare_table
    from benchmarks.own_data.outputs import check_destinations
    from benchmarks.own_data.problem import Roles, read_problem
    from benchmarks.own_data.saved import SavedModel, save_model

    markdown, table = out / "compare.md", out / "compare.csv"
    written = [markdown, table, *([save] if save else [])]
    check_destinations(written, [file])
    reading = file_options.read_options(
        sheet=sheet,
        encoding=encoding,
        separator=separator,
        header_line=header_line,
        decimal=decimal,
        date_order=date_order,
        missing=missing,
        text=text,
    )
    problem = read_problem(file, Roles(target, time, group, weight), drop or (), reading)
    result, model = compare_table(problem, metric.value, seeds, steps, tell)
    if save:
        save_model(SavedModel(model, target, problem.kinds), save)
    write_whole(markdown, report.as_markdown(result, f"{target} in {file.name}").encode())
    write_whole(table, report.methods_csv(result).encode())
    show(result, written, as_json)
    if save and not as_json:
        typer.echo(f"\nThe saved model: {result['constructor']}")


def predict(
    model: Annotated[Path, typer.Argument(help="A file from `adaprl compare --save`.")],
    file: file_options.File,
    keep: Annotated[
        list[str] | None, _column("Copy this column, such as an id; repeatable.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the CSV here instead of printing it.")
    ] = None,
    sheet: file_options.Sheet = None,
    encoding: file_options.Encoding = None,
    separator: file_options.Separator = None,
    header_line: file_options.HeaderLine = None,
    decimal: file_options.Decimal = None,
    date_order: file_options.DateOrder = None,
    missing: file_options.Missing = None,
) -> None:
    """Score each row of a file with a saved model, as CSV."""
    from benchmarks.own_data.outputs import check_destinations
    from benchmarks.own_data.predict import predict_file
    from benchmarks.own_data.saved import load_model

    check_destinations([output] if output else [], [model, file])
    reading = file_options.read_options(
        sheet=sheet,
        encoding=encoding,
        separator=separator,
        header_line=header_line,
        decimal=decimal,
        date_order=date_order,
        missing=missing,
    )
    scores, notes = predict_file(load_model(model), file, keep or (), reading)
    for note in notes:
        tell(f"{file.name}: {note}")
    if output:
        write_whole(output, scores.encode())
        tell(f"Wrote {output}.")
    else:
        typer.echo("\n".join(map(terminal, scores.splitlines())))


def tell(message: str) -> None:
    typer.echo(terminal(message), err=True)


def show(result: dict[str, Any], written: list[Path], as_json: bool) -> None:
    from benchmarks.own_data.report import as_text

    tell(f"Wrote {', '.join(map(str, written))}.")
    typer.echo(json.dumps(result, indent=2, allow_nan=False) if as_json else as_text(result))
