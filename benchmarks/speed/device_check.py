"""`adaprl gpu-check`: checks the loss and each domain on a device, and times them."""

import platform
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from adaprl import AdaPRLLoss, kernels, pairwise_loss
from adaprl.reference import dense_pairwise_loss
from benchmarks.catalog.index import BUILT_IN
from benchmarks.common import provenance
from benchmarks.common.meter import hardware, random_batch
from benchmarks.common.runtime import one_thread
from benchmarks.core.dataset import TrainedDataset
from benchmarks.core.escaping import say
from benchmarks.errors import UserError, require_extra
from benchmarks.harness.jobs import Job, execute
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import build_spec
from benchmarks.harness.records import failed
from benchmarks.speed import kernel, together
from data_prep import generated

TOLERANCE = 1e-5  # of the loss, and of the gradient's largest value
_DTYPES = ("float32", "bfloat16", "float16", "float64")
_METHOD = "l2+adaprl"
Check = dict[str, Any]


def check(device: str, dense: bool) -> dict[str, Any]:
    """Run every check, even after one fails, and return the findings."""
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, one_thread():
        generated.write_all(data_dir := Path(folder))
        steps: dict[str, Callable[[], Check]] = dict(_loss_checks(device))
        for dataset, backbone in _one_of_each_domain():
            name = f"training: {dataset.name} {backbone or ''}".strip()
            steps[name] = partial(_train, dataset, backbone, data_dir, device)
        steps |= _timings(device, dense)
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
    except Exception as error:  # any error is a finding, and goes into the file
        outcome = {"status": "failed", "error": f"{type(error).__name__}: {error}"[:500]}
    say(f"{outcome['status']:9}{name}" + (f": {outcome['error']}" if "error" in outcome else ""))
    return outcome


def _loss_checks(device: str) -> Iterator[tuple[str, Callable[[], Check]]]:
    for backend, (kind, threshold), dtype in product(("torch", "triton"), kernel.CASES, _DTYPES):
        options = {"kind": kind, "threshold": threshold}
        step = partial(_against_dense, device, backend, getattr(torch, dtype), **options)
        yield f"loss: {backend}, {kind}, θ = {threshold:g}, {dtype}", step
    yield "loss: auto, with L2", partial(_default_against_dense, device)


def _against_dense(device: str, backend: str, dtype: torch.dtype, **options: Any) -> Check:
    """Compare one backend with the dense formula, with ties, a mask and groups."""
    if backend == "triton" and (reason := kernels.why_no_triton(torch.device(device))):
        return {"status": "skipped", "error": f"it {reason}"}
    prediction, target, variance = random_batch((600, 3))
    target, mask, groups = target.round(decimals=1), variance > 0.3, torch.arange(600) % 2
    area = groups[:, None] == groups
    return _compare(
        partial(
            pairwise_loss,
            mask=mask.to(device),
            groups=groups.to(device),
            backend=backend,
            **options,
        ),
        partial(dense_pairwise_loss, mask=mask, area=area, **options),
        (prediction.to(dtype), target, variance),
        device,
    )


def _default_against_dense(device: str) -> Check:
    """Compare `AdaPRLLoss()` with the dense formula. A fallback to sorting is a failure here."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "AdaPRL's Triton kernel")
        return _compare(AdaPRLLoss(), kernel.dense_loss, random_batch((600, 3)), device)


def _compare(loss: Callable, dense: Callable, batch: tuple[Tensor, ...], device: str) -> Check:
    """Run `loss` on the device and `dense` on the CPU in float64, and compare them."""
    prediction, *others = batch
    ours = prediction.detach().to(device).requires_grad_()
    exact = prediction.detach().double().requires_grad_()
    found, expected = loss(ours, *(x.to(device) for x in others)), dense(exact, *others)
    # Scaled as in training, or a float16 gradient would underflow.
    gradient, exact_gradient = torch.autograd.grad([1024 * found, 1024 * expected], [ours, exact])
    loss_error = abs(found.item() / expected.item() - 1)
    difference = (gradient.cpu() - exact_gradient).abs().max()
    gradient_error = float(difference / exact_gradient.abs().max())
    agrees = loss_error < TOLERANCE and gradient_error < max(TOLERANCE, torch.finfo(ours.dtype).eps)
    errors = {"loss_error": f"{loss_error:.2g}", "gradient_error": f"{gradient_error:.2g}"}
    return {"status": "passed" if agrees else "failed", **errors}


def _one_of_each_domain() -> Iterator[tuple[TrainedDataset, str | None]]:
    by_class: dict[type, TrainedDataset] = {}
    for dataset in BUILT_IN.appearing_in():
        if dataset.source and dataset.source.generate:
            by_class.setdefault(type(dataset), dataset)
    for dataset in by_class.values():
        backbones = [name for name, x in BUILT_IN.backbones.items() if dataset.takes_backbone(x)]
        yield from ((dataset, name) for name in backbones or [None])  # type: ignore[list-item]


def _train(dataset: TrainedDataset, backbone: str | None, data_dir: Path, device: str) -> Check:
    """Train a tiny model, with the paper profile's optimiser, precision and fine-tuning."""
    try:
        if dataset.extra:
            require_extra(dataset.extra)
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


def _timings(device: str, dense: bool) -> dict[str, Callable[[], Check]]:
    def measured(key: str, measure: Callable, *arguments: object) -> Callable[[], Check]:
        return lambda: {"status": "measured", key: measure(device, *arguments)}

    return {
        "timing: each backend": measured("microseconds", kernel.backends, dense),
        "timing: each type of loss": measured("cases", kernel.ett_batch, dense),
        "timing: stacked runs": measured("runs", together.stacked_against_single),
    }
