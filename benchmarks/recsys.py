"""Recommendation: MovieLens-1M and KuaiRec as category codes, split 80/10/10 at random."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from adaprl.randomness import derive_generator
from adaprl.samples import TensorSamples
from benchmarks.common import categorical
from benchmarks.common.cache import keep_latest
from benchmarks.common.categorical import CodedTable, encode, quantile_bins
from benchmarks.common.splits import random_split
from benchmarks.core.dataset import Backbone, Context, Description, Files, Problem, TrainedDataset
from benchmarks.core.profiles import ProfileOverrides, thorough
from benchmarks.core.protocol import SPLIT_PER_SEED, TrainingProtocol, Values
from data_prep import kuairec, movielens

HELD_OUT = 0.1
MOVIELENS_FIELDS = ["user", "movie", "gender", "age", "occupation", "zip", "year"]
KUAIREC_COUNTS = ["follow_user_num", "fans_user_num", "friend_user_num", "register_days"]
COUNT_BINS, DURATION_BINS = 16, 64
CORRUPTED_COLUMNS = 0.2
CORRUPTION_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5)


def ratings(data_dir: Path, limit: int, number: int = 0) -> CodedTable:
    table = movielens.load(data_dir)
    split = random_split(len(table), HELD_OUT, limit, number)
    return encode((table[name] for name in MOVIELENS_FIELDS), table["rating"].to_numpy(), split)


def watch_ratios(data: kuairec.KuaiRec, limit: int, number: int = 0) -> CodedTable:
    split = random_split(len(data.interactions), HELD_OUT, limit, number)
    target = data.interactions["watch_ratio"].to_numpy()
    return encode(_kuairec_fields(data, split[0]), target, split)


def _kuairec_fields(data: kuairec.KuaiRec, training_rows: np.ndarray) -> Iterator[np.ndarray]:
    for key, table in (("user_id", data.users), ("video_id", data.videos)):
        ids = data.interactions[key].to_numpy()
        yield ids
        positions = table.index.get_indexer(ids)
        for name, column in table.items():
            if name in KUAIREC_COUNTS:
                yield quantile_bins(column.to_numpy()[positions], training_rows, COUNT_BINS)
            else:
                yield pd.factorize(column, sort=True)[0][positions]
    if "video_duration" in data.interactions:
        durations = data.interactions["video_duration"].to_numpy()
        yield quantile_bins(durations, training_rows, DURATION_BINS)


def add_label_noise(samples: TensorSamples, level: float, seed: int) -> TensorSamples:
    """Add Gaussian noise of ``level`` times the labels' standard deviation."""
    noise = torch.randn(len(samples), generator=derive_generator(seed, "label noise"))
    return replace(samples, target=samples.target + level * samples.target.std() * noise)


def take_fraction(samples: TensorSamples, fraction: float, seed: int) -> TensorSamples:
    """Return a random share of the samples; a smaller share is a subset of a larger one."""
    order = torch.randperm(len(samples), generator=derive_generator(seed, "fraction"))
    return samples.take(order[: max(1, round(fraction * len(samples)))])


def corrupt(samples: TensorSamples, share: float, seed: int) -> TensorSamples:
    """Return copies of the samples, each with a fifth of its columns shuffled in `share` of rows.

    The error depends on which columns are hit, so every column is hit in exactly one copy.
    """
    generator, (clean,) = derive_generator(seed, "corruption"), samples.inputs
    count, fields = clean.shape
    groups = round(fields / max(1, round(CORRUPTED_COLUMNS * fields)))
    copies = clean.repeat(groups, 1, 1)
    columns = torch.randperm(fields, generator=generator).tensor_split(groups)
    for codes, group in zip(copies, columns, strict=True):
        rows = torch.randperm(count, generator=generator)[: round(share * count)]
        for column in group:
            sources = rows[torch.randperm(len(rows), generator=generator)]
            codes[rows, column] = clean[sources, column]
    return TensorSamples((copies.flatten(0, 1),), samples.target.repeat(groups))


