"""`adaprl speed` and `adaprl gpu-check`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.commands import options
from benchmarks.errors import UserError

Dense = Annotated[bool, typer.Option(help="Time the dense formula too; it needs about 3 GB.")]


class Part(StrEnum):
    LOSS = "loss"
    TRAINING = "training"


def speed(
    part: Annotated[Part | None, typer.Argument(help="Time only this part.")] = None,
    device: options.Device = "cpu",
    dense: Dense = True,
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="Also time whole commands against this other checkout."
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Time the loss beside the dense formula, and runs trained together beside single runs."""
    if against and part == Part.LOSS:
        raise UserError("--against times training, so it cannot be used with `speed loss`.")
    from benchmarks.harness.devices import resolve_device
    from benchmarks.speed import kernel, together

    device = resolve_device(device)
    # Training goes first, so that a wrong --against is refused at once.
    training = None if part == Part.LOSS else together.measure(device, against)
    loss = None if part == Part.TRAINING else kernel.measure(device, dense)
    if as_json:
        result = {**loss, "training": training} if loss and training else loss or training
        print(json.dumps(result, indent=1))
        return
    texts = [kernel.describe(loss)] if loss else []
    if training:
        texts.append(together.describe(training))
    print("\n\n".join(texts))


def gpu_check(
    device: options.Device = "cuda",
    dense: Dense = True,
    output: Annotated[
        Path, typer.Option(metavar="FILE", dir_okay=False, help="Where the findings go, as JSON.")
    ] = Path("out/gpu-check.json"),
) -> None:
    """Check the loss and each domain on a GPU, with generated data, and time them."""
    from adaprl.files import atomic_write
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
