"""The leaderboard, the mechanism and the forecasting losses, from made-up runs."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from benchmarks.analysis import leaderboard as ranking
from benchmarks.analysis.verdicts import holm, signed_rank
from benchmarks.catalog.plugin_files import PluginPart
from benchmarks.core.dataset import Description
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import plan
from benchmarks.harness.records import Records, new_record
from benchmarks.report import rankings
from benchmarks.report.document import Image, Page
from benchmarks.report.headline import advice, advice_on_mae, finding
from benchmarks.report.loss_page import loss_page
from benchmarks.report.study import open_studies
from benchmarks.report.writer import study_page
from benchmarks.studies import forecasting, leaderboard, study

CPU = StudyOptions("cpu")
TABLES = ("abalone", "airfoil", "ames", "concrete", "diamonds", "pol", "protein", "fertility")
TABLES += ("king-county", "house-16h", "airfares", "london-exams")


@pytest.fixture
def small(monkeypatch):
    """Twelve tables with two repeats each."""
    size = replace(study.size_of(CPU), leaderboard_data=TABLES, splits=2)
    monkeypatch.setitem(study._SIZES, "cpu", size)


def store(records, block, errors, options=CPU, constant=9.0, boosting=1.0, validation=None):
    """Each method's test error is 1, unless `errors` has a number or a function of the spec."""
    dataset, validation = block.rows[0].dataset, validation or (lambda _: 1.0)
    if revision := records.revise_data(dataset, "cpu", Description("x", 9, 1, 1), False):
        records.add(revision)
    usual = {"device": "cpu", "precision": "float32", "best_epoch": 1, "epochs": 4}
    usual["residuals"] = dict.fromkeys(("skewness", "kurtosis"), errors.get("skewness", 0))
    for row in block.rows:
        for spec in (x for cell in row.cells for x in plan(cell, options, validation).needed):
            error = errors.get(spec.method, 1.0)
            error = error(spec) if callable(error) else error
            scores = {"test": {"mse": error, "mae": error**0.5, "kendall_tau": 1 - error / 2}}
            scores["validation"] = {"mse": validation(spec), "mae": 1.0}
            records.add(new_record(spec, "cpu", "x", **scores, **usual))
    for cell in block.rows[0].cells if dataset.name in TABLES else ():
        scores = {"boosting": {"mse": boosting}, "constant": {"mse": constant}}
        spec = leaderboard.baselines_run(cell, options)
        records.add(new_record(spec, "cpu", "x", yardsticks=scores, on_validation=scores))


def suite_of(records):
    (suite,) = rankings.rankings_of(open_studies(records, "cpu")("leaderboard"))
    return suite


def test_every_loss_gets_nine_trials_and_then_three_fresh_seeds():
    blocks = leaderboard.blocks(CPU)
    shapes = sorted((len(x.rows), len(x.rows[0].cells)) for x in blocks)
    assert shapes == [(14, 3)] * 32 + [(14, 5)] * 20 + [(16, 5)] * 30
    for block in (blocks[0], blocks[-1], blocks[10], leaderboard.mechanism(CPU)[0]):
        for row in block.rows:
            found = plan(row.cells[2], CPU, lambda _: 1.0)
            own = {spec.key for spec in found.trials if spec.method == row.method}
            assert len(own) == {"l2": 18, "l2-pair": 0}.get(row.method, 9)
            assert {spec.seed for spec in found.trials} == {0}
            assert [spec.seed for spec in found.runs] == [1, 2, 3]


