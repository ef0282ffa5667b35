"""`adaprl gpu-check`: does the loss, and does each domain, work on this device, and how fast?"""

import platform
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch

from adaprl import pairwise_loss
from adaprl.reference import dense_pairwise_loss
from benchmarks.catalog.index import BUILT_IN
from benchmarks.common import provenance
from benchmarks.common.meter import hardware, random_batch
from benchmarks.common.threads import one_thread
from benchmarks.core import extras
from benchmarks.core.console import say
from benchmarks.core.dataset import TrainedDataset
from benchmarks.errors import UserError
from benchmarks.harness.jobs import Job, execute
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import build_spec
from benchmarks.harness.records import failed
from benchmarks.speed import kernel
from data_prep import generated

TOLERANCE = 1e-5  # of the loss, and of the gradient's largest value
_METHOD = "l2+adaprl"
Check = dict[str, Any]


def check(device: str, dense: bool) -> dict[str, Any]:
    """Every step runs, whatever the ones before it found."""
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, one_thread():
        generated.write_all(data_dir := Path(folder))
        steps: dict[str, Callable[[], Check]] = dict(_loss_checks(device))
        for dataset, backbone in _one_of_each_domain():
            name = f"training: {dataset.name} {backbone or ''}".strip()
            steps[name] = partial(_train, dataset, backbone, data_dir, device)
        steps["timing"] = partial(_time, device, dense)
        checks = {name: _attempt(name, step) for name, step in steps.items()}
    return {
        "passed": all(each["status"] != "failed" for each in checks.values()),
        "device": device,
        "hardware": hardware(device),
        "system": platform.platform(),
        "cuda": torch.version.cuda,
        "versions": provenance.versions(),
        "seconds": round(time.monotonic() - started),
        "checks": checks,
    }


def _attempt(name: str, step: Callable[[], Check]) -> Check:
    try:
        outcome = step()
    except Exception as error:  # whatever it is, the file has to tell us
        outcome = {"status": "failed", "error": f"{type(error).__name__}: {error}"[:500]}
    say(f"{outcome['status']:9}{name}" + (f": {outcome['error']}" if "error" in outcome else ""))
    return outcome


def _loss_checks(device: str) -> Iterator[tuple[str, Callable[[], Check]]]:
    for (kind, threshold), dtype in product(kernel.CASES, ("float32", "bfloat16", "float16")):
        step = partial(
            _against_dense, device, getattr(torch, dtype), kind=kind, threshold=threshold
        )
        yield f"loss: {kind}, θ = {threshold:g}, {dtype}", step


def _against_dense(device: str, dtype: torch.dtype, **options: Any) -> Check:
    """With ties, a mask and groups, through the path that GPUs take."""
    prediction, target, variance = random_batch((600, 3))
    prediction, target = prediction.detach().to(dtype), target.round(decimals=1)
    mask, groups = variance > 0.3, torch.arange(600) % 2
    exact = prediction.double().requires_grad_()
    area = groups[:, None] == groups
    expected = dense_pairwise_loss(exact, target, variance, mask=mask, area=area, **options)
    options |= {"mask": mask.to(device), "groups": groups.to(device), "backend": "torch"}
    moved = prediction.requires_grad_().to(device)
    found = pairwise_loss(moved, target.to(device), variance.to(device), **options)
    # Scaled as in training, or a float16 gradient would underflow.
    torch.autograd.backward([1024 * expected, 1024 * found])
    assert prediction.grad is not None and exact.grad is not None
    loss_error = abs(found.item() / expected.item() - 1)
    gradient_error = float((prediction.grad - exact.grad).abs().max() / exact.grad.abs().max())
    agrees = loss_error < TOLERANCE and gradient_error < max(TOLERANCE, torch.finfo(dtype).eps)
    errors = {"loss_error": loss_error, "gradient_error": gradient_error}
    return {"status": "passed" if agrees else "failed"} | {k: f"{x:.2g}" for k, x in errors.items()}


def _one_of_each_domain() -> Iterator[tuple[TrainedDataset, str | None]]:
    by_class: dict[type, TrainedDataset] = {}
    for dataset in BUILT_IN.appearing_in():
        if dataset.source and dataset.source.generate:
            by_class.setdefault(type(dataset), dataset)
    for dataset in by_class.values():
        backbones = [name for name, x in BUILT_IN.backbones.items() if dataset.takes_backbone(x)]
        yield from ((dataset, name) for name in backbones or [None])  # type: ignore[list-item]


def _train(dataset: TrainedDataset, backbone: str | None, data_dir: Path, device: str) -> Check:
    """A tiny model, with the paper profile's optimiser, precision and fine-tuning."""
    try:
        if dataset.extra:
            extras.require(dataset.extra)
    except UserError as missing:
        return {"status": "skipped", "error": str(missing)}
    real = dataset.protocol("paper").settings.as_values()
    kept = {key: real[key] for key in ("mixed_precision", "optimizer", "frozen") if key in real}
    options = StudyOptions("smoke", overrides=kept)
    variant = {"backbone": backbone} if backbone else {}
    loss = BUILT_IN.method(_METHOD).usual_values(BUILT_IN.protocol(dataset, "smoke", variant))
    spec = build_spec(dataset, _METHOD, 0, variant, loss, options)
    (record,) = execute(Job([spec], "smoke", ""), data_dir, device).records
    if failed(record):
        return {"status": "failed", "error": record["error"]}
    return {"status": "passed"} | {key: record[key] for key in ("precision", "seconds", "test")}


def _time(device: str, dense: bool) -> Check:
    small, cases = kernel.small_batch(device), kernel.ett_batch(device, dense)
    return {"status": "measured", "small": small, "cases": cases}
