"""`adaprl forecast`: compare methods on a user's series, and write their next steps."""

from dataclasses import replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from benchmarks.commands import compare, options
from benchmarks.commands.options import column_option
from benchmarks.core.escaping import say

if TYPE_CHECKING:
    from data_prep.user_files import ReadOptions

MOST_STEPS = 720


class MetricName(StrEnum):
    mse = "mse"
    mae = "mae"
    mase = "mase"


class Absent(StrEnum):
    zero = "zero"
    unknown = "unknown"


class Last(StrEnum):
    drop = "drop"
    keep = "keep"


@options.reads_a_file
def forecast(
    file: options.File,
    horizon: Annotated[int, typer.Option(min=1, max=MOST_STEPS, help="The steps to forecast.")],
    date: Annotated[
        list[str] | None, column_option("The column with the times; repeat it to join several.")
    ] = None,
    ids: Annotated[
        list[str] | None, column_option("Tells stacked series apart; repeatable.", "--id")
    ] = None,
    targets: Annotated[
        list[str] | None, column_option("Forecast this, not every number; repeatable.", "--target")
    ] = None,
    interval: compare.Interval = None,
    step: Annotated[
        str | None,
        typer.Option("--step", metavar="STEP", help="Such as month or 15min, if it is not found."),
    ] = None,
    lookback: Annotated[
        int | None,
        typer.Option(
            min=2, max=MOST_STEPS, help="Steps that a forecast reads; by default up to 96."
        ),
    ] = None,
    metric: Annotated[
        MetricName | None,
        typer.Option(
            case_sensitive=False,
            help="The error to judge by: mse, or mase with --id unless a series is often 0.",
        ),
    ] = None,
    drop: compare.Drop = None,
    seeds: compare.Seeds = 3,
    steps: Annotated[
        int | None,
        typer.Option(min=1, help="A network's training steps: about 300, or 1,500 with --id."),
    ] = None,
    out: compare.Out = compare.DEFAULT_OUT,
    as_json: options.Json = False,
    methods: compare.MethodNames = None,
    plugins: options.Plugins = None,
    backbone: options.Backbone = None,
    repeats: Annotated[
        str | None,
        typer.Option(
            metavar="HOW",
            help="Merge rows that share a time or a --step: mean, sum, first or last.",
        ),
    ] = None,
    absent: Annotated[
        Absent | None,
        typer.Option(case_sensitive=False, help="What a step with no row or value means."),
    ] = None,
    last: Annotated[
        Last | None,
        typer.Option(case_sensitive=False, help="What to do with a last step that may be partial."),
    ] = None,
    *,
    reading: "ReadOptions",
) -> None:
    """Find out whether AdaPRL helps on your series, and forecast their next steps."""
    from benchmarks.own_data.outputs import check_destinations
    from benchmarks.own_data.series import read_problem
    from data_prep.user_files.series import Layout

    names = ("forecast.csv", "forecast.md", "forecast-methods.csv", "forecast-series.csv")
    written = [out / name for name in (*names, "forecast.png")]
    check_destinations(written, [file])
    parts, merge = list(dict.fromkeys(date or ())), repeats and repeats.lower()
    layout = Layout(parts, ids or (), targets or (), drop or (), merge, step, reading, absent, last)
    # A file is read before the slow imports, so that a question about it comes at once.
    problem = read_problem(file, layout, horizon, lookback) if file.is_file() else None

    from adaprl.files import atomic_write
    from benchmarks.own_data import report
    from benchmarks.own_data.forecast import compare_series
    from benchmarks.own_data.forecast_plot import forecast_png
    from benchmarks.own_data.selection import Methods

    asked = Methods.read(methods or [], plugins or [], backbone)
    if problem is None:
        first = date[0] if date else None
        with compare.as_file(file, first, "date", asked.catalog) as (path, column):
            layout = replace(layout, date=parts or [column])
            problem = read_problem(path, layout, horizon, lookback)
    result = compare_series(problem, metric and metric.value, seeds, steps, interval, asked, say)
    contents = (
        report.forecast_csv(result, layout.time_column),
        report.as_markdown(result, f"Forecast of {file.name}"),
        report.methods_csv(result),
        report.series_csv(result),
    )
    files = [*(text.encode() for text in contents), forecast_png(result, problem)]
    for path, content in zip(written, files, strict=True):
        atomic_write(path, content)
    compare.show(result, written, as_json)
