"""Which devices to run on, and how many runs at once."""

import os

import psutil
import torch

from benchmarks.errors import UserError


def visible_gpus() -> int:
    return torch.cuda.device_count()


def available() -> list[str]:
    gpus = [f"cuda:{index}" for index in range(visible_gpus())]
    apple = ["mps"] if torch.backends.mps.is_available() else []
    return ["cpu", *(["cuda", *gpus] if gpus else []), *apple]


def resolve_device(name: str) -> str:
    name = name.lower()
    if name == "auto":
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
