"""`adaprl compare` and `adaprl predict`: try the losses on a table, and use the winner."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from benchmarks.commands import options
from benchmarks.commands.options import column_option
from benchmarks.core.escaping import say, terminal
from benchmarks.errors import UserError

if TYPE_CHECKING:
    from benchmarks.catalog.index import Catalog
    from data_prep.user_files import ReadOptions


class MetricName(StrEnum):
    mse = "mse"
    mae = "mae"


class SplitName(StrEnum):
    auto = "auto"
    random = "random"


def _level(level: float | None) -> float | None:
    if level is not None and not 0 < level < 1:
        raise typer.BadParameter(f"a level lies between 0 and 1, such as 0.9; got {level:g}.")
    return level


DEFAULT_OUT = Path("out")
Drop = Annotated[list[str] | None, column_option("Leave this column out; repeatable.")]
Metric = Annotated[MetricName, typer.Option(case_sensitive=False, help="The error to judge by.")]
Seeds = Annotated[int, typer.Option(min=2, max=100, help="Runs of each method.")]
Steps = Annotated[int, typer.Option(min=1, help="Roughly the most training steps for a network.")]
MethodNames = Annotated[
    list[str] | None,
    typer.Option("--method", metavar="METHOD", help="Try these alone, beside L2 and AdaPRL."),
]
Interval = Annotated[
    float | None,
    typer.Option(metavar="LEVEL", callback=_level, help="Add bounds at this level, such as 0.9."),
]
Out = Annotated[Path, typer.Option(file_okay=False, help="The folder for the reports.")]


@options.reads_a_file
def compare(
    file: options.File,
    target: Annotated[str | None, column_option("The column to predict; a file needs it.")] = None,
    metric: Metric = MetricName.mse,
    time: Annotated[
        str | None, column_option("Train on early rows, and test on the latest.")
    ] = None,
    group: Annotated[str | None, column_option("Keep each group on one side of the split.")] = None,
    split: Annotated[
        SplitName, typer.Option(case_sensitive=False, help="auto: follow ordered dates and ids.")
    ] = SplitName.auto,
    weight: Annotated[str | None, column_option("The column with sample weights.")] = None,
    drop: Drop = None,
    save: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="Refit the best model on every row, into this file."),
    ] = None,
    seeds: Seeds = 5,
    steps: Steps = 750,
    out: Out = DEFAULT_OUT,
    as_json: options.Json = False,
    methods: MethodNames = None,
    plugins: options.Plugins = None,
    backbone: options.Backbone = None,
    *,
    reading: "ReadOptions",
) -> None:
    """Find out whether AdaPRL helps on your table, and what predicts it best."""
    from adaprl.files import atomic_write
    from adaprl.saved import save_model
    from benchmarks.own_data import models, report
    from benchmarks.own_data.compare import compare_table
    from benchmarks.own_data.outputs import check_destinations
    from benchmarks.own_data.problem import Roles, read_problem
    from benchmarks.own_data.selection import Methods

    markdown, table = out / "compare.md", out / "compare.csv"
    written = [markdown, table, *([save] if save else [])]
    check_destinations(written, [file, *(plugins or [])])
    chosen = Methods.read(methods or [], plugins or [], backbone)
    if save:
        models.check_can_save(chosen)
    with as_file(file, target, "target", chosen.catalog) as (path, target):
        roles = Roles(target, time, group, weight)
        problem = read_problem(path, roles, drop or (), reading, split == SplitName.random)
    result, model = compare_table(problem, metric.value, seeds, steps, chosen, say, bool(save))
    if save and model:
        save_model(model, save)
    atomic_write(markdown, report.as_markdown(result, f"{target} in {file.name}").encode())
    atomic_write(table, report.methods_csv(result).encode())
    show(result, written, as_json)
    if save and not as_json:
        typer.echo(f"\nThe winner: {result['constructor']}")


@options.reads_a_file
def predict(
    model: Annotated[Path, typer.Argument(help="A file from `adaprl compare --save`.")],
    file: options.File,
    keep: Annotated[
        list[str] | None, column_option("Copy this column, such as an id; repeatable.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the CSV here instead of printing it.")
    ] = None,
    interval: Interval = None,
    *,
    reading: "ReadOptions",
) -> None:
    """Score each row of a file with a saved model, as CSV."""
    from adaprl.files import atomic_write
    from adaprl.saved import ModelFileError, load
    from benchmarks.own_data.outputs import check_destinations
    from benchmarks.own_data.predict import predict_file

    check_destinations([output] if output else [], [model, file])
    try:
        saved = load(model)
    except ModelFileError as error:
        raise UserError(str(error)) from error
    scores, notes = predict_file(saved, file, keep or (), reading, interval)
    for note in notes:
        say(f"{file.name}: {note}")
    if output:
        atomic_write(output, scores.encode())
        say(f"Wrote {output}.")
    else:
        typer.echo("\n".join(map(terminal, scores.splitlines())))


@contextmanager
def as_file(
    file: Path, column: str | None, option: str, catalog: "Catalog"
) -> Iterator[tuple[Path, str]]:
    """Yield the file to read, and its column for `option`: "target" or "date".

    A plugin's table or series is written to a file first, so that it meets the same checks.
    """
    from benchmarks.core.dataset import Files
    from benchmarks.tabular.runner import TableDataset
    from benchmarks.timeseries.runner import Series

    dataset = None if file.is_file() else catalog.datasets.get(str(file))
    if dataset is None or not dataset.plugin:
        if column is None:
            raise UserError(f"Name a column of {file} with --{option}.")
        yield file, column
        return
    column, nowhere = column or option, Files(Path(), Path())
    if option == "target" and isinstance(dataset, TableDataset):
        frame, values, _ = dataset.load(nowhere)
    elif option == "date" and isinstance(dataset, Series):
        frame = dataset.load(nowhere)
        values = frame.index
    else:
        raise UserError(f"`compare` takes a plugin's table, and `forecast` its series: not {file}.")
    if column in frame:
        raise UserError(f"{file} has a column {column!r} already. Give --{option} another name.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"{file}.parquet"
        frame.rename(columns=str).assign(**{column: values}).to_parquet(path, index=False)
        yield path, column


def show(result: dict[str, Any], written: list[Path], as_json: bool) -> None:
    from benchmarks.own_data.report import as_text

    say(f"Wrote {', '.join(map(str, written))}.")
    typer.echo(json.dumps(result, indent=2, allow_nan=False) if as_json else as_text(result))
