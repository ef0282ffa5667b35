"""`adaprl forecast`: try the losses on a series, and write its next steps."""

from typing import TYPE_CHECKING, Annotated, cast

import typer

from benchmarks.commands import compare, file_options, options
from benchmarks.core.console import say

if TYPE_CHECKING:
    from data_prep.user_files import ReadOptions

MOST_STEPS = 720


@file_options.reads_a_file
def forecast(
    file: file_options.File,
    horizon: Annotated[int, typer.Option(min=1, max=MOST_STEPS, help="The steps to forecast.")],
    date: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="The column with the times; repeat it to join several."
        ),
    ] = None,
    lookback: Annotated[
        int | None,
        typer.Option(
            min=2, max=MOST_STEPS, help="Steps that a forecast reads; by default up to 96."
        ),
    ] = None,
    metric: compare.Metric = compare.MetricName.mse,
    drop: compare.Drop = None,
    seeds: compare.Seeds = 3,
    steps: compare.Steps = 300,
    out: compare.Out = compare.DEFAULT_OUT,
    as_json: options.Json = False,
    methods: compare.Methods = None,
    plugins: options.Plugins = None,
    backbone: options.Backbone = None,
    repeats: Annotated[
        str | None,
        typer.Option(metavar="HOW", help="Merge rows that share a time: mean, sum, first or last."),
    ] = None,
    *,
    reading: "ReadOptions",
) -> None:
    """Find out whether AdaPRL helps on your series, and forecast every column of numbers."""
    from adaprl.files import write_whole
    from benchmarks.own_data import report
    from benchmarks.own_data.contest import Lineup
    from benchmarks.own_data.forecast import compare_series
    from benchmarks.own_data.outputs import check_destinations
    from benchmarks.own_data.plugin_data import as_file
    from benchmarks.own_data.series import read_problem
    from data_prep.user_files import Repeats

    names = ("forecast.csv", "forecast.md", "forecast-methods.csv", "forecast-series.csv")
    written = [out / name for name in names]
    check_destinations(written, [file])
    merge = cast(Repeats | None, repeats and repeats.lower())  # the reader checks it
    lineup = Lineup.read(methods or [], plugins or [], backbone)
    with as_file(file, date[0] if date else None, "date", lineup.catalog) as (path, first):
        parts = list(dict.fromkeys(date or [first]))
        problem = read_problem(path, parts, horizon, lookback, drop or (), merge, reading)
    result = compare_series(problem, metric.value, seeds, steps, lineup, say)
    contents = (
        report.forecast_csv(result, first),
        report.as_markdown(result, f"Forecast of {file.name}"),
        report.methods_csv(result),
        report.series_csv(result),
    )
    for path, content in zip(written, contents, strict=True):
        write_whole(path, content.encode())
    compare.show(result, written, as_json)
