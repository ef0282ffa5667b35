import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.errors import UserError
from benchmarks.own_data.forecasters import Forecasters
from benchmarks.own_data.series import read_problem
from data_prep import DataError
from data_prep.user_files.series import Layout

LONG = Layout(["month"], ["shop"], ["sales"])
CHEAP = ("--seeds", 2, "--steps", 30)


def shops(lengths, end="2024-12"):
    """Shop k sells about 10^(k mod 4) a month, with a yearly cycle and 3% noise."""
    rng, parts = np.random.default_rng(0), []
    for number, length in enumerate(lengths):
        months = pd.date_range(end=end, periods=length, freq="MS")
        cycle = 1 + 0.5 * np.sin(np.pi * months.month / 6)
        sales = 10 ** (number % 4) * cycle * rng.normal(1, 0.03, length)
        parts.append(pd.DataFrame({"shop": f"s{number:02}", "month": months, "sales": sales}))
    return pd.concat(parts, ignore_index=True)


def test_a_panel_is_forecast_series_by_series_with_bounds(adaprl, write, tmp_path):
    whole = shops([30, *range(60, 104, 4), 11], end="2025-06")
    known, future = whole[whole.month < "2025"], whole[whole.month >= "2025"]
    words = ("--date", "month", "--id", "shop", "--target", "sales", "--horizon", 6, *CHEAP)
    file = write(known.assign(staff=3).sample(frac=1, random_state=0))
    result = adaprl("forecast", file, *words, "--interval", 0.9, "--out", tmp_path, "--json")

    written = pd.read_csv(tmp_path / "forecast.csv", parse_dates=["month"])
    assert list(written) == ["shop", "month", "sales", "sales_sigma", "sales_lower", "sales_upper"]
    assert written[["shop", "month"]].to_numpy().tolist() == future.to_numpy()[:, :2].tolist()
    learnt, actual = written[:-6], future.sales[:-6].to_numpy()
    assert np.median(abs(learnt.sales / actual - 1)) < 0.05
    assert 0.8 < ((learnt.sales_lower <= actual) & (actual <= learnt.sales_upper)).mean() < 1
    assert np.median((learnt.sales_upper - learnt.sales_lower) / actual) < 0.4
    assert written.sales[-6:].tolist() == pytest.approx([known.sales.iloc[-1]] * 6)
    assert any("shorter than 24" in note and "s12" in note for note in result["notes"])
    assert {"ets", "theta", "average"} < {each["name"] for each in result["methods"]}
    assert (result["metric"], result["split"]["unit"]) == ("mase", "series")


def test_the_forecast_has_learnt_from_the_latest_steps(write):
    months = pd.date_range("2015", periods=100, freq="MS")
    sales = np.random.default_rng(0).normal(100, 10, 100)
    frame = pd.DataFrame({"shop": "a", "month": months, "sales": sales})
    methods = Forecasters(read_problem(write(frame), LONG, 3), "mse", 5)
    constant, latest = methods.statistical("constant", 0), methods.data.latest()
    found = [x.predict(latest)[0, 0, 0] for x in (constant, constant.refit())]
    assert found == pytest.approx([sales[:60].mean(), sales.mean()])
    assert (
        methods.data.for_training(2, 1000).steps.max() == 97 and methods.training.steps.max() == 57
    )


def test_windows_stay_in_their_series_and_short_ones_get_fewer_origins(write):
    frame = shops([24, 100]).assign(sales=lambda rows: 1000.0 + rows.index)
    methods = Forecasters(read_problem(write(frame), LONG, 6), "mase", None)
    validation = methods.validation

    def inputs(origins):
        past = origins.windows.batch(torch.arange(len(origins.steps))).inputs[0].mT.numpy()
        return past * methods.data.unit[origins.series] + methods.data.mean[origins.series]

    assert [list(at) for at in validation.by_series(validation.steps)] == [
        [14],
        list(range(60, 75)),
    ]
    past, weight = inputs(validation), validation.targets()[1]
    assert (weight[0, :, 0] > 0).tolist() == [True] * 5 + [False]
    assert weight[0].sum() == pytest.approx(weight[1:].sum())
    first = past[0, :, 0] - 1000
    np.testing.assert_allclose(first, [*range(2, 12), *range(12), *range(14)], atol=1e-3)
    seen = inputs(methods.training)
    own_start = np.where(methods.training.series == 0, 1000, 1024)
    assert (seen.max(axis=(1, 2)) < own_start + methods.training.steps).all()


