"""A researcher's own losses, from a Python file.

The file defines ``LOSSES = {name: (function, grid)}``. ``function(step, **setting)`` returns a
scalar, and ``grid`` maps each of its arguments to the values to tune over.
"""

import hashlib
import json
import re
import sys
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor

from adaprl.training import Step
from benchmarks.errors import UserError
from benchmarks.harness.domain import Settings
from benchmarks.harness.terms import ADDED_TERMS, LEADING_TERMS, Grid, Term

_NEEDS = ("variance", "features")


@dataclass(frozen=True)
class PluginLoss:
    """All that a report needs to know of one loss, without its file."""

    name: str
    file: str
    sha256: str
    grid: Mapping[str, list[Any]]
    needs: list[str] = field(default_factory=list)

    def term(self, function: Callable[..., Tensor] | None = None) -> Term:
        # The hash rides along as a setting, so an edit gives new run ids.
        grid: Grid = {f"{self.name}.{key}": values for key, values in self.grid.items()}
        grid[f"{self.name}.sha256"] = (self.sha256,)
        return Term(
            self.name,
            partial(self._loss, function),
            lambda _: grid,
            auxiliary="variance" in self.needs,
            features="features" in self.needs,
        )

    def _loss(
        self, function: Callable[..., Tensor] | None, step: Step, settings: Settings
    ) -> Tensor:
        assert function is not None
        value = function(step, **{key: settings[f"{self.name}.{key}"] for key in self.grid})
        if not isinstance(value, Tensor) or value.dim() != 0:
            raise UserError(f"{self.name} in {self.file} must return a scalar tensor.")
        return value


@dataclass(frozen=True)
class Plugin:
    """The source travels with each job, so that workers need no copy and edits cannot intrude."""

    file: str
    source: str

    @classmethod
    def read(cls, path: Path) -> "Plugin":
        try:
            return cls(path.name, path.read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeDecodeError) as error:
            raise UserError(f"Cannot read the plugin {path}: {error}") from None

    def losses(self) -> list[tuple[PluginLoss, Callable[..., Tensor]]]:
        sha256 = hashlib.sha256(self.source.encode()).hexdigest()
        module = sys.modules[f"plugin_{sha256}"] = types.ModuleType(f"plugin_{sha256}")
        try:
            exec(compile(self.source, self.file, "exec"), module.__dict__)
        except Exception as error:
            raise UserError(f"{self.file} failed: {type(error).__name__}: {error}") from None
        table = getattr(module, "LOSSES", None)
        if not isinstance(table, dict) or not table:
            raise self._malformed("it has no LOSSES")
        return [self._checked(name, entry, sha256) for name, entry in table.items()]

    def _checked(self, name: Any, entry: Any, sha256: str) -> tuple[PluginLoss, Callable]:
        if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
            raise self._malformed(f"the name {name!r} is not lower-case letters and digits")
        if name in LEADING_TERMS or name in ADDED_TERMS:
            raise self._malformed(f"the name {name} is taken")
        try:
            function, grid, *rest = entry
            values = {key: sorted(set(tried)) for key, tried in grid.items()}
            values = json.loads(json.dumps(values, allow_nan=False))
            needs = sorted(*rest) if rest else []
        except (TypeError, ValueError, AttributeError):
            raise self._malformed(f"{name} is not a function with a grid of plain values") from None
        if not callable(function) or not all(values.values()) or set(needs) - set(_NEEDS):
            raise self._malformed(f"{name} has no function, an empty grid or an unknown need")
        return PluginLoss(name, self.file, sha256, values, needs), function

    def _malformed(self, cause: str) -> UserError:
        return UserError(
            f"Cannot use {self.file}: {cause}. A plugin defines, for example, "
            'LOSSES = {"mine": (function, {"weight": [0.1, 1.0]})}; a third entry, '
            '["variance"] or ["features"], says what else the loss reads.'
        )
