"""Choose the devices to run on, and the number of workers."""

import os
from itertools import cycle, islice

import psutil
import torch

from benchmarks.core.escaping import say
from benchmarks.errors import UserError

# One worker leaves a GPU idle while Python prepares its next small kernel.
MOST_WORKERS_ON_A_GPU = 4
_UNUSABLE = "torch sees a GPU but cannot use it, as when the driver is too old for this torch."


def visible_gpus() -> int:
    """Count the GPUs that work: torch also counts those that a driver is too old to use."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def gpu_workers(memory_gb: float) -> dict[str, int]:
    """Return how many workers each GPU has room for, if a run needs `memory_gb`.

    The keys are UUIDs, which unlike a GPU's number are the same in every process and SLURM job.
    """
    gpus = map(torch.cuda.get_device_properties, range(visible_gpus()))
    # Half of the memory is left for the data and for the other members of a job.
    rooms = {str(gpu.uuid): int(gpu.total_memory / 2e9 // memory_gb) for gpu in gpus}
    return {gpu: min(max(1, room), MOST_WORKERS_ON_A_GPU) for gpu, room in rooms.items()}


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
    """Return a device for each worker; ``memory_gb`` is what the largest run needs."""
    device = resolve_device(device)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    most = max(1, min(cores or 1, int(psutil.virtual_memory().available / 1e9 // memory_gb)))
    if not device.startswith("cuda"):
        return [device] * (jobs or (most if device == "cpu" else 1))
    rooms = {f"cuda:{k}": room for k, room in enumerate(gpu_workers(memory_gb).values())}
    rooms = {gpu: room for gpu, room in rooms.items() if device in ("cuda", gpu)}
    in_turns = [gpu for turn in range(MOST_WORKERS_ON_A_GPU) for gpu in rooms if turn < rooms[gpu]]
    return list(islice(cycle(in_turns), jobs or min(len(in_turns), most)))