def test_odd_series_get_a_simple_forecast_and_stop_nothing(adaprl, write, tmp_path):
    frame = shops([48, 48, 48, 48, 1])
    frame.loc[frame.shop == "s01", "sales"] = 7.0
    frame = frame[(frame.shop != "s02") | (frame.index % 2 == 1)]
    frame = frame[(frame.shop != "s03") | (frame.month < "2024")]
    frame = frame.assign(region="=north", units=frame.sales.where(frame.shop != "s04") * 2)
    words = ("--date", "month", "--id", "region", "--id", "shop", "--horizon", 2, *CHEAP)
    run = adaprl("forecast", write(frame), *words, "--method", "ets", "--out", tmp_path)
    assert all(x in run.stdout for x in ("are constant", "25% missing", "end at different times"))
    written = pd.read_csv(tmp_path / "forecast.csv").set_index("shop")
    assert written.sales.notna().all() and set(written.region) == {"'=north"}
    assert written.loc["s01", ["sales", "units"]].to_numpy().tolist() == [[7, 14]] * 2
    assert written.month["s03"].tolist() == ["2024-01-01", "2024-02-01"]


def test_ids_that_differ_in_case_are_one_series_unless_they_overlap(write):
    frame = shops([30, 30])
    typed = frame.assign(shop=frame.shop.where(frame.index % 7 > 0, frame.shop.str.upper()))
    assert [x.key for x in read_problem(write(typed), LONG, 2).learnt] == [("s00",), ("s01",)]
    twins = frame.assign(shop=frame.shop.map({"s00": "a", "s01": "A"}))
    assert [x.key for x in read_problem(write(twins), LONG, 2).learnt] == [("A",), ("a",)]


@pytest.mark.parametrize(
    ("times", "step", "following"),
    [
        (pd.date_range(end="2024-01-31", periods=48, freq="BME"), None, "2024-02-29 2024-03-31"),
        (
            [pd.Timestamp("2020-03-30") + pd.DateOffset(months=k) for k in range(48)],
            None,
            "2024-03-30 2024-04-30",
        ),
        (
            pd.date_range("2024-01-01", periods=48, freq="7D")
            + pd.to_timedelta([0, 1, 2, 0] * 12, "D"),
            "week",
            "2024-12-02 2024-12-09",
        ),
    ],
)
def test_months_may_sit_on_any_day_and_a_step_may_be_stated(times, step, following, write):
    file = write(pd.DataFrame({"day": times, "x": np.arange(48)}))
    (history,) = read_problem(file, Layout(["day"], step=step), 2).learnt
    assert history.next_times(2).astype(str).tolist() == following.split()
    assert history.observed.all() and len(history) == 48


@pytest.mark.parametrize(
    ("lengths", "options", "message"),
    [
        ([30, 30], (), "tell them apart with --id"),
        ([5, 9], ("--id", "shop"), "shorter than 24 steps: 2"),
        ([30], ("--id", "shop", "--horizon", 18), "at most 17"),
        ([30], ("--id", "shop", "--target", "shop"), "only one role"),
        ([30], ("--id", "shop", "--step", "15m"), "--step takes"),
        ([30], ("--id", "store"), "no column 'store'"),
    ],
)
def test_bad_input_gets_a_clear_error(lengths, options, message, adaprl, write, tmp_path):
    words = ("--date", "month", "--horizon", 3, "--out", tmp_path)
    with pytest.raises((UserError, DataError), match=message):
        adaprl("forecast", write(shops(lengths)), *words, *options)


def test_an_empty_id_column_is_named(write):
    frame = pd.DataFrame({"shop": "", "month": ["2024-01-01", "2024-02-01"], "sales": 1.5})
    with pytest.raises(DataError, match="'shop' is empty"):
        read_problem(write(frame), LONG, 2)


def test_too_many_series_are_refused(write):
    frame = pd.DataFrame({"shop": range(10_001), "month": "2024-01-01", "sales": 1.5})
    with pytest.raises(DataError, match="10,001 series, and the limit is 10,000"):
        read_problem(write(frame), LONG, 2)
