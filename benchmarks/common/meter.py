"""Measure time and memory: of one call, and of a method's epoch against L2's."""

import ctypes
import gc
import platform
import re
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch import Tensor

from adaprl.pointwise import pointwise_loss
from adaprl.training import Objective, train
from benchmarks.common.runtime import accelerated
from benchmarks.core.dataset import Context, TrainedDataset
from benchmarks.core.spec import RunSpec

_L2 = Objective(lambda x: {"l2": pointwise_loss(x.prediction, x.target, weight=x.weight)})
_STATUS, _CPU_INFO = Path("/proc/self/status"), Path("/proc/cpuinfo")
_FINE_THREAD_CLOCK = platform.system() != "Windows"  # there it ticks every 16 ms


def best_seconds(call: Callable[[], object], device: str = "cpu", budget: float = 1.0) -> float:
    """Return the shortest of two or more timings after a warm-up, since noise only adds time."""
    synchronise = torch.get_device_module(torch.device(device)).synchronize
    if device.startswith("cuda"):  # or it would wait for the current device, which may be another
        synchronise = partial(synchronise, device)
    call()
    timings: list[float] = []
    while len(timings) < 2 or sum(timings) < budget:
        synchronise()
        # On a CPU the thread's own clock leaves out other processes, and includes page faults.
        clock = time.thread_time if device == "cpu" and _FINE_THREAD_CLOCK else time.perf_counter
        started = clock()
        call()
        synchronise()
        timings.append(clock() - started)
    # A virtual machine's thread clock can stand still for a call, so skip the fastest 1%.
    return sorted(timings)[len(timings) // 100]


def extra_megabytes(call: Callable[[], object], device: str = "cpu") -> float | None:
    """Return the call's peak memory above what was in use, or None if the system cannot say."""
    gc.collect()
    if device.startswith("cuda"):
        torch.cuda.reset_peak_memory_stats(device)
        before: float = torch.cuda.memory_allocated(device)
        call()
        return (torch.cuda.max_memory_allocated(device) - before) / 1e6
    if device != "cpu" or platform.libc_ver()[0] != "glibc":
        return None
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _resident_megabytes("VmRSS")
    call()
    return max(0.0, _resident_megabytes("VmHWM") - before)


def _resident_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+) kB", _STATUS.read_text())[0]) * 1024 / 1e6


def hardware(device: str = "cpu") -> str:
    """Return the name of the GPU or processor."""
    if device.startswith("cuda"):
        return torch.cuda.get_device_name(device)
    names = re.findall(r"model name\s*: (.*)", _CPU_INFO.read_text()) if _CPU_INFO.exists() else []
    return f"{names[0] if names else platform.machine()}, one thread" if device == "cpu" else device


def random_batch(shape: tuple[int, ...], device: str = "cpu") -> tuple[Tensor, Tensor, Tensor]:
    """Return a prediction that requires grad, a target and a variance, the same every time."""
    generator = torch.Generator().manual_seed(0)
    target, error, spread = torch.randn(3, *shape, generator=generator).to(device)
    return (target + error / 2).requires_grad_(), target, spread.exp()


def step(loss: Callable[..., Tensor], batch: tuple[Tensor, ...], **options: Any) -> Callable:
    """Return a call that runs the loss forward and backward."""
    return lambda: torch.autograd.grad(loss(*batch, **options), batch[0])


def run_relative_time(dataset: TrainedDataset, spec: RunSpec, context: Context) -> dict[str, Any]:
    """Time a method's epoch as a multiple of L2's, alternating the two in one process."""
    assert context.method is not None
    settings, device = dataset.full.settings.read(spec.settings), context.device
    problem = dataset.problem(settings, spec.seed, context)
    given = problem.training, problem.validation, replace(settings.schedule(device), epochs=1)
    ours = context.method.objective(spec.settings)

    def seconds(objective: Objective) -> float:
        build = accelerated(problem.build, device)
        (epoch,) = train(build, objective, *given, seed=spec.seed, device=device).history
        return epoch["processor_seconds" if device == "cpu" else "seconds"]

    # The first turn loads the compiled kernels.
    networks, turns = context.method.networks, spec.settings["turns"]
    _, *ratios = (sum(map(seconds, [ours] * networks)) / seconds(_L2) for _ in range(1 + turns))
    return {"relative_time": round(median(ratios), 3)}
