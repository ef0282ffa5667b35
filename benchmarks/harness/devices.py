"""Which devices to run on, and how many runs at once."""

import os

import psutil
import torch

from benchmarks.core.console import say
from benchmarks.errors import UserError

_UNUSABLE = "torch sees a GPU but cannot use it, as when the driver is too old for this torch."


def visible_gpus() -> int:
    """torch counts GPUs that a driver is too old to use, so it is asked whether they work."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def gpu_ids() -> list[str]:
    """Unlike a GPU's number, its UUID is the same in every process and every SLURM job."""
    return [str(torch.cuda.get_device_properties(index).uuid) for index in range(visible_gpus())]


def available() -> list[str]:
    gpus = [f"cuda:{index}" for index in range(visible_gpus())]
    apple = ["mps"] if torch.backends.mps.is_available() else []
    return ["cpu", *(["cuda", *gpus] if gpus else []), *apple]


def resolve_device(name: str) -> str:
    name = name.lower()
    unusable = not visible_gpus() and torch.cuda.device_count() > 0
    if unusable and name.startswith("cuda"):
        raise UserError(f"--device {name}: {_UNUSABLE} Update the driver, or use --device cpu.")
    if name == "auto":
        if unusable:
            say(f"Running on the CPU: {_UNUSABLE}")
        return "cuda" if visible_gpus() else "cpu"
    if name not in available():
        raise UserError(f"--device {name} is not available here. Choose {', '.join(available())}.")
    return name


def slots(device: str, jobs: int | None, memory_gb: float) -> list[str]:
    """One device per run that may go at once; ``memory_gb`` is what the largest run needs."""
    device = resolve_device(device)
    fit = max(1, int(psutil.virtual_memory().available / 1e9 // memory_gb))
    if device == "cuda":
        gpus = visible_gpus()
        return [f"cuda:{slot % gpus}" for slot in range(jobs or min(gpus, fit))]
    if device != "cpu":
        return [device] * (jobs or 1)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ["cpu"] * (jobs or min(cores or 1, fit))
