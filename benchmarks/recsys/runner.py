"""The recommendation data sets and their protocol."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks.common import embeddings
from benchmarks.common.cache import keep_latest
from benchmarks.common.categorical import CodedTable
from benchmarks.core.dataset import Backbone, Context, Description, Files, Problem, TrainedDataset
from benchmarks.core.profiles import ProfileOverrides, thorough
from benchmarks.core.protocol import SPLIT_PER_SEED, TrainingProtocol, Values
from benchmarks.recsys import data, perturbations
from data_prep import kuairec, movielens


@dataclass(frozen=True, kw_only=True)
class RecsysSettings(embeddings.EmbeddingSettings):
    label_noise: float = 0.0
    train_fraction: float = 1.0
    scores_corrupted: bool | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Interactions(TrainedDataset[RecsysSettings]):
    load: Callable[[Path, int, int], CodedTable]  # with a limit, and a split's number
    swept_kind: str = "mae"  # the pairwise type that Figure 2 shows

    def vary(self, variant: Values, backbone: Backbone | None) -> TrainingProtocol:
        return replace(self.full, seconds=self.full.seconds * variant.get("train_fraction", 1.0))

    def count(self, settings: RecsysSettings, files: Files) -> Description:
        return self._table(files, settings.rows, 0).describe()

    def problem(self, settings: RecsysSettings, seed: int, context: Context) -> Problem:
        table = self._table(context.files, settings.rows, self.splitting.split(seed))
        training, validation, test = table.parts
        if settings.label_noise:
            training = perturbations.add_label_noise(training, settings.label_noise, seed)
        if settings.train_fraction < 1:
            training = perturbations.take_fraction(training, settings.train_fraction, seed)
        build = embeddings.builder(table.cardinalities, float(training.target.mean()), settings)
        corrupted = {
            f"{share:g}": partial(perturbations.corrupt, test, share, seed)
            for share in (perturbations.CORRUPTION_LEVELS if settings.scores_corrupted else ())
        }
        return Problem(training, validation, test, build, corrupted)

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
_SMOKE = {"smoke": embeddings.smoke_overrides(1500)}
_TABLE1 = ("l2", "l2+ranksim", "l2+ordinal-entropy", "l2+prl", "l2+adaprl")
_STUDIES = ("table1", "figure2", "figure5", "figure6", "figure7", "controls")

MOVIELENS = Interactions(
    name="ml-1m",
    title="MovieLens-1M",
    source=movielens.SOURCE,
    load=data.ratings,
    full=_protocol(_SETTINGS, seconds=70, choices=(f"{_OURS} the best of three on L2",)),
    cuts={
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
    load=lambda folder, *part: data.watch_ratios(kuairec.load(folder), *part),
    full=_protocol(_KUAIREC, seconds=600, choices=(f"{_OURS} not tuned", _WATCH_RATIOS)),
    cuts=_SMOKE | {"cpu": ProfileOverrides(alphas=_THREE_ALPHAS, seeds_in={"sweeps": 3})},
    appears_in=(*_STUDIES, "table5", "table15", "figure11"),
    memory_gb=4,
)
KUAIREC_SAMPLE = Interactions(
    name="kuairec-sample",
    title="KuaiRec sample",
    version=2,
    stands_in_for="KuaiRec",
    source=kuairec.SAMPLE,
    load=lambda folder, *part: data.watch_ratios(kuairec.load_sample(folder), *part),
    full=_protocol(replace(_KUAIREC, weight_decay=1e-3), seconds=5, choices=(_WATCH_RATIOS,)),
    cuts=_SMOKE | {"cpu": thorough((5e-4, 1e-3, 2e-3), (1e-4, 3e-4, 1e-3, 3e-3), 20, 10)},
    splitting=SPLIT_PER_SEED,
    appears_in=KUAIREC.appears_in,
)
