"""`adaprl demo`, `reproduce`, `report` and `run`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.commands import options
from benchmarks.commands.options import DEFAULT_DATA_DIR, ProfileName

STUDY_HELP = (
    "table1 … table15, figure1 … figure11, alpha, sparsity, noise, corruption, data-fraction, "
    "controls, leaderboard, mechanism, forecast-losses, pdl or all."
)


def demo(
    profile: options.Profile = ProfileName.cpu,
    data_dir: options.DataDir = DEFAULT_DATA_DIR,
    out: options.Out = None,
    offline: options.Offline = False,
    jobs: options.Jobs = None,
    device: options.Device = "auto",
) -> None:
    """Train L2, PRL and AdaPRL on Complete Journey, and print the table."""
    reproduce(["demo"], profile, data_dir, out, offline, jobs=jobs, device=device)


def reproduce(
    studies: Annotated[list[str], typer.Argument(metavar="STUDY...", help=STUDY_HELP)],
    profile: options.Profile = ProfileName.cpu,
    data_dir: options.DataDir = DEFAULT_DATA_DIR,
    out: options.Out = None,
    offline: options.Offline = False,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="DATASET", help="Run this data set alone, or all tables or series."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the runs still to do, and their cost.")
    ] = False,
    jobs: options.Jobs = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    device: options.Device = "auto",
    seeds: Annotated[
        int | None, typer.Option(min=1, max=100, help="Seeds per cell. Default: the profile's.")
    ] = None,
    overrides: options.Overrides = None,
    plugins: options.Plugins = None,
    methods: Annotated[
        list[str] | None,
        typer.Option("--method", metavar="METHOD", help="Add a method, such as l2+l1, to a table."),
    ] = None,
    baselines: Annotated[
        list[str] | None,
        typer.Option("--baseline", metavar="METHOD", help="Show it beside --method's own scores."),
    ] = None,
    backbone: options.Backbone = None,
    reuse: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Take the runs that this folder has, such as results."),
    ] = None,
    deterministic: options.Deterministic = False,
) -> None:
    """Run the paper's studies and write their reports. Stored runs are not repeated."""
    from benchmarks.core.profiles import PROFILES
    from benchmarks.reproduction import command
    from benchmarks.reproduction.invocation import Invocation, build_options
    from benchmarks.studies.index import gather_needs, resolve_names

    names, folder = resolve_names(studies), out or Path(PROFILES[profile].folder)
    asked = build_options(
        profile.value,
        seeds,
        overrides or [],
        plugins or [],
        methods or [],
        backbone,
        baselines or [],
    )
    asked.folders.extend(name for name, path in {"--reuse": reuse, "--out": out}.items() if path)
    needs = gather_needs(names, asked, only or [])
    invocation = Invocation(
        names, asked, needs, data_dir, folder, offline, bool(only), reuse, deterministic
    )
    if dry_run:
        command.dry_run(invocation, device, scheduler)
    else:
        raise typer.Exit(command.run(invocation, jobs, scheduler, device))


def report(
    studies: Annotated[
        list[str] | None, typer.Argument(metavar="[STUDY]...", help=STUDY_HELP)
    ] = None,
    profile: Annotated[
        ProfileName | None, typer.Option(case_sensitive=False, help="Default: the folder's own.")
    ] = None,
    out: options.Out = None,
    data_dir: options.DataDir = DEFAULT_DATA_DIR,
    offline: options.Offline = False,
    runs: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", dir_okay=False, help="Only write the table of runs: .csv or .parquet."
        ),
    ] = None,
) -> None:
    """Rebuild the reports from the stored records alone: no data is read, and nothing trains."""
    from benchmarks.analysis.runs import export, runs_table
    from benchmarks.core.profiles import PROFILES
    from benchmarks.errors import UserError
    from benchmarks.harness.store import read_records
    from benchmarks.report.writer import write_reports
    from benchmarks.studies.index import resolve_names

    if runs and runs.suffix.lower() not in (".csv", ".parquet"):
        raise UserError(f"--runs needs a name that ends in .csv or .parquet; got {runs}.")
    names = resolve_names(studies or ["all"])
    folder = out or Path(PROFILES[profile or ProfileName.cpu].folder)
    records = read_records(folder, profile.value if profile else None)
    if records.profile is None:
        raise UserError(
            f"{folder} holds no records. Run `adaprl reproduce` first, or name a folder with "
            "--out; in a clone, the published one is results."
        )
    if runs:
        table = runs_table(records, records.profile)
        table = table[table["study"].isin(names)] if studies else table
        export(table, runs)
        print(f"Wrote {len(table):,} rows to {runs}.")
        return
    write_reports(folder, records, records.profile, names if studies else None)
    print(f"Wrote {folder / 'reports' / 'README.md'} and the pages that it links to.")


def run(
    dataset: Annotated[
        str, typer.Argument(help="A name from `adaprl data list`, or from a plugin.")
    ],
    method: Annotated[str, typer.Option(help="Such as l2, l2+prl or l2+adaprl.")] = "l2",
    seed: Annotated[int, typer.Option(min=0)] = 0,
    alpha: Annotated[float | None, typer.Option(help="Default: the middle of the grid.")] = None,
    backbone: options.Backbone = None,
    horizon: Annotated[int | None, typer.Option(min=1, help="Default: 96.")] = None,
    profile: options.Profile = ProfileName.cpu,
    data_dir: options.DataDir = DEFAULT_DATA_DIR,
    out: options.Out = None,
    offline: options.Offline = False,
    device: options.Device = "auto",
    overrides: options.Overrides = None,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
    deterministic: options.Deterministic = False,
) -> None:
    """Train one run afresh and print its scores. It is stored only if --out is given."""
    from benchmarks.reproduction import single
    from benchmarks.reproduction.invocation import build_options

    assignments = [*(overrides or []), *([] if alpha is None else [f"alpha={alpha}"])]
    asked = build_options(profile.value, None, assignments, plugins or [], [method], backbone)
    record = single.run_once(
        dataset,
        asked,
        seed,
        horizon,
        data_dir=data_dir,
        offline=offline,
        out=out,
        device=device,
        deterministic=deterministic,
    )
    print(json.dumps(record) if as_json else single.summarise(record))
