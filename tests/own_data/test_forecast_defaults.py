"""Files on which a careless default would give a wrong forecast."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.errors import UserError
from benchmarks.own_data import smoothing
from benchmarks.own_data.forecasters import Forecasters
from benchmarks.own_data.series import read_problem
from data_prep import DataError
from data_prep.user_files.series import Layout

QUICK = ("--seeds", 2, "--steps", 20, "--json")
PARTS = {"date": ["Tag"], "ids": ["Teil"], "targets": ["Menge"]}


def stacked(values, freq="D"):
    """A long table with a series for each column of `values`."""
    wide = pd.DataFrame(values, pd.date_range("2022-01-01", periods=len(values), freq=freq))
    long = wide.add_prefix("t").rename_axis(index="Tag", columns="Teil").stack()
    return long.rename("Menge").reset_index()


def demand(days, parts, share):
    rng = np.random.default_rng(1)
    return (rng.random((days, parts)) < share) * rng.integers(1, 6, (days, parts))


def test_slow_sellers_get_forecasts_that_add_up(adaprl, write, tmp_path):
    values = demand(150, 5, share=0.2)
    file = write(stacked(values), sep=";")
    words = ("--date", "Tag", "--id", "Teil", "--horizon", 10, "--out", tmp_path)
    result = adaprl("forecast", file, *words, *QUICK)
    total = sum(sum(each["values"]["Menge"]) for each in result["forecast"]["series"])
    assert total == pytest.approx(10 * 5 * 0.2 * 3, rel=0.3)
    assert result["metric"] == "mse"
    assert not {"l1", "huber"} & {each["name"] for each in result["methods"]}


def test_a_rare_slow_seller_gets_its_mean_and_leaves_the_metric_alone(adaprl, write, tmp_path):
    values = np.hstack([demand(60, 1, share=0.3), 50 + demand(60, 24, share=1)])
    words = ("--date", "Tag", "--id", "Teil", "--horizon", 7, "--method", "l1", "--out", tmp_path)
    result = adaprl("forecast", write(stacked(values)), *words, *QUICK)
    assert result["metric"] == "mase"
    forecast = result["forecast"]["series"][0]["values"]["Menge"]
    assert np.mean(forecast) == pytest.approx(values[:, 0].mean(), rel=0.3)


@pytest.mark.parametrize("share", [0.07, 0.4, 0.85])
def test_counts_with_no_row_for_zero_need_absent(share, write):
    values = demand(400, 3, share)
    file = write(stacked(values).query("Menge > 0"), sep="\t")
    with pytest.raises(UserError, match=r"step of 1 day.*--absent zero.*--absent unknown"):
        read_problem(file, Layout(**PARTS), 5)
    zero, unknown = (read_problem(file, Layout(**PARTS, absent=x), 5) for x in ("zero", "unknown"))
    end = np.flatnonzero(values.any(axis=1))[-1] + 1
    for sales, filled, gapped in zip(values.T, zero.learnt, unknown.learnt, strict=True):
        assert filled.values[:, 0].tolist() == np.trim_zeros(sales[:end], "f").tolist()
        assert gapped.values[gapped.observed].tolist() == sales[sales > 0].tolist()


def test_counts_left_empty_for_zero_need_absent_too(write):
    values = np.hstack([demand(90, 1, share=0.5), demand(90, 1, share=0.9) + 0.0])
    values[[0, -1]] = 1
    frame = pd.DataFrame(values, columns=["a", "b"]).replace(0, np.nan)
    dated = frame.assign(t=pd.date_range("2020", periods=90))
    with pytest.raises(UserError, match=r"'a' is often empty.*--absent zero.*--absent unknown"):
        read_problem(write(dated), Layout(["t"]), 5)
    file = write(dated[values.any(axis=1)])  # a pivot table has no row for a day without sales
    for absent, expected in (("zero", values), ("unknown", frame)):
        (series,) = read_problem(file, Layout(["t"], absent=absent), 5).learnt
        np.testing.assert_array_equal(series.values, expected)


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t[t.index % 30 > 0],  # as few as holidays
        lambda t: t.drop(range(100, 140)),  # one outage
        lambda t: t[t.index % 8 > 0].assign(Menge=t.Menge - 1),  # zeros are written
        lambda t: t[t.index % 8 > 0].assign(Menge=t.Menge + 0.5, shop=12),  # no counts
    ],
)
def test_other_gaps_are_unknown_without_a_question(change, write):
    file = write(change(stacked(demand(300, 1, share=1))))
    assert not read_problem(file, Layout(["Tag"]), 5).learnt[0].observed.all()


def monthly_sales(series):
    return np.random.default_rng(0).normal(1000, 30, (50, series)).round()


@pytest.mark.parametrize(("series", "fallen"), [(1, 1), (12, 1), (40, 40)])
def test_a_last_step_that_may_be_partial_needs_last(series, fallen, write):
    values = monthly_sales(series)
    values[-1, :fallen] = 310
    file = write(stacked(values, "MS"))
    with pytest.raises(UserError, match=r"to 310.*--last drop.*--last keep"):
        read_problem(file, Layout(**PARTS), 3)
    for last, steps, following in (("drop", 49, "2026-02-01"), ("keep", 50, "2026-03-01")):
        first = read_problem(file, Layout(**PARTS, last=last), 3).learnt[0]
        assert first.values[:, 0].tolist() == values[:steps, 0].tolist()
        assert first.next_times(1)[0] == pd.Timestamp(following)


def test_a_partial_step_shows_in_the_total_of_noisy_series(write):
    values = np.random.default_rng(0).poisson(2, (50, 60))
    values[-1] //= 3
    with pytest.raises(UserError, match="in total falls"):
        read_problem(write(stacked(values, "MS")), Layout(**PARTS), 3)


@pytest.mark.parametrize(("series", "low"), [(1, [1, 13, 25, 37, 49]), (1, [20, 49]), (40, [49])])
def test_a_seasonal_a_known_or_a_lone_fall_is_data(series, low, write):
    values = monthly_sales(series)
    values[low, 0] = 310
    assert (
        read_problem(write(stacked(values, "MS")), Layout(**PARTS), 3).learnt[0].values[-1] == 310
    )


def test_unlike_series_get_their_own_bounds(adaprl, write, tmp_path):
    noise = np.random.default_rng(0).normal(size=(900, 4))
    frame = pd.DataFrame(noise[:, 1:], columns=list("abc")).assign(drift=noise[:, 0].cumsum())
    file = write(frame.assign(t=pd.date_range("2020", periods=900, freq="W")))
    words = ("--date", "t", "--horizon", 16, "--lookback", 16, "--method", "last-value")
    sigma = adaprl("forecast", file, *words, "--out", tmp_path, *QUICK)["forecast"]["sigma"]
    assert 3 < sigma["drift"][-1] < 6  # a walk's grows to √16
    assert all(0.8 < sigma[name][-1] < 1.8 for name in "abc")


@pytest.mark.parametrize("method", ["ets", "theta"])
@pytest.mark.parametrize("later", [0.0, -5.0])
def test_a_later_zero_changes_no_earlier_forecast(method, later):
    steps = np.arange(72)
    values = (20 + steps) * (1 + 0.6 * np.sin(steps * np.pi / 2))
    values *= np.random.default_rng(0).normal(1, 0.02, 72)
    fits = [smoothing.fit(method, x, 44, 4) for x in (values, np.where(steps == 60, later, values))]
    assert fits[0].multiplies
    np.testing.assert_array_equal(*(each.forecast(np.arange(44, 61), 6) for each in fits))
    assert np.isfinite(fits[1].forecast(np.arange(61, 73), 6)).all()


def test_the_naive_forecasts_of_large_numbers_are_exact(write):
    values = np.random.default_rng(0).uniform(1e11, 2e11, (48, 1)).round(2)
    methods = Forecasters(read_problem(write(stacked(values, "MS")), Layout(["Tag"]), 4), "mse", 1)
    forecast = methods.statistical("last-season", 0).refit().predict(methods.data.latest())
    assert forecast[0].tolist() == values[-12:-8].tolist()


def test_dates_across_the_top_give_a_series_for_each_row(write):
    values = monthly_sales(3)
    months = pd.date_range("2019-03", periods=50, freq="MS").strftime("%b %Y")
    frame = pd.DataFrame(values.T, columns=months).assign(Total=values.sum(axis=0))
    frame.insert(0, "Branch", ["east", "north", "west"])
    frame.iloc[1, 1:6] = np.nan
    problem = read_problem(write(frame, sep=";"), Layout([], ["Branch"]), 2)
    expected = [values[:, 0], values[5:, 1], values[:, 2]]
    assert [x.values[:, 0].tolist() for x in problem.learnt] == [x.tolist() for x in expected]
    assert problem.learnt[0].next_times(1)[0] == pd.Timestamp("2023-05-01")
    with pytest.raises(DataError, match="repeats 2019-08-01"):
        read_problem(write(frame.assign(Branch="east")), Layout([], ["Branch"]), 2)
    with pytest.raises(UserError, match=r"--date.*--id"):
        read_problem(write(frame), Layout([]), 2)


def test_columns_that_ended_or_began_late_are_named_and_the_rest_go_on(write):
    frame = pd.DataFrame(np.random.default_rng(0).random((200, 4)) + 5, columns=list("abcd"))
    frame = frame.assign(a=frame.a[:60], b=frame.b[:180], c=frame.c[120:], d=frame.d[:198])
    file = write(frame.assign(t=pd.date_range("2020", periods=200), e=frame.index + 0.5))
    problem = read_problem(file, Layout(["t"]), 5)
    assert problem.channels == ["d", "e"]
    assert sum("'a', 'b', 'c'" in note for note in problem.summary["notes"]) == 1
