"""The leaderboard's splits, windows and baselines, and the mechanism's noise."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from adaprl.rows import Rows
from adaprl.samples import TensorSamples
from benchmarks.common.provenance import fingerprint
from benchmarks.core.dataset import Context, Files
from benchmarks.tabular import datasets, runner
from benchmarks.tabular.datasets import REAL_TABLES
from benchmarks.timeseries.datasets import own_series
from benchmarks.timeseries.runner import leaderboard_borders, seasonal_naive
from data_prep import real_tables


def test_copies_of_a_row_stay_in_one_part_and_each_repeat_splits_anew():
    values = np.arange(1000) // 2
    rows = Rows.checked(pd.DataFrame({"x": values}), values, None)
    settings = REAL_TABLES[0].full.settings
    splits = [runner.split(rows, replace(settings, repeat=k, rows=0)) for k in (0, 1)]
    for parts in splits:
        assert [len(part) for part in parts] == [600, 200, 200]
        assert sum(len(set(values[part])) for part in parts) == 500
    assert set(splits[0][2]) != set(splits[1][2])


def test_no_route_of_the_airfares_is_in_two_parts(generated_dir, tmp_path, monkeypatch):
    table = next(each for each in REAL_TABLES if each.name == "airfares")
    X, _ = real_tables.load(generated_dir, "airfares")
    monkeypatch.setattr(real_tables, "load", lambda *_: (X, np.arange(len(X)) // 4))
    problem = table.problem(table.full.settings, 0, Context(Files(generated_dir, tmp_path, "new")))
    # A generated route has four rows, and is now the target.
    for part in (problem.training, problem.validation, problem.test):
        assert set(part.target.unique(return_counts=True)[1].tolist()) == {4}


def test_the_origins_test_periods_follow_each_other():
    ends = [leaderboard_borders(repeat, 1000) for repeat in range(3)]
    assert ends == [(450, 550, 700), (600, 700, 850), (750, 850, 1000)]


def test_the_leaderboards_windows_hold_one_series_and_are_those_of_the_published_runs(tmp_path):
    """If the fingerprint changes, the published runs are stale: raise each set's `version`."""
    steps = np.arange(9000.0)
    frame = pd.DataFrame({"a": steps, "b": np.sin(steps), "c": steps % 7}, pd.to_datetime(steps))
    series = own_series("three", lambda _: frame, lookback=4, horizon=2)
    settings = series.protocol("cpu", {"protocol": "leaderboard"}).settings
    problem = series.problem(replace(settings, repeat=2), 0, Context(Files(tmp_path, tmp_path)))
    parts = problem.training, problem.validation, problem.test
    assert list(map(len, parts)) == [3 * (6750 - 5), 3 * (900 - 1), 3 * (1350 - 1)]
    # The second channel's first window, which holds nothing of the first channel.
    (values, _), target, _ = problem.training.batch(torch.tensor([6750 - 5]))
    expected = (np.sin(steps[:6]) - np.sin(steps[:6750]).mean()) / np.sin(steps[:6750]).std()
    np.testing.assert_allclose([*values.flatten(), *target.flatten()], expected, atol=1e-6)
    assert fingerprint(*(part.starts.numpy() for part in parts)) == "0e231a311e664d1d"


def test_the_seasonal_naive_forecast_repeats_the_last_season():
    samples = TensorSamples((torch.arange(5.0)[None, None], torch.zeros(1)), torch.zeros(1, 4, 1))
    assert seasonal_naive(samples, 3).flatten().tolist() == [2, 3, 4, 2]


def test_boosting_beats_the_constant_on_a_planted_signal(generated_dir, tmp_path):
    table = next(each for each in REAL_TABLES if each.name == "king-county")
    problem = table.problem(table.full.settings, 0, Context(Files(generated_dir, tmp_path)))
    errors = {
        k: (x()[1] - problem.test.target).square().mean() for k, x in problem.baselines.items()
    }
    assert errors["boosting"] < 0.25 * errors["constant"]


@pytest.mark.parametrize("kind", datasets.NOISES)
def test_each_noise_has_mean_zero_and_the_stated_strength_and_the_test_has_none(kind):
    asked = {"noise": kind, "strength": 2.0, "samples": 200_000, "rows": 0}
    training, _, test = datasets.draw(replace(datasets.SYNTHETIC.full.settings, **asked))
    truth = datasets.true_mean(training.X.to_numpy())
    noise = training.y - truth
    assert abs(noise.mean()) < 0.02 and noise.std() / truth.std() == pytest.approx(2, rel=0.06)
    assert (stats.skew(noise) > 3) == (kind == "skewed")
    np.testing.assert_array_equal(test.y, datasets.true_mean(test.X.to_numpy()))
