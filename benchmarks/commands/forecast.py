"""`adaprl forecast`: try the losses on a series, and write its next steps."""

from typing import Annotated, cast

import typer

from benchmarks.commands import compare, file_options, options
from benchmarks.whole_files import write_whole

MOST_STEPS = 720


def forecast(
    file: file_options.File,
    date: Annotated[str, typer.Option(metavar="COLUMN", help="The column with the times.")],
    horizon: Annotated[int, typer.Option(min=1, max=MOST_STEPS, help="The steps to forecast.")],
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
    sheet: file_options.Sheet = None,
    encoding: file_options.Encoding = None,
    separator: file_options.Separator = None,
    header_line: file_options.HeaderLine = None,
    decimal: file_options.Decimal = None,
    date_order: file_options.DateOrder = None,
    missing: file_options.Missing = None,
    text: file_options.Text = None,
    repeats: file_options.Repeats = None,
) -> None:
    """Find out whether AdaPRL helps on your series, and forecast every column of numbers."""
    from benchmarks.own_data import report
    from benchmarks.own_data.forecast import compare_series
    from benchmarks.own_data.outputs import check_destinations
    from benchmarks.own_data.series import read_problem
    from data_prep.user_files import Repeats

    names = ("forecast.csv", "forecast.md", "forecast-methods.csv", "forecast-series.csv")
    written = [out / name for name in names]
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
    merge = cast(Repeats | None, repeats and repeats.lower())  # the reader checks it
    problem = read_problem(file, date, horizon, lookback, drop or (), merge, reading)
    result = compare_series(problem, metric.value, seeds, steps, compare.tell)
    contents = (
        report.forecast_csv(result, date),
        report.as_markdown(result, f"Forecast of {file.name}"),
        report.methods_csv(result),
        report.series_csv(result),
    )
    for path, content in zip(written, contents, strict=True):
        write_whole(path, content.encode())
    compare.show(result, written, as_json)
