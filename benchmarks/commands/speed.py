"""`adaprl speed`."""

import json
from typing import Annotated

import typer

from benchmarks.commands import options


def speed(
    device: options.Device = "cpu",
    dense: Annotated[
        bool, typer.Option(help="Time the dense formula too; it needs about 3 GB.")
    ] = True,
    as_json: options.Json = False,
) -> None:
    """Time the loss, forward and backward, beside the dense formula and one torch.sort."""
    from benchmarks.harness.devices import resolve_device
    from benchmarks.speed import kernel

    result = kernel.measure(resolve_device(device), dense)
    print(json.dumps(result, indent=1) if as_json else kernel.describe(result))
