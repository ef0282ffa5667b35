"""`adaprl speed` and `adaprl gpu-check`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.commands import options

Dense = Annotated[bool, typer.Option(help="Time the dense formula too; it needs about 3 GB.")]


def speed(
    device: options.Device = "cpu",
    dense: Dense = True,
    as_json: options.Json = False,
) -> None:
    """Time the loss, forward and backward, beside the dense formula and one torch.sort."""
    from benchmarks.harness.devices import resolve_device
    from benchmarks.speed import kernel

    result = kernel.measure(resolve_device(device), dense)
    print(json.dumps(result, indent=1) if as_json else kernel.describe(result))


def gpu_check(
    device: options.Device = "cuda",
    dense: Dense = True,
    output: Annotated[
        Path, typer.Option(metavar="FILE", dir_okay=False, help="Where the findings go, as JSON.")
    ] = Path("out/gpu-check.json"),
) -> None:
    """Check the loss and each domain on a GPU, with generated data, and time the loss."""
    from adaprl.files import atomic_write
    from benchmarks.errors import UserError
    from benchmarks.harness.devices import resolve_device
    from benchmarks.own_data.outputs import check_destinations
    from benchmarks.speed import device_check

    check_destinations([output], [])
    try:
        device = resolve_device(device)
    except UserError as error:
        raise UserError(
            f"There is no such GPU to check. {error} With make, DEVICE=cpu runs the same steps."
        ) from error
    result = device_check.check(device, dense)
    atomic_write(output, json.dumps(result, indent=1).encode())
    print(f"{'Passed' if result['passed'] else 'FAILED'} on {result['hardware']}. Wrote {output}.")
    raise typer.Exit(0 if result["passed"] else 1)
