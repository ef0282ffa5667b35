"""Errors in what the user asked for: an unknown name, or an extra that is not installed."""

import difflib
from collections.abc import Collection
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

_MODULES = {"vision": ("timm",), "text": ("transformers", "timm"), "cluster": ("distributed",)}


class UserError(Exception):
    """A request that cannot be met. The message names the cause and the fix."""


def unknown(what: str, name: str, known: Collection[str]) -> UserError:
    nearest = difflib.get_close_matches(name.lower(), known, n=1)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    return UserError(f"There is no {what} {name!r}.{hint} Choose from: {', '.join(known)}.")


def require_extra(extra: str) -> None:
    for name in _MODULES[extra]:
        if find_spec(name) is None:
            command = f'pip install ".[{extra}]"'
            raise UserError(f"{name} is not installed. In a clone of the project, run: {command}")


def load_extra(extra: str) -> ModuleType:
    """Import and return the extra's main module."""
    require_extra(extra)
    return import_module(_MODULES[extra][0])
