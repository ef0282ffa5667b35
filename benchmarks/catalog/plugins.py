"""Add a plugin's entries to the catalog. Their code runs only when something trains."""

import inspect
import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cache, partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from adaprl.objective import Step
from adaprl.samples import Samples
from benchmarks.catalog import plugin_files
from benchmarks.catalog.index import BUILT_IN, Catalog
from benchmarks.catalog.plugin_code import blame, run_source
from benchmarks.catalog.plugin_files import PluginPart
from benchmarks.core.dataset import Backbone, Dataset, Files
from benchmarks.core.method import Term
from benchmarks.core.protocol import LEARNING_RATES, Grid, Values
from benchmarks.errors import UserError
from benchmarks.tabular.runner import own_table
from benchmarks.timeseries.datasets import own_series

Code = Callable[[], Any]  # gives the function or module of one entry
_MOST_TARGETS = 100_000_000


def catalog_with(parts: Sequence[PluginPart]) -> Catalog:
    modules: dict[str, ModuleType] = {}

    def code(part: PluginPart) -> Any:
        if part.sha256 not in modules:
            modules[part.sha256] = run_source(part.file, part.source, part.imported)
        entry = getattr(modules[part.sha256], part.kind)[part.name]
        return entry if callable(entry) else entry[0]

    def values(make: Callable[[PluginPart, Code], Any], *kinds: str) -> dict[str, Any]:
        return {p.name: make(p, cache(partial(code, p))) for p in parts if p.kind in kinds}

    terms = values(_term, plugin_files.LOSSES)
    return Catalog(
        {**BUILT_IN.datasets, **values(_dataset, plugin_files.TABLES, plugin_files.SERIES)},
        {**BUILT_IN.backbones, **values(_backbone, plugin_files.BACKBONES)},
        {**BUILT_IN.leading, **terms},
        {**BUILT_IN.added, **terms},
    )


def _term(part: PluginPart, code: Code) -> Term:
    # The hash is a setting with one value, so that an edit gives new run ids.
    grid: Grid = {f"{part.name}.{key}": values for key, values in part.grid.items()}
    grid[f"{part.name}.sha256"] = (part.sha256,)

    def own(settings: Values) -> dict[str, Any]:
        return {key: settings[f"{part.name}.{key}"] for key in part.grid}

    def build(settings: Values, labels: Tensor, training: Samples) -> nn.Module:
        with blame(part.file, part.name):
            if isinstance(code(), nn.Module):
                return deepcopy(code())
            offered = {"labels": lambda: labels, "targets": lambda: _targets(training)}
            wanted = offered.keys() & inspect.signature(code().__init__).parameters
            return code()(**{name: offered[name]() for name in wanted} | own(settings))

    def loss(step: Step, settings: Values) -> Tensor:
        with blame(part.file, part.name):
            # A class was given its settings when it was built.
            setting = {} if isinstance(code(), type) else own(settings)
            value = step.modules.get(part.name, code())(step, **setting)
        if not isinstance(value, Tensor) or value.dim() != 0:
            raise UserError(f"{part.name} in {part.file} must return a scalar tensor.")
        return value

    return Term(
        part.title or part.name,
        loss,
        lambda _: grid,
        only=part.only,
        auxiliary="variance" in part.needs,
        features="features" in part.needs,
        last_weight="last_weight" in part.needs,
        module=build if "module" in part.needs else None,
        head="head" in part.needs,
        file=part.file,
    )


def _targets(training: Samples) -> Tensor:
    """Return the training targets in their own shape, thinned evenly if they are too many."""
    per_sample = training.batch(torch.tensor([0])).target.numel()
    rows = torch.arange(0, len(training), math.ceil(len(training) * per_sample / _MOST_TARGETS))
    return torch.cat([training.batch(some).target for some in rows.split(256)])


def _dataset(part: PluginPart, code: Code) -> Dataset:
    is_table = part.kind == plugin_files.TABLES

    def load(_: Files) -> Any:
        with blame(part.file, part.name):
            return (plugin_files.table_rows if is_table else plugin_files.series_frame)(code()())

    make: Callable[..., Dataset] = own_table if is_table else own_series
    return make(part.name, load, **part.shape, plugin=part.sha256)


def _backbone(part: PluginPart, code: Code) -> Backbone:
    def for_series(outputs: int, settings: Any) -> nn.Module:
        return _Layers(part, code, settings.lookback, outputs)

    return Backbone(
        part.name,
        part.name,
        for_series if "series" in part.needs else None,
        partial(_Layers, part, code) if "tables" in part.needs else None,
        {"backbone_sha256": part.sha256},
        part.file,
        learning_rates=LEARNING_RATES,
    )


class _Layers(nn.Module):
    def __init__(self, part: PluginPart, code: Code, inputs: int, outputs: int) -> None:
        super().__init__()
        self.origin = part.file, part.name
        with blame(*self.origin):
            self.layers = code()(inputs, outputs)

    def forward(self, values: Tensor, calendar: Tensor | None = None) -> Tensor:
        with blame(*self.origin):
            return self.layers(values)
