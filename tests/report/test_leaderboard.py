"""The leaderboard and the mechanism, from made-up runs whose answer is known."""

import csv
from functools import partial

import pytest

from benchmarks.core.dataset import Description
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import plan
from benchmarks.harness.records import Records, new_record
from benchmarks.report import headline, mechanism_page
from benchmarks.report.headline import advice
from benchmarks.report.leaderboard_page import Suite, critical_difference
from benchmarks.report.study import open_studies
from benchmarks.report.writer import study_page
from benchmarks.studies import leaderboard
from benchmarks.studies.study import Block

CPU = StudyOptions("cpu")


def store(records, block, errors, skewness=0.0):
    """Each method's test error is 1 unless `errors` says otherwise."""
    dataset = block.rows[0].dataset
    if revision := records.revise_data(dataset, "cpu", Description("x", 9, 1, 1), False):
        records.add(revision)
    usual = {"validation": {"mse": 1.0}, "device": "cpu", "precision": "float32"}
    usual["residuals"] = {"skewness": skewness, "kurtosis": -skewness}
    for row in block.rows:
        scores = dict.fromkeys(("mse", "mae"), errors.get(row.method, 1.0))
        for spec in (spec for cell in row.cells for spec in plan(cell, CPU, lambda _: 1.0).needed):
            if spec.method == row.method:
                records.add(new_record(spec, "cpu", "x", test=scores, **usual))


def test_every_loss_gets_five_trials_after_the_schedule():
    blocks = leaderboard.blocks(CPU)
    assert sorted(len(block.rows) for block in blocks) == [9] * 8 + [15] * 30
    for block in (blocks[0], blocks[-1], blocks[10], leaderboard.mechanism(CPU)[0]):
        plans = [plan(row.cells[2], CPU, lambda _: 1.0) for row in block.rows]
        shared = set.intersection(*({spec.key for spec in each.trials} for each in plans))
        own = [[spec.key for spec in each.trials if spec.key not in shared] for each in plans]
        assert {len(keys) for keys in own} == {5}
        assert all(each.runs[0].key in keys for each, keys in zip(plans, own, strict=True))


@pytest.fixture(scope="module")
def records():
    """PRL's errors are 1/2, 1/4 … 1/32 of L2's, as the skew grows. A sixth table is unfinished."""
    stored = Records()
    *tables, begun = [x for x in leaderboard.blocks(CPU) if not x.rows[0].dataset.forecasts][:6]
    for number, block in enumerate(tables, start=1):
        store(
            stored,
            block,
            {"l2+prl": 0.5**number, "l1": 1 + number, "l2+adaprl": 1 - number / 99},
            number,
        )
    store(stored, Block("", begun.rows[:2]), {"l1": 0.001})
    return stored


def test_the_standings_by_hand(records):
    page = study_page(records, "cpu", "leaderboard")
    header, *_ = text = page.csv().splitlines()
    assert header == "suite,method,datasets,gain,low,high,median_gain,wins,mean_rank,relative_time"
    first, *_, last = csv.DictReader(text)
    assert (first["method"], first["datasets"], first["wins"]) == ("l2+prl", "5", "5")
    # The exponents have a mean of 3, give or take 2.776 × √2.5 / √5 = 1.963.
    expected = [100 * (1 - 0.5**exponent) for exponent in (3, 1.0368, 4.9632, 3)]
    assert [float(first[x]) for x in ("gain", "low", "high", "median_gain")] == pytest.approx(
        expected, 1e-3
    )
    assert (first["mean_rank"], last["method"], last["mean_rank"]) == ("1", "l1", "15")
    assert "Tables: 5 of 30 data sets" in page.markdown()


def test_the_critical_difference_is_demsars():
    # JMLR 7, 2006: four classifiers on 14 data sets.
    assert critical_difference(4, 14) == pytest.approx(1.25, abs=0.005)


def test_the_mechanisms_answers_and_its_check_on_real_tables(records):
    stored = Records(records)
    store(stored, leaderboard.mechanism(CPU)[0], {"l2+prl": 0.8, "l2+adaprl": 0.9, "l1": 0.5})
    page = study_page(stored, "cpu", "mechanism").markdown()
    assert "+20.00% (+20.00 to +20.00): helps | -12.50% (-12.50 to -12.50): hurts | L1 |" in page
    (prl,) = (line for line in page.splitlines() if line.startswith("| L2 + PRL | 5 |"))
    assert "| +1.00 (p = " in prl and "): shown | -1.00" in prl and prl.endswith("not shown |")


def test_a_kind_of_noise_is_judged_over_its_conditions_and_the_rule_waits_for_all():
    stored, blocks = Records(), leaderboard.mechanism(CPU)
    for number, block in enumerate(blocks):
        if block is blocks[-1]:
            assert not mechanism_page.conclusion(open_studies(stored, "cpu")("mechanism"))
        noise = block.rows[0].cells[0].variant["noise"]
        # Under skewed noise PRL's errors are 1/4 and 1 in turn, whose geometric mean is 1/2.
        prl = {"skewed": (0.25, 1.0)[number % 2], "varying": 0.9}.get(noise, 1.0)
        store(stored, block, {"l2+prl": prl, "l2+adaprl": 0.8 if noise == "varying" else prl})
    page = study_page(stored, "cpu", "mechanism").markdown()
    assert "the pairs help under skewed and varying noise; σ, under varying noise." in page
    assert "| skewed | +50.00% (+50.00 to +50.00): helps | +0.00%" in page


def test_the_finding_says_that_a_suite_is_unfinished(records):
    suite = Suite(open_studies(records, "cpu")("leaderboard"), forecasts=False)
    # AdaPRL's errors are 98/99 … 94/99 of L2's.
    assert headline.standings(suite) == (
        "Over 5 tables so far",
        "AdaPRL +3.0% (helps); best, L2 + PRL +87.5% (helps).",
    )
    assert advice([], [], [suite]) == ""


@pytest.mark.parametrize(
    ("prl", "trees", "said"),
    [
        ((0.8, 0.81, 0.82), 0.9, "for tables, L2 + PRL."),
        ((0.8, 0.81, 0.82), 0.5, "for tables, gradient boosting, or else L2 + PRL."),
        # Its t of 6.1 has p = 0.025, which one loss in thirteen reaches by chance too often.
        ((0.8, 0.85, 0.88), 1.0, "for tables, L2."),
    ],
)
def test_a_finished_suite_gives_the_advice(prl, trees, said):
    stored = Records()
    tables = [x for x in leaderboard.blocks(CPU) if not x.rows[0].dataset.forecasts][:3]
    for number, (block, error) in enumerate(zip(tables, prl, strict=True)):
        store(stored, block, {"l2+prl": error, "l1": 1 + number})
        for spec in map(partial(leaderboard.baselines_run, options=CPU), block.rows[0].cells):
            stored.add(new_record(spec, "cpu", "x", yardsticks={"boosting": {"mse": trees}}))
    study = open_studies(stored, "cpu")("leaderboard")
    study.blocks, study.rows = tables, [row for block in tables for row in block.rows]
    suite = Suite(study, forecasts=False)
    assert suite.gain("l2+prl").low > 0
    assert advice([], [], [suite]).startswith(said)
