"""`adaprl data`: list, fetch and verify data sets.

data_prep is imported inside the commands, which keeps pandas out of `adaprl --help`.
"""

from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from benchmarks.commands.options import DEFAULT_DATA_DIR, DataDir, Offline

app = typer.Typer(help="List, download and check the data sets.", no_args_is_help=True)

Names = Annotated[
    list[str] | None,
    typer.Argument(metavar="[DATASET]...", help="Names from `adaprl data list`."),
]
Accepted = Annotated[
    list[str] | None,
    typer.Option(metavar="HASH", help="Keep a download that has this unexpected sha256."),
]


@app.command("list")
def list_sources(
    names: Names = None, data_dir: DataDir = DEFAULT_DATA_DIR, offline: Offline = False
) -> None:
    """Show which data sets are in place. With names, show their terms and how to get them."""
    from tabulate import tabulate

    from data_prep import catalog
    from data_prep.source import is_generated

    def describe(name: str) -> str:
        source = catalog.lookup(name)
        return (
            f"{source.title}, {state(name)}\n  Terms: {source.licence}\n"
            f"  Credit: {source.credit}\n  To get it: {source.instructions(data_dir)}"
        )

    def state(name: str) -> str:
        return "present" if catalog.lookup(name).is_present(data_dir) else "missing"

    data_dir = data_dir.expanduser()
    if is_generated(data_dir):
        typer.echo(f"{data_dir} holds generated files, not the real data.")
    if names:
        _for_each(names, describe)
        return
    rows = [
        (name, state(name), source.download_mb, source.access)
        for name, source in catalog.SOURCES.items()
    ]
    typer.echo(tabulate(rows, headers=["data set", "state", "download (MB)", "access"]))


@app.command()
def fetch(
    names: Names = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    offline: Offline = False,
    accept_sha256: Accepted = None,
) -> None:
    """Download data sets. Without names: all the open downloads."""
    from data_prep import catalog
    from data_prep.source import is_generated

    def fetch_one(name: str) -> str:
        catalog.fetch(name, data_dir, offline=offline, accept_sha256=accept_sha256 or ())
        return "generated files are in place" if is_generated(data_dir) else "in place"

    data_dir = data_dir.expanduser()
    if not names:
        names = [name for name, source in catalog.SOURCES.items() if source.downloads]
        for name, source in catalog.SOURCES.items():
            if name not in names and not source.is_present(data_dir):
                typer.echo(f"{name}: skipped, {source.access}; see `adaprl data list {name}`")
    _for_each(names, fetch_one)


@app.command()
def verify(
    names: Names = None, data_dir: DataDir = DEFAULT_DATA_DIR, offline: Offline = False
) -> None:
    """Parse data sets, and check their counts and checksums. Without names: all in place."""
    from data_prep import catalog

    data_dir = data_dir.expanduser()
    if not names:
        names = [name for name, source in catalog.SOURCES.items() if source.is_present(data_dir)]
        if absent := [name for name in catalog.SOURCES if name not in names]:
            typer.echo(f"Missing or incomplete in {data_dir}, so not checked: {', '.join(absent)}")
    _for_each(names, lambda name: catalog.verify(name, data_dir))


def _for_each(names: Sequence[str], action: Callable[[str], str]) -> None:
    """Print each outcome, carry on past failures, and exit with 1 if there were any."""
    from data_prep import DataError

    failed = []
    for name in dict.fromkeys(names):
        try:
            typer.echo(f"{name}: {action(name)}")
        except (DataError, OSError) as error:
            typer.echo(f"{name}: failed. {error}", err=True)
            failed.append(name)
    if failed:
        typer.echo(f"Failed: {', '.join(failed)}", err=True)
        raise typer.Exit(1)
