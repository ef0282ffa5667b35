"""Tables as data sets: the estimator's network trains on a random 60/20/20 split.

The catalog imports this at every start, so scikit-learn is loaded only where something trains.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from adaprl.rows import Rows, auto_batch_size
from adaprl.samples import TensorSamples
from benchmarks.common.baselines import fit_boosting
from benchmarks.common.cache import keep_latest
from benchmarks.common.categorical import EmbeddingSettings, smoke_overrides
from benchmarks.common.provenance import fingerprint
from benchmarks.common.splits import number_copies, random_split, shuffled, split_by_group
from benchmarks.core.dataset import Backbone, Context, Description, Files, Problem, TrainedDataset
from benchmarks.core.protocol import Grid, S, TrainingProtocol, Values, leaderboard_protocol

if TYPE_CHECKING:
    from adaprl.estimator import AdaPRLRegressor

HELD_OUT = 0.2
MOST_ROWS = 10_000  # in the leaderboard
_LEAVES = (4, 8, 16, 32, 64)  # boosting's trials
_MOST_ROUNDS, _PATIENCE, _MOST_CATEGORIES = 400, 50, 255


@dataclass(frozen=True, kw_only=True)
class TableSettings(EmbeddingSettings):
    backbone: str | None = None  # if not the MLP
    backbone_sha256: str | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class TableDataset(TrainedDataset[TableSettings]):
    """A table of numbers, text and dates, with one target."""

    load: Callable[[Files], Rows]
    load_groups: Callable[[Files], np.ndarray | None] = lambda _: None  # such as each row's firm

    @classmethod
    def takes_backbone(cls, backbone: Backbone) -> bool:
        return backbone.for_tables is not None

    def vary(self, variant: Values, backbone: Backbone | None) -> TrainingProtocol:
        if backbone is None:
            return self.full
        settings = replace(self.full.settings, **backbone.settings, backbone=backbone.name)
        return replace(self.full, settings=settings)

    def leaderboard(self, variant: Values, backbone: Backbone | None) -> TrainingProtocol:
        return table_leaderboard(self.vary(variant, backbone).settings)

    def count(self, settings: TableSettings, files: Files) -> Description:
        rows, groups = self._loaded(files)
        return Description(table_fingerprint(rows, groups), len(rows.y), *[rows.X.shape[1]] * 2)

    def problem(self, settings: TableSettings, seed: int, context: Context) -> Problem:
        rows, groups = self._loaded(context.files)
        parts = [rows.take(part) for part in split(rows, settings, groups)]
        return replace(table_problem(parts, settings, context.backbone), describes_residuals=True)

    @keep_latest
    def _loaded(self, files: Files) -> tuple[Rows, np.ndarray | None]:
        return self.load(files), self.load_groups(files)


def table_fingerprint(rows: Rows, groups: np.ndarray | None = None) -> str:
    """Hash what training reads: the encoded columns and target, and which rows stay together.

    Standardised values are rounded, so that a machine's last digit does not count.
    """
    from adaprl.columns import ColumnEncoder, mean_and_deviation

    codes, numbers = ColumnEncoder().fit_frame(rows.X).encode(rows.X)
    mean, deviation = mean_and_deviation(rows.y)
    standard = np.column_stack([numbers, (rows.y - mean) / (deviation or 1)])
    header = f"{codes.shape} {numbers.shape} {mean + deviation:.8g} {deviation:.8g}"
    return fingerprint(
        header, codes, np.rint(standard * 1e5).astype(np.int64), _units(rows, groups)
    )


def split(
    rows: Rows, settings: TableSettings, groups: np.ndarray | None = None
) -> list[np.ndarray]:
    """Split at random. The leaderboard keeps each group, or else each row's copies, in one part."""
    if settings.repeat is None and groups is None:
        return random_split(len(rows.y), HELD_OUT, settings.rows)
    used = shuffled(len(rows.y))[: settings.rows or None]
    together = _units(rows.take(used), None if groups is None else groups[used])
    return [used[part] for part in split_by_group(together, HELD_OUT, settings.repeat or 0)]


