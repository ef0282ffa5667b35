"""The `adaprl` command."""

import sys

import typer

from benchmarks.commands import abtest, compare, data, forecast, reproduce, speed
from benchmarks.errors import UserError
from data_prep import DataError

app = typer.Typer(
    help="Reproduce the AdaPRL paper, or try its loss on your own data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(reproduce.demo)
app.command()(reproduce.reproduce)
app.command()(reproduce.report)
app.command()(reproduce.run)
app.command()(compare.compare)
app.command()(compare.predict)
app.command()(forecast.forecast)
app.command()(abtest.abtest)
app.command()(speed.speed)
app.command()(speed.gpu_check)
app.add_typer(data.app, name="data")


def main() -> None:
    try:
        app()
    except (UserError, DataError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)


if __name__ == "__main__":
    main()
