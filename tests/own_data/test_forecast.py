import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.errors import UserError
from benchmarks.own_data.forecasters import Forecasters
from benchmarks.own_data.series import read_problem
from data_prep import DataError
from data_prep.user_files.series import Layout


def weekly_cycle(days=400):
    rng, angle = np.random.default_rng(0), 2 * np.pi * np.arange(days) / 7
    return pd.DataFrame(
        {
            "day": pd.date_range("2023-01-01", periods=days),
            "=1+1": 10_000 + 500 * np.sin(angle) + rng.normal(0, 50, days),
            "rate": np.cos(angle) + rng.normal(0, 0.1, days),
        }
    )


def test_forecast_continues_each_series_in_its_own_units(adaprl, write, tmp_path):
    whole = weekly_cycle(407)
    known, future = whole[:400], whole[400:]
    options = ("--horizon", 7, "--lookback", 14, "--seeds", 2, "--steps", 24, "--out", tmp_path)
    file = write(known.sample(frac=1, random_state=0))
    result = adaprl("forecast", file, "--date", "day", *options, "--json")

    written = pd.read_csv(tmp_path / "forecast.csv", parse_dates=["day"])
    assert list(written) == ["day", "'=1+1", "'=1+1_sigma", "rate", "rate_sigma"]
    assert written.day.tolist() == future.day.tolist()
    for column, name, noise in [("'=1+1", "=1+1", 50), ("rate", "rate", 0.1)]:
        np.testing.assert_allclose(written[column], future[name], atol=5 * noise)
        assert 0.7 * noise < written[f"{column}_sigma"].mean() < 2.5 * noise
    assert 0.85 < result["uncertainty"]["within_2_sigma"] <= 1

    values = known["=1+1"].to_numpy()
    errors = np.array([values[at : at + 7] - values[at - 1] for at in range(320, 394)])
    naive = next(each for each in result["methods"] if each["name"] == "last-value")["test"]
    assert naive["series"]["=1+1"]["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-5)
    assert naive["series"]["=1+1"]["rmse"] ** 2 == pytest.approx(np.mean(errors**2), rel=1e-5)
    season_change = np.abs(values[7:240] - values[:233]).mean()
    expected = np.abs(errors).mean() / season_change
    assert naive["series"]["=1+1"]["mase"] == pytest.approx(expected, rel=1e-5)
    assert (tmp_path / "forecast.png").read_bytes().startswith(b"\x89PNG")
    assert set(pd.read_csv(tmp_path / "forecast-series.csv").series) == {"'=1+1", "rate"}


def test_gaps_are_filled_from_the_past_and_never_scored(write):
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=100), "x": np.arange(100.0)})
    frame.loc[83, "x"] = np.nan
    problem = read_problem(write(frame.drop(81)), Layout(["day"]), horizon=5)
    actual, weight = Forecasters(problem, "mse", None).test.targets()
    assert actual[0, :, 0].tolist() == [80, 80, 82, 82, 84]
    assert np.sign(weight[0, :, 0]).tolist() == [1, 0, 1, 0, 1]
    assert any("2 missing values" in note for note in problem.summary["notes"])


def test_times_a_little_off_the_step_are_moved_onto_it(write):
    hours = pd.date_range("2024-01-01", periods=105, freq="h")
    late = pd.to_timedelta(3 * (np.arange(100) % 11 == 0), "min")
    frame = pd.DataFrame({"time": hours[:100] + late, "x": np.arange(100.0)})
    problem = read_problem(write(frame), Layout(["time"]), horizon=5)
    assert problem.learnt[0].next_times(5).tolist() == hours[100:].tolist()
    assert problem.learnt[0].values[:, 0].tolist() == list(range(100))


def test_later_rows_do_not_reach_training(write):
    frame = weekly_cycle()
    batches = []
    for shift in (0, 1000):
        frame.loc[240:, "rate"] += shift
        problem = read_problem(write(frame), Layout(["day"]), horizon=7)
        windows = Forecasters(problem, "mase", None).training.windows
        batches.append(windows.batch(torch.arange(len(windows))))
    torch.testing.assert_close(*batches, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t[:39], (), "needs 40 steps"),
        (lambda t: t, ("--horizon", 81), "at most 80"),
        (lambda t: t, ("--lookback", 300), "at most 232"),
        (lambda t: pd.concat([t, t[:1]]), (), "--repeats"),
        (lambda t: t.drop(range(100, 300)), (), "too irregular"),
        (lambda t: t.assign(rate=t.rate[:200]), ("--target", "rate", "--target", "=1+1"), "ended"),
        (lambda t: t[["day"]].assign(x=1), (), "constant"),
        (lambda t: t.assign(day=range(400)), (), "columns found"),
        (lambda t: t.join(pd.DataFrame(np.eye(400, 99)).add_prefix("x")), (), "limit is 100"),
    ],
)
def test_bad_input_gets_a_clear_error(change, options, message, adaprl, write, tmp_path):
    file = write(change(weekly_cycle()))
    with pytest.raises((UserError, DataError), match=message):
        adaprl("forecast", file, "--date", "day", "--horizon", 7, "--out", tmp_path, *options)


def test_the_forecast_never_overwrites_the_input(adaprl, write, tmp_path):
    file = write(weekly_cycle(), "forecast.csv")
    with pytest.raises(UserError, match="would overwrite an input"):
        adaprl("forecast", file, "--date", "day", "--horizon", 7, "--out", tmp_path)


def test_a_late_launch_gets_a_fitting_sigma_and_sales_stay_above_zero(adaprl, write, tmp_path):
    frame = weekly_cycle(200)[["day", "rate"]]
    frame = frame.assign(new=(50 + frame.rate) * (frame.index > 135), rate=frame.rate.clip(lower=0))
    options = ("--horizon", 7, "--lookback", 14, "--seeds", 2, "--steps", 20, "--out", tmp_path)
    found = adaprl("forecast", write(frame), "--date", "day", *options, "--method", "l2", "--json")
    assert max(found["forecast"]["sigma"]["new"]) < 3
    assert min(found["forecast"]["values"]["rate"]) >= 0