def _units(rows: Rows, groups: np.ndarray | None) -> np.ndarray:
    """Number the rows that must stay in one part: each group, or else each row's copies."""
    if groups is not None:
        return pd.factorize(groups)[0]
    return number_copies(rows.X.set_axis(range(rows.X.shape[1]), axis=1).assign(target=rows.y))


def table_problem(
    parts: Sequence[Rows], settings: TableSettings, backbone: Backbone | None = None
) -> Problem:
    """Encode the training, validation and test rows as the estimator does."""
    from adaprl.estimator import AdaPRLRegressor

    model = AdaPRLRegressor(
        hidden=settings.hidden, embedding=settings.embedding, dropout=settings.dropout
    )
    training, validation, test = samples = model.encode(parts)
    baselines: dict[str, Callable[[], Sequence[Tensor]]] = {
        "boosting": partial(_boosting, samples, model.encoder_.cardinalities),
        "constant": lambda: [training.target.mean().expand(len(x)) for x in (validation, test)],
    }
    build = partial(build_network, model, backbone)
    return Problem(training, validation, test, build, baselines=baselines)


def build_network(model: "AdaPRLRegressor", backbone: Backbone | None, gaussian: bool) -> nn.Module:
    """Build the estimator's network, with the backbone in place of its MLP if there is one."""
    network: Any = model.build_network(gaussian)
    if backbone and backbone.for_tables:
        inputs = len(model.encoder_.cardinalities) * model.embedding + model.encoder_.n_numbers
        network.trunk.layers = backbone.for_tables(inputs, model.hidden[-1])
    return network


def _boosting(parts: Sequence[TensorSamples], cardinalities: Sequence[int]) -> list[Tensor]:
    """Tune gradient boosting on the networks' own inputs, and predict the held-out rows."""
    training, validation, test = (
        (torch.cat(part.inputs, dim=1).numpy(), part.target.numpy(), None) for part in parts
    )
    categorical = [k for k, size in enumerate(cardinalities) if size <= _MOST_CATEGORIES] or None
    fixed = {"learning_rate": 0.05, "max_iter": _MOST_ROUNDS, "categorical_features": categorical}
    trials = [
        fit_boosting(training, validation, _PATIENCE, **fixed, max_leaf_nodes=x, random_state=0)
        for x in _LEAVES
    ]
    best = max(trials, key=lambda trees: trees.validation_score_[trees.max_iter])
    return [torch.from_numpy(best.predict(part[0])) for part in (validation, test)]


def table_leaderboard(settings: S) -> TrainingProtocol[S]:
    """Return the leaderboard's protocol for a table."""
    settings = replace(settings, rows=MOST_ROWS, evaluation_batch_size=MOST_ROWS)
    lengths: Grid = {"epochs": (40, 160)}
    seconds = 0.8 + settings.batch_size / 150
    metrics = ("mse", "mae", "kendall_tau")
    return leaderboard_protocol(settings, (0.002, 0.006, 0.02), lengths, seconds, metrics)


def usual_settings(training_rows: int) -> TableSettings:
    """Return the estimator's defaults. They are written out, since run ids depend on them."""
    return TableSettings(
        embedding=8,
        hidden=[128, 64],
        dropout=0.0,
        epochs=200,
        patience=10,
        batch_size=auto_batch_size(training_rows),
        learning_rate=3e-3,
        weight_decay=1e-4,
    )


def usual_protocol(rows: int) -> TrainingProtocol[TableSettings]:
    """Return the protocol for a user's table of about this many rows."""
    settings = usual_settings(round(rows * (1 - 2 * HELD_OUT)))
    choices = ("rows are split 60/20/20 at random, and scores are in standard units",)
    return TrainingProtocol(settings, 5, (0.05, 0.2, 0.8), max(2, rows / 5000), choices=choices)


def own_table(
    name: str, load: Callable[[Files], Rows], rows: int = 4000, plugin: str | None = None
) -> TableDataset:
    """Make a data set of a user's table."""
    return TableDataset(
        name=name,
        title=name,
        plugin=plugin,
        load=load,
        full=usual_protocol(rows),
        profiles={"smoke": smoke_overrides(600)},
        appears_in=("controls", "leaderboard"),
    )
