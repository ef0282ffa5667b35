"""Toxicity of texts: Jigsaw and Davidson, split 80/10/10 at random, with RoBERTa."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from benchmarks.common import encoders
from benchmarks.common.cache import cached_rows, keep_latest
from benchmarks.common.provenance import fingerprint
from benchmarks.common.splits import random_split, shuffled
from benchmarks.core.dataset import Context, Description, Files, Problem, TrainedDataset
from benchmarks.core.profiles import ProfileOverrides
from benchmarks.core.protocol import SPLIT_PER_SEED, TrainingProtocol
from benchmarks.errors import load_extra
from data_prep import davidson, jigsaw

HELD_OUT = 0.1
_CACHE_VERSION = 1  # of features
# RoBERTa's special tokens, which the tiny encoder's bytes follow.
_START, _PAD, _END, _FIRST_BYTE = 0, 1, 2, 3


def tokenise(name: str, texts: list[str], length: int) -> tuple[Tensor, Tensor]:
    """Return the token ids (texts, length), cut or padded, and each text's number of tokens."""
    if name == encoders.TINY:
        rows = [
            [_START, *(_FIRST_BYTE + byte for byte in text.encode()[: length - 2]), _END]
            for text in texts
        ]
        padding = _PAD
    else:
        tokeniser = load_extra("text").AutoTokenizer.from_pretrained(name)
        rows = tokeniser(texts, truncation=True, max_length=length)["input_ids"]
        padding = tokeniser.pad_token_id
    ids = torch.tensor([row + [padding] * (length - len(row)) for row in rows], dtype=torch.int32)
    return ids, torch.tensor([len(row) for row in rows])


class TextEncoder(nn.Module):
    """Maps token ids and lengths to the mean of RoBERTa's last states."""

    def __init__(self, name: str) -> None:
        super().__init__()
        transformers = load_extra("text")
        transformers.logging.set_verbosity_error()  # the unused language-model head is no news
        transformers.logging.disable_progress_bar()
        if name == encoders.TINY:
            config = transformers.RobertaConfig(
                vocab_size=_FIRST_BYTE + 256,
                hidden_size=16,
                num_hidden_layers=1,
                num_attention_heads=2,
                intermediate_size=32,
            )
            self.roberta = transformers.AutoModel.from_config(config)
        else:
            self.roberta = transformers.AutoModel.from_pretrained(name)
        self.roberta.pooler = None
        self.roberta.train()  # from_pretrained leaves dropout off
        self.width: int = self.roberta.config.hidden_size

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        if lengths.is_cpu:  # reading the longest text's length would stall a GPU
            ids = ids[:, : int(lengths.max())]
        present = torch.arange(ids.shape[1], device=ids.device) < lengths[:, None]
        # Given a mask with fewer dimensions, transformers reads it to see if it is needed.
        mask = torch.where(present, 0.0, -torch.inf)[:, None, None].expand(-1, 1, ids.shape[1], -1)
        states = self.roberta(input_ids=ids.long(), attention_mask=mask).last_hidden_state
        return (states * present[..., None]).sum(dim=1) / lengths[:, None]


@dataclass(frozen=True, kw_only=True)
class TextSettings(encoders.EncoderSettings):
    tokens: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Texts(TrainedDataset[TextSettings]):
    load: Callable[[Path], pd.DataFrame]  # with the columns text and y
    extra: str | None = "text"
    memory_gb: float = 6
    domain = "text"

    def count(self, settings: TextSettings, files: Files) -> Description:
        texts = self._texts(files, settings.rows)
        return Description(fingerprint(texts), len(texts), None, settings.tokens)

    def problem(self, settings: TextSettings, seed: int, context: Context) -> Problem:
        table, device = self._texts(context.files, settings.rows), context.device
        texts, labels = table["text"].tolist(), table["y"].to_numpy()
        name, length = settings.encoder, settings.tokens
        split = random_split(len(table), HELD_OUT, number=self.splitting.split(seed))
        build = partial(TextEncoder, name)
        if not settings.frozen:
            return encoders.problem(tokenise(name, texts, length), labels, split, build)

        encoder = cache(partial(encoders.frozen_encoder, build, device))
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

    @keep_latest
    def _texts(self, files: Files, limit: int) -> pd.DataFrame:
        texts = self.load(files.data_dir)
        return texts.iloc[shuffled(len(texts))[:limit]] if limit else texts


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


def _profiles(texts: int, cpu: ProfileOverrides) -> dict[str, ProfileOverrides]:
    return encoders.profiles({"rows": 160, "tokens": 24}, cpu, texts / 10_000)


JIGSAW = Texts(
    name="jigsaw",
    title="Jigsaw",
    source=jigsaw.SOURCE,
    load=jigsaw.load,
    full=_protocol(47_792),
    profiles=_profiles(47_792, ProfileOverrides({}, (0.002, 0.02, 0.2), 5, {"sweeps": 3})),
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
    profiles=_profiles(24_783, encoders.thorough_head(seeds=60)),
    splitting=SPLIT_PER_SEED,
    appears_in=_STUDIES,
)
