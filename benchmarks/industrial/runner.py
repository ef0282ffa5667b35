"""The industrial protocol, on its stand-in."""

from dataclasses import dataclass

from benchmarks.common import embeddings
from benchmarks.common.embeddings import EmbeddingSettings
from benchmarks.core.dataset import Context, Description, Files, Problem, TrainedDataset
from benchmarks.core.profiles import thorough
from benchmarks.core.protocol import Splitting, TrainingProtocol
from benchmarks.industrial import data
from data_prep import complete_journey


@dataclass(frozen=True, kw_only=True, eq=False)
class Households(TrainedDataset[EmbeddingSettings]):
    def count(self, settings: EmbeddingSettings, files: Files) -> Description:
        return data.load(settings.rows, data.ORIGINS).describe()

    def problem(self, settings: EmbeddingSettings, seed: int, context: Context) -> Problem:
        table = data.load(settings.rows, self.splitting.split(seed))
        training, validation, test = table.parts
        build = embeddings.builder(table.cardinalities, float(training.target.mean()), settings)
        return Problem(training, validation, test, build)


COMPLETE_JOURNEY = Households(
    name="complete-journey",
    title="Complete Journey",
    version=2,
    stands_in_for="the industrial data",
    source=complete_journey.SOURCE,
    split_at_random=False,
    splitting=Splitting("origins", data.ORIGINS),
    full=TrainingProtocol(
        EmbeddingSettings(
            embedding=8,
            hidden=[64, 32],
            dropout=0.0,
            epochs=20,
            patience=2,
            batch_size=2048,
            learning_rate=1e-2,
            weight_decay=1e-5,
        ),
        seeds=3,
        alphas=(0.01, 0.02, 0.05, 0.1, 0.2),
        seconds=12,
        metrics=("mse", "mae"),
        choices=(
            "the target is log(1 + a household's spend on the next day)",
            "the data is far smaller than the paper's, so it trains to early stopping on the "
            "days before a fortnight, which is halved by household into validation and test",
        ),
    ),
    cuts={
        "smoke": embeddings.smoke_overrides(600),
        "cpu": thorough((3e-3, 1e-2, 3e-2), (1e-5, 1e-4, 1e-3), 2 * data.ORIGINS, data.ORIGINS),
    },
    appears_in=("table1", "table13", "controls", "demo"),
)
