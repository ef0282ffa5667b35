"""The protocol for any table: the estimator's network, on a random 60/20/20 split."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pandas as pd

from adaprl.estimator import auto_batch_size
from adaprl.rows import Rows
from benchmarks.common import embeddings
from benchmarks.common.cache import keep_latest
from benchmarks.common.fingerprint import fingerprint
from benchmarks.common.splits import random_split
from benchmarks.core.dataset import Backbone, Context, Description, Files, Problem, TrainedDataset
from benchmarks.core.protocol import TrainingProtocol, Values
from benchmarks.tabular.backbone import TableModel

HELD_OUT = 0.2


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
        split = random_split(len(rows.y), HELD_OUT, settings.rows)
        training, validation, test = model.encode([rows.take(part) for part in split])
        return Problem(training, validation, test, model.build_network)

    @keep_latest
    def _rows(self, files: Files) -> Rows:
        return self.load(files)


def own_table(
    name: str, load: Callable[[Files], Rows], rows: int = 4000, plugin: str | None = None
) -> Table:
    """A user's table, of about this many rows, with the estimator's default settings."""
    usual = TableModel()
    settings = TableSettings(
        embedding=usual.embedding,
        hidden=list(usual.hidden),
        dropout=usual.dropout,
        epochs=usual.max_epochs,
        patience=usual.patience,
        batch_size=auto_batch_size(round(rows * (1 - 2 * HELD_OUT))),
        learning_rate=usual.learning_rate,
        weight_decay=usual.weight_decay,
    )
    choices = ("rows are split 60/20/20 at random, and scores are in standard units",)
    return Table(
        name=name,
        title=name,
        plugin=plugin,
        load=load,
        full=TrainingProtocol(settings, 5, (0.05, 0.2, 0.8), max(2, rows / 5000), choices=choices),
        cuts={"smoke": embeddings.smoke_cut(600)},
        appears_in=("controls",),
    )
