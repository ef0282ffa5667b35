"""Identify the data, the code and the processor behind a record."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from llvmlite.binding import get_host_cpu_name

_PACKAGES = ("adaprl", "benchmarks", "data_prep")


@cache
def code_digest() -> str:
    """Hash the source files. The result is the same in a clone and in an installed wheel."""
    root, digest = Path(__file__).parents[2], hashlib.sha256()
    for package in _PACKAGES:
        for path in sorted((root / package).rglob("*.py")):
            digest.update(path.relative_to(root).as_posix().encode())
            digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:12]


@cache
def versions() -> dict[str, str]:
    return {"adaprl": version("adaprl"), "code": code_digest(), "torch": version("torch")}


def processor(device: str) -> str:
    """Name the GPU, or the CPU's generation, which LLVM knows even on a virtual machine."""
    on_gpu = torch.device(device).type == "cuda"
    return torch.cuda.get_device_name(device) if on_gpu else get_host_cpu_name()


def fingerprint(*parts: pd.DataFrame | np.ndarray | str) -> str:
    """Hash parsed values, so that two copies of a data set match however they were saved."""
    digest = hashlib.sha256()
    for part in parts:
        columns = [part[name] for name in part] if isinstance(part, pd.DataFrame) else [part]
        for column in columns:
            if isinstance(column, str):
                digest.update(column.encode())
            elif isinstance(column, np.ndarray):
                digest.update(np.ascontiguousarray(column).data)
            elif pd.api.types.is_numeric_dtype(column):
                digest.update(np.ascontiguousarray(column, dtype=np.float32).data)
            else:
                digest.update("\0".join(map(str, column.tolist())).encode())
    return digest.hexdigest()[:16]