@dataclass(frozen=True, kw_only=True)
class RecsysSettings(categorical.EmbeddingSettings):
    label_noise: float = 0.0
    train_fraction: float = 1.0
    scores_corrupted: bool | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Interactions(TrainedDataset[RecsysSettings]):
    load: Callable[[Path, int, int], CodedTable]  # from the folder, a row limit and a split number
    swept_kind: str = "mae"  # the pairwise type that Figure 2 shows
    domain = "recommendation"

    def vary(self, variant: Values, backbone: Backbone | None) -> TrainingProtocol:
        return replace(self.full, seconds=self.full.seconds * variant.get("train_fraction", 1.0))

    def count(self, settings: RecsysSettings, files: Files) -> Description:
        return self._table(files, settings.rows, 0).describe()

    def problem(self, settings: RecsysSettings, seed: int, context: Context) -> Problem:
        table = self._table(context.files, settings.rows, self.splitting.split(seed))
        training, validation, test = table.parts
        # Figures 5 to 7. The damage depends on the seed alone, so it is the same for every method.
        if settings.label_noise:
            training = add_label_noise(training, settings.label_noise, seed)
        if settings.train_fraction < 1:
            training = take_fraction(training, settings.train_fraction, seed)
        levels = CORRUPTION_LEVELS if settings.scores_corrupted else ()
        corrupted = {f"{share:g}": partial(corrupt, test, share, seed) for share in levels}
        problem = replace(table, parts=[training, validation, test]).problem(settings)
        return replace(problem, corrupted=corrupted)

    @keep_latest
    def _table(self, files: Files, limit: int, split: int) -> CodedTable:
        return self.load(files.data_dir, limit, split)


_SETTINGS = RecsysSettings(
    embedding=32,
    hidden=[256, 128],
    dropout=0.0,
    epochs=30,
    patience=3,
    batch_size=2048,
    learning_rate=2e-3,
    weight_decay=3e-5,
)
# 36 fields, against MovieLens's 7.
_KUAIREC = replace(_SETTINGS, embedding=8, batch_size=1024, learning_rate=1e-3)
_protocol = partial(TrainingProtocol, seeds=5, alphas=(0.01, 0.02, 0.05, 0.1, 0.2, 0.5))
_OURS = "the paper gives no settings for the MLP, and ours are"
_WATCH_RATIOS = "watch ratios are not clipped, and daily play statistics are not used"
_THREE_ALPHAS = (0.02, 0.1, 0.5)
_SMOKE = {"smoke": categorical.smoke_overrides(1500)}
_TABLE1 = ("l2", "l2+ranksim", "l2+ordinal-entropy", "l2+prl", "l2+adaprl")
_STUDIES = ("table1", "figure2", "figure5", "figure6", "figure7", "controls")

MOVIELENS = Interactions(
    name="ml-1m",
    title="MovieLens-1M",
    source=movielens.SOURCE,
    load=ratings,
    full=_protocol(_SETTINGS, seconds=70, choices=(f"{_OURS} the best of three on L2",)),
    profiles={
        **_SMOKE,
        "cpu": ProfileOverrides(
            seeds_in=dict.fromkeys(_TABLE1, 10) | {"sweeps": 3}, alphas_on_other_bases=_THREE_ALPHAS
        ),
    },
    appears_in=(*_STUDIES, "table4", "figure10"),
    swept_kind="rmse",
)
KUAIREC = Interactions(
    name="kuairec",
    title="KuaiRec",
    source=kuairec.SOURCE,
    load=lambda folder, *part: watch_ratios(kuairec.load(folder), *part),
    full=_protocol(_KUAIREC, seconds=600, choices=(f"{_OURS} not tuned", _WATCH_RATIOS)),
    profiles=_SMOKE | {"cpu": ProfileOverrides(alphas=_THREE_ALPHAS, seeds_in={"sweeps": 3})},
    appears_in=(*_STUDIES, "table5", "table15", "figure11"),
    memory_gb=4,
)
KUAIREC_SAMPLE = Interactions(
    name="kuairec-sample",
    title="KuaiRec sample",
    version=2,
    stands_in_for="KuaiRec",
    source=kuairec.SAMPLE,
    load=lambda folder, *part: watch_ratios(kuairec.load_sample(folder), *part),
    full=_protocol(replace(_KUAIREC, weight_decay=1e-3), seconds=10, choices=(_WATCH_RATIOS,)),
    profiles=_SMOKE | {"cpu": thorough((5e-4, 1e-3, 2e-3), (1e-4, 3e-4, 1e-3, 3e-3), 20, 10)},
    splitting=SPLIT_PER_SEED,
    appears_in=KUAIREC.appears_in,
)
