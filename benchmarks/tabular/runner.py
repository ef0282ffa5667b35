"""The protocol for any table: the estimator's network, on a random 60/20/20 split."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from adaprl.estimator import auto_batch_size
from adaprl.rows import Rows
from benchmarks.common import embeddings
from benchmarks.common.cache import keep_latest
from benchmarks.common.fingerprint import fingerprint
from benchmarks.common.splits import random_split, shuffled, split_by_group
from benchmarks.core.dataset import Backbone, Context, Description, Files, Problem, TrainedDataset
from benchmarks.core.protocol import S, TrainingProtocol, Values, equal_trials
from benchmarks.tabular.backbone import TableModel
from benchmarks.tabular.yardsticks import yardsticks

HELD_OUT = 0.2
MOST_ROWS = 10_000  # in the leaderboard


@dataclass(frozen=True, kw_only=True)
class TableSettings(embeddings.EmbeddingSettings):
    backbone: str | None = None  # if not the MLP
    backbone_sha256: str | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Table(TrainedDataset[TableSettings]):
    load: Callable[[Files], Rows]

    def takes_backbone(self, backbone: Backbone) -> bool:
        return backbone.for_tables is not None

    def vary(self, variant: Values, backbone: Backbone | None) -> TrainingProtocol:
        if "repeat" in variant:
            return contest(self.full.settings, self.full.seconds)
        if backbone is None:
            return self.full
        settings = replace(self.full.settings, **backbone.settings, backbone=backbone.name)
        return replace(self.full, settings=settings)

    def count(self, settings: TableSettings, files: Files) -> Description:
        X, y, _ = self._rows(files)
        # As text, since a float32 would hide a change in a large number.
        identity = fingerprint(X.astype(str), pd.DataFrame({"y": y}).astype(str))
        return Description(identity, len(X), X.shape[1], X.shape[1])

    def problem(self, settings: TableSettings, seed: int, context: Context) -> Problem:
        rows = self._rows(context.files)
        model = TableModel(
            hidden=settings.hidden, embedding=settings.embedding, dropout=settings.dropout
        )
        model.backbone = context.backbone
        parts = model.encode([rows.take(part) for part in split(rows, settings)])
        simple = yardsticks(parts, model.encoder_.cardinalities)
        training, validation, test = parts
        return Problem(
            training,
            validation,
            test,
            model.build_network,
            yardsticks=simple,
            describes_residuals=True,
        )

    @keep_latest
    def _rows(self, files: Files) -> Rows:
        return self.load(files)


def split(rows: Rows, settings: TableSettings) -> list[np.ndarray]:
    """A repeat keeps the copies of a row in one part, or the test would reward memory."""
    if settings.repeat is None:
        return random_split(len(rows.y), HELD_OUT, settings.rows)
    used = shuffled(len(rows.y))[: settings.rows or None]
    X, y, _ = rows.take(used)
    whole = pd.concat([X.reset_index(drop=True), pd.Series(y)], axis=1, ignore_index=True)
    copies = pd.factorize(pd.util.hash_pandas_object(whole, index=False))[0]
    return [used[part] for part in split_by_group(copies, HELD_OUT, settings.repeat)]


def contest(settings: S, seconds: float) -> TrainingProtocol[S]:
    # The estimator's patience stops a small table's network on a lucky early epoch.
    patient = replace(settings, patience=25, epochs=400)
    return equal_trials(
        replace(patient, rows=MOST_ROWS, repeat=0, evaluation_batch_size=MOST_ROWS),
        (0.1, 0.3, 1.0, 3.0, 10.0),
        {"learning_rate": (1e-3, 3e-3, 1e-2), "weight_decay": (1e-5, 1e-3, 1e-2)},
        seconds,
        ("mse", "mae", "kendall_tau"),
    )


def usual_settings(training_rows: int) -> TableSettings:
    usual = TableModel()
    return TableSettings(
        embedding=usual.embedding,
        hidden=list(usual.hidden),
        dropout=usual.dropout,
        epochs=usual.max_epochs,
        patience=usual.patience,
        batch_size=auto_batch_size(training_rows),
        learning_rate=usual.learning_rate,
        weight_decay=usual.weight_decay,
    )


def own_table(
    name: str, load: Callable[[Files], Rows], rows: int = 4000, plugin: str | None = None
) -> Table:
    """A user's table, of about this many rows, with the estimator's default settings."""
    settings = usual_settings(round(rows * (1 - 2 * HELD_OUT)))
    choices = ("rows are split 60/20/20 at random, and scores are in standard units",)
    return Table(
        name=name,
        title=name,
        plugin=plugin,
        load=load,
        full=TrainingProtocol(settings, 5, (0.05, 0.2, 0.8), max(2, rows / 5000), choices=choices),
        cuts={"smoke": embeddings.smoke_overrides(600)},
        appears_in=("controls", "leaderboard"),
    )