def test_l2_chooses_the_length_and_decay_and_each_loss_its_own_rate():
    def error(spec):
        settings = spec.settings
        best = {"epochs": 160, "learning_rate": 0.002, "weight_decay": 1.0}
        if spec.method != "l2":
            best = {"epochs": 40, "learning_rate": 0.02, "weight_decay": 0.01, "alpha": 3.0}
        return sum(settings.get(key) != value for key, value in best.items())

    block = next(x for x in leaderboard.blocks(CPU) if x.datasets[0].name == "abalone")
    keys = ("epochs", "learning_rate", "weight_decay", "alpha")
    chosen = {
        method: [plan(block.row(method).cells[0], CPU, error).runs[0].settings.get(x) for x in keys]
        for method in ("l2-pair", "l2+prl", "l1")
    }
    assert chosen == {
        "l2-pair": [160, 0.002, 1.0, None],
        "l2+prl": [160, 0.02, 1.0, 3.0],
        "l1": [160, 0.02, 0.01, None],
    }


@pytest.mark.parametrize("count", [6, 11, 30, 50])
def test_the_signed_rank_test_and_its_interval_are_scipys(count):
    values = np.random.default_rng(count).standard_t(3, count) + 0.4

    def p_value(centre):
        return stats.wilcoxon(values - centre, method="exact").pvalue

    _, low, high, found = signed_rank(values)
    assert found == pytest.approx(p_value(0))
    assert p_value(low - 1e-9) <= 0.05 < p_value(low + 1e-9)
    assert p_value(high + 1e-9) <= 0.05 < p_value(high - 1e-9)


