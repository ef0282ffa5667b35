"""The text data sets and their protocol."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

from benchmarks.common import encoders
from benchmarks.common.cache import cached_rows
from benchmarks.common.fingerprint import fingerprint
from benchmarks.core.dataset import Context, Description, Files, Problem, TrainedDataset
from benchmarks.core.profiles import ProfileOverrides
from benchmarks.core.protocol import SPLIT_PER_SEED, TrainingProtocol
from benchmarks.nlu import data
from benchmarks.nlu.backbone import TextEncoder, tokenise
from data_prep import davidson, jigsaw

_CACHE_VERSION = 1  # of features


@dataclass(frozen=True, kw_only=True)
class TextSettings(encoders.EncoderSettings):
    tokens: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Texts(TrainedDataset[TextSettings]):
    load: Callable[[Path], pd.DataFrame]  # with the columns text and y
    extra: str | None = "text"
    memory_gb: float = 6

    def count(self, settings: TextSettings, files: Files) -> Description:
        texts = data.load(self.load, files, settings.rows)
        return Description(fingerprint(texts), len(texts), None, settings.tokens)

    def problem(self, settings: TextSettings, seed: int, context: Context) -> Problem:
        table, device = data.load(self.load, context.files, settings.rows), context.device
        texts, labels = table["text"].tolist(), table["y"].to_numpy()
        name, length = settings.encoder, settings.tokens
        split = data.split(table, self.splitting.split(seed))
        if not settings.frozen:

            def trunk() -> tuple[nn.Module, int]:
                encoder = TextEncoder(name)
                return encoder, encoder.width

            inputs = tokenise(name, texts, length)
            return encoders.encoder_problem(inputs, labels, split, trunk)

        encoder = cache(partial(encoders.frozen_encoder, partial(TextEncoder, name), device))
        tokens = cache(partial(tokenise, name, texts, length))

        def encode(rows: range) -> np.ndarray:
            ids, lengths = (part[rows.start : rows.stop].to(device) for part in tokens())
            order = lengths.argsort(stable=True)  # texts of like length waste little on padding
            features = torch.cat([encoder()(ids[some], lengths[some]) for some in order.split(12)])
            return features[order.argsort()].cpu().numpy()

        origin = f"{_CACHE_VERSION}/{fingerprint(table[['text']])}/{length}/{name}"
        folder = context.files.cache_dir
        features = cached_rows(folder, origin, len(texts), encode, f"{self.name} features")
        return encoders.frozen_problem(features, labels, split, settings)


_SETTINGS = TextSettings(
    encoder="FacebookAI/roberta-base",
    tokens=128,
    epochs=10,
    patience=2,
    batch_size=320,
    learning_rate=8e-4,
    optimizer="lamb",
    weight_decay=0.01,
    decay="cosine",
    warmup=0.1,
    mixed_precision=True,
)
_TINY = {"encoder": encoders.TINY, "tokens": 24, "hidden": [16]}
_STUDIES = ("table1", "table11", "table15", "controls")


def _protocol(texts: int, *choices: str) -> TrainingProtocol:
    return TrainingProtocol(
        _SETTINGS,
        seeds=10,
        alphas=(0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2),
        thresholds=(0.0, 0.3, 0.9),
        seconds=texts * 0.8 * 6 / 0.8,
        choices=("token states are averaged, which the paper leaves open", *choices),
    )


def _cuts(texts: int, cpu: ProfileOverrides | None = None) -> dict[str, ProfileOverrides]:
    """The smoke run freezes the encoders of those that have a protocol of their own on a CPU."""
    smoke = ProfileOverrides({"rows": 160, "epochs": 1, "frozen": cpu is not None, **_TINY})
    cpu = cpu or ProfileOverrides({}, (0.002, 0.02, 0.2), 5, {"sweeps": 3})
    return {"cpu": encoders.frozen(replace(cpu, seconds=texts / 10_000)), "smoke": smoke}


JIGSAW = Texts(
    name="jigsaw",
    title="Jigsaw",
    source=jigsaw.SOURCE,
    load=jigsaw.load,
    full=_protocol(47_792),
    cuts=_cuts(47_792),
    appears_in=_STUDIES,
)
DAVIDSON = Texts(
    name="davidson",
    title="Davidson",
    version=2,
    stands_in_for="Jigsaw",
    source=davidson.SOURCE,
    load=davidson.load,
    full=_protocol(24_783, "the target is (2 × hate votes + offensive votes) / all votes"),
    cuts=_cuts(24_783, encoders.thorough_head(seeds=60)),
    splitting=SPLIT_PER_SEED,
    appears_in=_STUDIES,
)
