import warnings

import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.exponential_smoothing.ets import ETSModel
from statsmodels.tsa.forecasting.theta import ThetaModel

from benchmarks.own_data import forecast, smoothing


def visitors(steps=96, season=12):
    time, rng = np.arange(steps), np.random.default_rng(0)
    level = 100 + time + rng.normal(0, 2, steps).cumsum()
    return level * (1 + 0.3 * np.sin(2 * np.pi * time / season)) * rng.normal(1, 0.01, steps)


@pytest.mark.parametrize("season", [12, 24])
@pytest.mark.parametrize("form", smoothing.FORMS)
def test_forecasts_from_the_states_are_those_of_statsmodels(form, season):
    values, (error, trend, seasonal) = visitors(season=season) / 100, form
    how = "heuristic" if seasonal and season > 12 else "estimated"
    model = ETSModel(pd.Series(values[:70]), error, trend, bool(trend), seasonal, season, how)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = model.fit(disp=False).forecast(30)
        states = smoothing._smoothed(values, 70, form, season)[0]
    np.testing.assert_allclose(states.forecast(np.array([70]), 30)[0], expected, rtol=1e-6)


def test_theta_is_that_of_statsmodels():
    values = visitors()
    expected = ThetaModel(values[:80], period=12).fit().forecast(16)
    found = smoothing.fit("theta", values, 80, 12).forecast(np.array([80]), 16)[0]
    np.testing.assert_allclose(found, expected, rtol=2e-3)


@pytest.mark.parametrize("method", ["ets", "theta"])
@pytest.mark.parametrize("season", [12, 24])
def test_a_forecast_follows_the_season_and_reads_nothing_after_its_origin(method, season):
    values, origin = visitors(11 * season, season), 10 * season
    changed = np.where(np.arange(len(values)) >= origin, 5.0, values)
    found, blind = (
        smoothing.fit(method, each, 8 * season, season).forecast(np.array([origin]), season)[0]
        for each in (values, changed)
    )
    np.testing.assert_array_equal(found, blind)
    assert np.abs(found / values[origin:] - 1).mean() < 0.1  # without the season, 0.2


@pytest.mark.parametrize("method", ["ets", "theta"])
@pytest.mark.parametrize("values", [[3, 3, 3, 3, 3, 3], [0, 0, 0, 1, 0, 0], [1, -2, 3, -4, 5, 1]])
def test_short_flat_and_negative_series_get_finite_forecasts(method, values):
    states = smoothing.fit(method, np.array(values, float), 4, 4)
    assert np.abs(states.forecast(np.array([4, 6]), 3)).max() < 10


def test_a_few_sales_close_together_are_no_trend():
    values = np.zeros(120)
    values[[9, 40, 71, 104, 110, 113, 117, 118]] = 4
    assert not smoothing.fit("ets", values, 120, 7).trend.any()


def test_bounds_follow_each_steps_errors_and_grow_past_the_last():
    sizes = np.abs(np.random.default_rng(0).normal(size=(20_000, 4))) * [1, 2, np.nan, np.nan]
    expected = 1.645 * np.array([1, 2, 2 * 1.5**0.5, 2 * 2**0.5])
    np.testing.assert_allclose(forecast.error_quantiles(sizes, 0.9), expected, rtol=0.02)
    assert "past step 2" in forecast.bound_warnings(sizes, 0.9)[0]


def test_a_step_with_few_errors_borrows_its_neighbours():
    sizes = np.arange(1.0, 10)[None]
    assert forecast.error_quantiles(sizes, 0.8).tolist() == [8] * 9
    assert "only 9 past errors" in forecast.bound_warnings(sizes, 0.8)[0]