def test_few_values_zeros_and_holms_correction_by_hand():
    # The means of the pairs are 1, 1.5, 2, 5, 5.5 and 9.
    assert signed_rank(np.array([1.0, 2, 9])) == (3.5, -np.inf, np.inf, 0.25)
    assert signed_rank(np.zeros(9)) == (0, 0, 0, 1)
    assert list(holm([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_the_standings_by_hand(small):
    records = Records()
    *tables, void, begun = leaderboard.blocks(CPU)
    for number, block in enumerate(tables, start=1):
        # The tuning seed's test errors must count for nothing.
        errors = {"l2+prl": lambda x, k=number: 0.5**k if x.seed else 9, "l1": 1 + number}
        errors |= {"gar": 1 - (number - 1.4) / 50, "skewness": number}
        store(
            records,
            block,
            errors | {"placebo": errors["gar"], "l2+adaprl": 1 + number % 3 / 99 - 0.01},
        )
    store(records, void, {"l1": 0.001}, constant=1.05)
    store(records, replace(begun, rows=begun.rows[:2]), {"l1": 0.001})
    page = study_page(records, "cpu", "leaderboard")
    header, *_ = text = page.csv().splitlines()
    assert header.startswith("suite,method,datasets,gain,low,high,median_gain,wins,mean_rank,rel")
    rows = {(x["method"], x["baseline"], x["metric"]): x for x in csv.DictReader(text)}
    prl = rows["l2+prl", "l2", "mse"]
    # Of the 55 means of two exponents from 1 to 10, the ninth from each end bound the interval.
    expected = [100 * (1 - 0.5**exponent) for exponent in (5.5, 3, 8, 5.5)]
    assert [float(prl[x]) for x in ("gain", "low", "high", "mean_gain")] == pytest.approx(expected)
    assert (prl["datasets"], prl["wins"], prl["mean_rank"]) == ("10", "10", "1")
    # Ten wins have p = 2/1024, and 13 losses are tested.
    assert float(prl["p_value"]) == pytest.approx(13 * 2 / 1024, 1e-4)
    verdicts = {x: rows[x, "l2", "mse"]["verdict"] for x in ("l2+prl", "l1", "barron", "placebo")}
    assert list(verdicts.values()) == ["helps", "hurts", "no effect", "helps"]
    assert float(rows["placebo", "l2", "mse"]["p_value"]) == pytest.approx(4 / 1024, 1e-4)
    assert float(rows["gar", "l2", "mse"]["p_value"]) == pytest.approx(11 * 4 / 1024, 1e-4)
    assert float(rows["l2+prl", "l2+l1", "mse"]["p_value"]) == pytest.approx(2 / 1024, 1e-4)
    assert float(rows["l1", "l2", "kendall_tau"]["gain"]) == pytest.approx(-5.5 / 2)
    assert "On 10 tables so far (of 12), L2's MSE is beaten by L2 + PRL" in page.conclusion
    # Each MAE is the root of the MSE, so the typical exponent is 2.75.
    assert "; L2's MAE is beaten by L2 + PRL (+85.1%) and GAR" in page.conclusion
    assert page.conclusion.endswith(
        "The tables so far are no random sample, so their verdicts may change."
    )
    assert "of the 13 losses. The placebo wins" in page.markdown()
    assert f"on validation: {void.title}." in page.markdown()
    assert f"stored: {begun.title}. To run" in page.markdown()
    assert (
        "| L2 + PRL | Size of the skew | +1.00 |"
        in study_page(records, "cpu", "mechanism").markdown()
    )

    (image,) = (part for part in page.parts if isinstance(part, Image))
    axis = image.draw().axes[0]
    dots = np.concatenate([each.get_offsets()[:, 0] for each in axis.collections])
    assert (
        axis.get_xlim()[0] < dots.min() == pytest.approx(-1000) and dots.max() < axis.get_xlim()[1]
    )


@pytest.mark.parametrize(
    ("wins", "pair", "boosting", "said"),
    [
        (12, 0.95, 0.95, "the best loss is AdaPRL without uncertainty, which gains 10.0%"),
        (12, 1.0, 0.5, "which gains 10.0%; gradient boosting does better"),
        (9, 0.99, 1.0, "no loss is shown to lower squared error, but averaging two networks does"),
        (9, 1.0, 1.0, "no loss is shown to lower squared error; try AdaPRL without uncertainty"),
        (0, 1.0, 1.0, "no loss is shown to lower squared error"),
    ],
)
def test_the_advice_claims_only_what_is_decided(small, wins, pair, boosting, said):
    records = Records()
    for number, block in enumerate(leaderboard.blocks(CPU)):
        errors = {"l2+prl": 0.9 if number < wins else 1.12, "l2-pair": pair}
        store(records, block, errors, boosting=boosting)
    suite = suite_of(records)
    assert advice(suite).endswith(said)
    assert finding(open_studies(records, "cpu")).startswith(f"On 12 tables, {advice(suite)}.")
    in_mae = "To lower absolute error, train with AdaPRL without uncertainty on tables."
    assert advice_on_mae([suite]) == (in_mae if wins == 12 else "")


def test_the_advice_says_that_a_bare_name_is_a_loss(small):
    records = Records()
    for block in leaderboard.blocks(CPU):
        store(records, block, {"barron": 0.9})
    said = "To lower absolute error, train with the Barron loss on tables."
    assert advice_on_mae([suite_of(records)]) == said


def test_a_kind_of_noise_is_judged_over_its_draws_once_it_has_them_all():
    records, blocks = Records(), leaderboard.mechanism(CPU)
    repeats = [cell.variant["repeat"] for block in blocks for cell in block.rows[0].cells]
    assert len(set(repeats)) == 16 * 6
    for number, block in enumerate(blocks[8:13]):
        # Under skewed noise PRL's errors are 1/4 and 1/16 in turn, and L2 + L1's are 1/2.
        store(records, block, {"l2+prl": (1 / 4, 1 / 16)[number % 2], "l2+l1": 0.5})
    page = study_page(records, "cpu", "mechanism")
    assert "in place of an L1 term helps by 75.0% under skewed noise." in page.conclusion
    assert "in place of a shuffled one has no effect under skewed noise." in page.conclusion
    assert {row["draws"] for row in page.data} == {24} and "11 of 16 conditions" in page.markdown()


def test_l1s_share_of_a_gain_is_taken_on_the_losss_own_horizons():
    records = Records()

    def l1(spec):
        return (0.9 if spec.settings["horizon"] in (96, 336) else 0.5) + spec.seed / 1e6

    for block in forecasting.loss_blocks(CPU):
        if block.title == "ETTh2, iTransformer":
            store(records, block, {"l1": l1, "fredf": 0.8})
    page = study_page(records, "cpu", "forecast-losses")
    said = "plain L1 gains +30.0% in test MSE over L2 (helps), and it is beaten by"
    assert said in page.conclusion
    assert "it gains +0.0% in validation MSE over L2 (no effect), and no other" in page.conclusion
    line = next(row for row in page.tables[0].rows if row[1] == "FreDF (horizons 96 and 336)")
    assert (line[2], line[6], line[-1]) == ("+20.00", "+11.11", "50%")


def test_the_forecasting_page_shows_the_rate_that_each_loss_chose():
    def validation(spec):
        return abs(spec.settings["learning_rate"] - (0.001 if spec.method == "l1" else 0.01)) + 1

    records = Records()
    for block in forecasting.loss_blocks(CPU):
        if block.title == "ETTh2, DLinear":
            store(records, block, {}, validation=validation)
    table = study_page(records, "cpu", "forecast-losses").tables[-1]
    rates = dict(zip(table.headers, table.rows[0], strict=True))
    assert (rates["Data"], rates["L1"], rates["L2"]) == ("ETTh2", "0.001", "0.01")


def with_plugin(name, **more):
    part = PluginPart(name, f"{name}.py", "0" * 64, {"beta": [0.1, 0.5, 0.9]}, title=name.upper())
    return StudyOptions("cpu", methods=[name], plugins=[part], **more)


def test_the_page_of_a_users_loss(small):
    records, options = Records(), with_plugin("mine", baselines=["l1", "boosting"])
    records.add(records.revise_options("leaderboard", options))

    def error(spec):
        return 1 - spec.settings.get("mine.beta", 0) / 10 + spec.settings["repeat"] / 1e9

    for block in leaderboard.blocks(options):
        errors = {"mine": error, "l1": lambda x: 0.7 + x.settings["repeat"] / 5}
        store(records, block, errors, options, boosting=0.95, validation=error)
    loss_page(page := Page(""), "mine", "mine", [open_studies(records, "cpu")("leaderboard")])
    assert "MINE ranks 2 of 15 in MSE and gains +9.00% over L2" in page.conclusion
    assert page.conclusion.endswith("to beat 13 of the other losses, and to lose to 1.")
    text = page.markdown()
    assert (
        "| Abalone | **0.8000 ± 0.1414** | 0.9500 ± 0.0000 | 0.9100 ± 0.0000 |".lower()
        in text.lower()
    )
    assert "| 0.5 | +5.00 | +5.00 | 0 |" in text and "| 0.9 | +9.00 | +9.00 | 24 |" in text
    assert "0.9 in 24 of 24, lies on the edge" in text and "`--set mine.beta=0.1,0.5,0.9`" in text
    assert r"\textbf{0.8000 $\pm$ 0.1414}" in page.latex("mine")
    assert r"\label{tab:mine-1}" in page.latex("mine")


def test_a_second_plugin_keeps_the_firsts_rows_though_they_ran_on_other_tables(small):
    records = Records()
    for name, tables in {"first": slice(0, 2), "second": slice(1, 4)}.items():
        options = with_plugin(name)
        records.add(records.revise_options("leaderboard", options))
        for block in leaderboard.blocks(options)[tables]:
            store(records, block, {name: 0.5}, options)
    table = ranking(open_studies(records, "cpu")("leaderboard").table).set_index("method")
    assert list(table.loc[["first", "second", "l1"], "datasets"]) == [2, 3, 4]
    # Other settings make other runs, which the earlier losses do not have.
    records.add(records.revise_options("leaderboard", with_plugin("third", seeds=5)))
    assert records.options("leaderboard", "cpu").methods == ["third"]
