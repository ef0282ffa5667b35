"""The text protocol."""

from functools import cache, partial

import numpy as np
import torch
from torch import nn

from benchmarks.common import encoders
from benchmarks.common.cache import cached_rows
from benchmarks.common.fingerprint import fingerprint
from benchmarks.common.profiles import for_cpu, for_smoke
from benchmarks.harness.domain import Description, Files, Problem, Protocol, Settings
from benchmarks.nlu import data
from benchmarks.nlu.backbone import TextEncoder, tokenise

VERSION = 1
_TEXTS = {"jigsaw": 47_792, "davidson": 24_783}
_SETTINGS = {
    "rows": 0,
    "encoder": "FacebookAI/roberta-base",
    "frozen": False,
    "tokens": 128,
    **encoders.HEAD_SHAPE,
    "epochs": 10,
    "patience": 2,
    "batch_size": 320,
    "learning_rate": 8e-4,
    "optimizer": "lamb",
    "weight_decay": 0.01,
    "decay": "cosine",
    "warmup": 0.1,
    "mixed_precision": True,
}


def protocol(dataset: str, profile: str, variant: Settings) -> Protocol:
    choices = ["token states are averaged, which the paper leaves open"]
    if dataset == "davidson":
        choices.append("the target is (2 × hate votes + offensive votes) / all votes")
    full = Protocol(
        _SETTINGS,
        seeds=10,
        alphas=(0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2),
        thresholds=(0.0, 0.3, 0.9),
        seconds=_TEXTS[dataset] * 0.8 * 6 / 0.8,
        choices=tuple(choices),
    )
    if profile == "smoke":
        tiny = {"encoder": encoders.TINY, "tokens": 24, "hidden": [16]}
        return for_smoke(full, {"rows": 160, "epochs": 1, "frozen": dataset == "davidson", **tiny})
    if profile == "cpu":
        cut = for_cpu(full, alphas=(0.002, 0.02, 0.2), seeds=5)
        return encoders.freeze(cut, seconds=_TEXTS[dataset] / 10_000)
    return full


def describe(dataset: str, settings: Settings, files: Files) -> Description:
    texts = data.load(dataset, files, settings["rows"])
    return Description(fingerprint(texts), len(texts), None, settings["tokens"])


def problem(dataset: str, settings: Settings, files: Files, seed: int, device: str) -> Problem:
    table = data.load(dataset, files, settings["rows"])
    texts, labels = table["text"].tolist(), table["y"].to_numpy()
    name, length = settings["encoder"], settings["tokens"]
    if not settings["frozen"]:

        def trunk() -> tuple[nn.Module, int]:
            encoder = TextEncoder(name)
            return encoder, encoder.width

        inputs = tokenise(name, texts, length)
        return encoders.encoder_problem(inputs, labels, data.split(table), trunk)

    encoder = cache(partial(encoders.frozen_encoder, partial(TextEncoder, name), device))
    tokens = cache(partial(tokenise, name, texts, length))

    def encode(rows: range) -> np.ndarray:
        ids, lengths = (part[rows.start : rows.stop].to(device) for part in tokens())
        order = lengths.argsort(stable=True)  # texts of like length waste little on padding
        features = torch.cat([encoder()(ids[batch], lengths[batch]) for batch in order.split(12)])
        return features[order.argsort()].cpu().numpy()

    origin = f"{VERSION}/{fingerprint(table[['text']])}/{length}/{name}"
    features = cached_rows(files.cache_dir, origin, len(texts), encode, f"{dataset} features")
    return encoders.frozen_problem(features, labels, data.split(table), settings)
