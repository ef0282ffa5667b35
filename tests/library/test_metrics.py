import numpy as np
import pytest
import torch
from scipy.stats import kendalltau
from sklearn.metrics import mean_absolute_error, mean_squared_error

from adaprl.metrics import Metrics, kendall_tau


@pytest.mark.parametrize("batch_size", [1, 32, 128])
def test_every_sample_counts_whatever_the_batch_size(batch_size):
    random = np.random.default_rng(0)
    target, weight = random.integers(1, 6, 70).astype(float), random.random(70)
    prediction = (target + random.normal(size=70)).round()
    prediction[-6:] += 100
    metrics = Metrics()
    columns = (torch.tensor(x).split(batch_size) for x in (prediction, target, weight))
    for parts in zip(*columns, strict=True):
        metrics.add(*parts)
    assert metrics.result() == pytest.approx(
        {
            "mse": mean_squared_error(target, prediction, sample_weight=weight),
            "mae": mean_absolute_error(target, prediction, sample_weight=weight),
            "kendall_tau": kendalltau(target, prediction).statistic,
            "weighted_r2": 1 - weight @ (target - prediction) ** 2 / (weight @ target**2),
        }
    )


def test_tau_b_by_hand_and_where_it_is_undefined():
    # Four concordant pairs of six, with one tie on each side: 4 / sqrt(5 · 5).
    assert kendall_tau(torch.tensor([1.0, 1, 2, 3]), torch.tensor([1, 2, 2, 3])) == pytest.approx(
        0.8
    )
    assert kendall_tau(torch.ones(4), torch.arange(4)) is None


def test_forecasts_have_no_tau_and_shapes_never_broadcast():
    metrics = Metrics()
    metrics.add(torch.ones(2, 3, 4), torch.full((2, 3, 4), 3.0))
    assert metrics.result() == {"mse": 4, "mae": 2, "kendall_tau": None, "weighted_r2": 1 - 4 / 9}
    with pytest.raises(ValueError, match=r"\(3, 1\).*\(3,\)"):
        metrics.add(torch.ones(3, 1), torch.ones(3))
