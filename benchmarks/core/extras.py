"""Optional dependencies, with the command that installs each."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from benchmarks.errors import UserError

_MODULES = {
    "vision": ("timm",),
    "text": ("transformers", "timm"),
    "cluster": ("distributed",),
}


def require(extra: str) -> None:
    for name in _MODULES[extra]:
        if find_spec(name) is None:
            command = f'pip install ".[{extra}]"'
            raise UserError(f"{name} is not installed. In a clone of the project, run: {command}")


def load(extra: str) -> ModuleType:
    """Import and return the extra's main module."""
    require(extra)
    return import_module(_MODULES[extra][0])
