"""Read and check a plugin: a Python file that defines LOSSES, TABLES, SERIES or BACKBONES."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from adaprl.objective import owns_head
from adaprl.rows import Rows
from benchmarks.catalog.index import BUILT_IN
from benchmarks.catalog.plugin_code import blame, digest, imported_files, run_source
from benchmarks.core.dataset import SUITES
from benchmarks.errors import UserError

LOSSES, TABLES, SERIES, BACKBONES = "LOSSES", "TABLES", "SERIES", "BACKBONES"
_FEWEST_ROWS = 30
_NEEDS = ["variance", "features", "last_weight"]
_DATA_NAMES = (*BUILT_IN.datasets, "requests")
_TAKEN = {
    LOSSES: (*BUILT_IN.leading, *BUILT_IN.added),
    TABLES: _DATA_NAMES,
    SERIES: _DATA_NAMES,
    BACKBONES: tuple(BUILT_IN.backbones),
}
_EXAMPLES = {
    LOSSES: '(function, {"weight": [0.1, 1.0]}), with an optional third entry such as '
    f'{{"title": "My loss", "only": "series", "needs": {json.dumps(_NEEDS)}}}',
    TABLES: "a function that returns (X, y)",
    SERIES: 'a function that returns a data frame, or (function, {"lookback": 36, "horizon": 12})',
    BACKBONES: "a function from the numbers of inputs and outputs to a torch module",
}


@dataclass(frozen=True)
class PluginPart:
    """One entry of a plugin. It holds enough to rebuild reports without the file."""

    name: str
    file: str
    sha256: str
    grid: Mapping[str, list[Any]] = field(default_factory=dict)
    needs: list[str] = field(default_factory=list)
    kind: str = LOSSES
    shape: Mapping[str, int] = field(default_factory=dict)  # of a data set
    title: str | None = None  # of a loss
    only: str | None = None  # "tables" or "series", if a loss does not suit both
    # The text of the file and of those that it imports. They are sent with each job, so that
    # workers need no copy, and an edit cannot change a running study.
    source: str = field(default="", compare=False, repr=False)
    imported: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)


def read_plugins(paths: Sequence[Path]) -> list[PluginPart]:
    parts = [part for path in paths for part in _read(path)]
    seen: dict[tuple, PluginPart] = {}
    for part in parts:
        other = seen.setdefault((_TAKEN[part.kind], part.name), part)
        if other is not part:
            raise UserError(f"{other.file} and {part.file} both define {part.name}.")
    return parts


def table_rows(loaded: Any) -> Rows:
    from adaprl.columns import ColumnEncoder  # it loads scikit-learn, which is slow

    if not isinstance(loaded, tuple | list) or len(loaded) != 2:
        raise TypeError(f"it must return (X, y), and gave a {type(loaded).__name__}")
    rows = Rows.checked(pd.DataFrame(loaded[0]), loaded[1], None)
    if rows.y.ndim != 1 or len(rows.y) < _FEWEST_ROWS or np.ptp(rows.y) == 0 or rows.X.empty:
        raise ValueError(f"it needs features, {_FEWEST_ROWS} rows, and one target that varies")
    ColumnEncoder().fit_frame(rows.X)
    return rows


def series_frame(loaded: Any) -> pd.DataFrame:
    frame = pd.DataFrame(loaded)
    if isinstance(frame.index, pd.PeriodIndex):
        frame = frame.to_timestamp()
    if not isinstance(frame.index, pd.DatetimeIndex) or not frame.index.is_unique:
        raise TypeError("it must return a data frame indexed by distinct times")
    if frame.empty or not np.isfinite(frame.to_numpy(np.float64)).all():
        raise ValueError("its data frame must hold numbers, with none missing")
    return frame.sort_index()


def _read(path: Path) -> list[PluginPart]:
    try:
        source = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"Cannot read the plugin {path}: {error}") from None
    with blame(path.name):
        imported = imported_files(path, source)
    module, sha256 = run_source(path.name, source, imported), digest(source, imported)
    parts = []
    for kind, check in _CHECKS.items():
        entries = getattr(module, kind, {})
        if not isinstance(entries, dict):
            raise UserError(f"Cannot use {path.name}: {kind} is not a dict of names.")
        for name, entry in entries.items():
            part = PluginPart(name, path.name, sha256, kind=kind, source=source, imported=imported)
            if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
                raise _malformed(part, f"the name {name!r} is not lower-case letters and digits")
            if name in _TAKEN[kind]:
                raise _malformed(part, f"the name {name} is taken")
            with blame(part.file, name):
                parts.append(check(part, entry))
    if not parts:
        raise UserError(f"Cannot use {path.name}: it has no LOSSES, TABLES, SERIES or BACKBONES.")
    return parts


def _loss(part: PluginPart, entry: Any) -> PluginPart:
    try:
        loss, grid, *rest = entry
        values = {key: sorted(set(tried)) for key, tried in grid.items()}
        values = json.loads(json.dumps(values, allow_nan=False))
        (more,) = rest or [{}]
        more = dict(more) if isinstance(more, Mapping) else {"needs": more}
        needs = sorted(more.pop("needs", []))
    except (TypeError, ValueError, AttributeError):
        cause = f"{part.name} is not a function with a grid of plain values"
        raise _malformed(part, cause) from None
    if not callable(loss) or not all(values.values()) or set(needs) - set(_NEEDS):
        raise _malformed(part, f"{part.name} has no function, an empty grid or an unknown need")
    title, only = more.pop("title", part.name), more.pop("only", None)
    if (
        more
        or not (isinstance(title, str) and title.strip())
        or only not in (None, *SUITES.values())
    ):
        raise _malformed(
            part, f'{part.name} takes a text as "title", and "tables" or "series" as "only"'
        )
    if isinstance(loss, nn.Module) or (isinstance(loss, type) and issubclass(loss, nn.Module)):
        needs += ["module", *(["head"] if owns_head(loss) else [])]
    return replace(part, grid=values, needs=needs, title=title, only=only)


def _table(part: PluginPart, load: Any) -> PluginPart:
    if not callable(load):
        raise _malformed(part, f"{part.name} is not a function")
    return replace(part, shape={"rows": len(table_rows(load()).y)})


def _series(part: PluginPart, entry: Any) -> PluginPart:
    load, shape = entry if isinstance(entry, tuple) else (entry, {})
    known = all(k in ("lookback", "horizon") and type(x) is int and x > 0 for k, x in shape.items())
    if not (callable(load) and known):
        raise _malformed(part, f"{part.name} is not a function, or has an unknown setting")
    series_frame(load())
    return replace(part, shape=shape)


def _backbone(part: PluginPart, make: Any) -> PluginPart:
    """Find out whether a backbone takes tables (B, inputs), series (B, N, inputs), or both."""
    domains, causes = [], []
    for domain, shape in (("tables", (4,)), ("series", (4, 3))):
        try:
            with blame(part.file, part.name), torch.random.fork_rng(devices=[]):
                found = tuple(make(96, 64)(torch.randn(*shape, 96)).shape)
                if found != (*shape, 64):
                    raise ValueError(f"it maps {(*shape, 96)} to {found}, not to {(*shape, 64)}")
            domains.append(domain)
        except UserError as error:
            causes.append(str(error))
    if not domains:
        raise UserError(f"{causes[0]}. A backbone is {_EXAMPLES[BACKBONES]}.")
    return replace(part, needs=domains)


def _malformed(part: PluginPart, cause: str) -> UserError:
    return UserError(
        f"Cannot use {part.file}: {cause}. An entry of {part.kind} is {_EXAMPLES[part.kind]}."
    )


_CHECKS: dict[str, Callable[[PluginPart, Any], PluginPart]] = {
    LOSSES: _loss,
    TABLES: _table,
    SERIES: _series,
    BACKBONES: _backbone,
}
