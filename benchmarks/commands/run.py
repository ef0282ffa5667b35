"""`adaprl run`."""

import json
from typing import Annotated

import typer

from benchmarks.commands import options
from benchmarks.commands.options import DEFAULT_DATA_DIR, ProfileName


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
