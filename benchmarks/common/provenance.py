"""Which code and which processor made a record."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

import torch
from llvmlite.binding import get_host_cpu_name

_PACKAGES = ("adaprl", "benchmarks", "data_prep")


@cache
def code_digest() -> str:
    """A hash of the source files, the same in a clone and in an installed wheel."""
    root, digest = Path(__file__).parents[2], hashlib.sha256()
    for package in _PACKAGES:
        for path in sorted((root / package).rglob("*.py")):
            digest.update(path.relative_to(root).as_posix().encode())
            digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:12]


def versions() -> dict[str, str]:
    return {"adaprl": version("adaprl"), "code": code_digest(), "torch": version("torch")}


def processor(device: str) -> str:
    """LLVM tells a CPU's generation even on a virtual machine, whose model name hides it."""
    on_gpu = torch.device(device).type == "cuda"
    return torch.cuda.get_device_name(device) if on_gpu else get_host_cpu_name()
