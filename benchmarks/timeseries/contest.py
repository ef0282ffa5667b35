"""The leaderboard's protocol for series: a small forecaster, three origins, and a naive one."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from adaprl.samples import Samples
from benchmarks.core.dataset import Backbone
from benchmarks.core.protocol import TrainingProtocol, equal_trials
from benchmarks.timeseries.backbone import SeriesSettings

ORIGINS = (55, 70, 85)  # in percent of the rows
_VALIDATED, _TESTED = 10, 15


class Network(nn.Module):
    """Each series' window alone, through one hidden layer."""

    def __init__(self, outputs: int, settings: SeriesSettings) -> None:
        super().__init__()
        width = settings.width
        self.layers = nn.Sequential(
            nn.Linear(settings.lookback, width), nn.ReLU(), nn.Linear(width, outputs)
        )

    def forward(self, values: Tensor, calendar: Tensor) -> Tensor:
        return self.layers(values)


WINDOW_MLP = Backbone(
    "window-mlp", "Window MLP", Network, settings={"width": 128}, in_figures=False
)


def protocol(lookback: int, horizon: int, batch_size: int, seconds: float) -> TrainingProtocol:
    settings = SeriesSettings(
        backbone=WINDOW_MLP.name,
        **WINDOW_MLP.settings,
        lookback=lookback,
        horizon=horizon,
        dropout=0.0,
        epochs=30,
        patience=3,
        batch_size=batch_size,
        learning_rate=1e-3,
        repeat=0,
    )
    schedules = {"learning_rate": (1e-3, 3e-3, 1e-2), "weight_decay": (0.0, 1e-4)}
    return equal_trials(
        settings, (0.1, 0.3, 1.0, 3.0, 10.0), dict(schedules), seconds, ("mse", "mae")
    )


def borders(repeat: int, rows: int) -> tuple[int, ...]:
    """Where training, validation and test end."""
    return tuple(rows * (ORIGINS[repeat] + shift) // 100 for shift in (-_VALIDATED, 0, _TESTED))


def yardsticks(test: Samples, season: int) -> dict[str, Callable[[], Tensor]]:
    return {"seasonal-naive": partial(seasonal_naive, test, season)}


def seasonal_naive(samples: Samples, season: int) -> Tensor:
    """Each window's last season, over and over."""
    (values, _), target, _ = samples.batch(torch.arange(len(samples)))
    return values[..., torch.arange(target.shape[1]) % season - season].mT
