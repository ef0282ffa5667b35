"""Verdicts from made-up runs whose answer is known."""

import pytest

from benchmarks.catalog.index import BUILT_IN
from benchmarks.core.dataset import Description
from benchmarks.core.spec import RunSpec
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import Cell, plan
from benchmarks.harness.records import Records, new_record
from benchmarks.report.study import open_studies
from benchmarks.report.summary_page import verdict_lines
from benchmarks.report.writer import study_page, write_reports
from benchmarks.studies import forecasting, tasks
from benchmarks.studies.index import STUDIES

CPU, CONSTANT = StudyOptions("cpu"), 2.0


def stored(errors, name="kuairec-sample", records=None, maes=None):
    """`errors` gives each method's test error, as a number or from the seed."""
    records, dataset = records or Records(), BUILT_IN.dataset(name)
    records.add(records.revise_data(dataset, "cpu", Description("data", 9, 1, 1), False))
    reference = {"constant": {"mse": CONSTANT}, "ridge": {"mse": 1.5}}
    records.add(new_record(tasks.reference(dataset, CPU), "cpu", "data", **reference))
    content = {"device": "cpu", "precision": "float32", "epochs": 1, "training_seconds": 1}
    content["validation"] = {"mse": 1.0, "mae": 1.0}
    for method, error in errors.items():
        for spec in plan(Cell(dataset, method), CPU, lambda _: 1.0).needed:
            test = {"mse": error(spec.seed) if callable(error) else error}
            test |= {"mae": maes[method]} if maes else {}
            if spec.method == method:
                records.add(new_record(spec, "cpu", "data", test=test, **content))
    return records


def lines(records):
    found = verdict_lines(open_studies(records, "cpu"))
    return {(line["claim"], line["data"]): line for line in found}


@pytest.mark.parametrize(
    ("l2", "rival", "flagged", "verdict"),
    [
        (1.0, 1.95, True, "helps"),
        (1.0, 2.5, True, "void"),
        (1.0, 1.85, False, "helps"),
        (CONSTANT, 1.5, False, "void"),
    ],
)
def test_a_method_that_learned_next_to_nothing_is_flagged(l2, rival, flagged, verdict):
    records = stored({"l2": l2, "l2+ranksim": rival, "l2+adaprl": 0.9})
    page = study_page(records, "cpu", "table1").markdown()
    assert ("L2 + RankSim keeps under 10%" in page) == flagged
    assert lines(records)["beats-ranksim", "kuairec-sample"]["verdict"] == verdict


def test_each_split_counts_alike_and_the_tuning_split_not_at_all():
    def baseline(seed):
        return 100.0 if seed == 1 else 1.0

    def ours(seed):
        return {0: 0.001, 1: 80.0}.get(seed, 1.0)

    line = lines(stored({"l2": baseline, "l2+adaprl": ours}))["beats-l2", "kuairec-sample"]
    assert (line["gain"], line["units"]) == (pytest.approx(100 * (1 - 0.8 ** (1 / 20))), 20)


def test_seeds_are_averaged_within_an_origin():
    errors = {"l2": 1.0, "l2+adaprl": lambda seed: 0.9 if seed <= 12 else 1.08}
    line = lines(stored(errors, "complete-journey"))["beats-l2", "complete-journey"]
    gain = 100 * (1 - (0.9 * 1.08) ** 0.5)
    assert [line[key] for key in ("low", "high", "units")] == pytest.approx([gain, gain, 12])


def test_the_data_set_is_the_unit_of_a_pooled_gain_and_a_void_one_stays_out():
    records = Records()
    for name, error in {"kuairec-sample": 1 / 2, "utkface": 1 / 4, "davidson": 1 / 8}.items():
        stored({"l2": 1.0, "l2+adaprl": error}, name, records)
    stored({"l2": 3.0, "l2+adaprl": 1.0}, "complete-journey", records)
    line = lines(records)["beats-l2", "pooled other"]
    # The exponents are 1, 2 and 3: their mean, give or take 4.303 / √3.
    expected = [100 * (1 - 0.5**2), 100 * (1 - 0.5**4.484), 3]
    assert [line[key] for key in ("gain", "high", "units")] == pytest.approx(expected, 1e-3)


def test_a_cell_says_that_it_is_slight_and_has_the_smallest_alpha():
    records = stored({"l2": 1.0, "l2+adaprl": 0.999})
    page = study_page(records, "cpu", "table5")
    assert "| +0.10 | +0.10 | +0.10 | helps (slight) |" in page.markdown()
    assert [line["smallest_alpha"] for line in page.data if line["baseline"]] == [True]


def test_a_conclusion_gives_the_harm_in_mae_beside_the_help_in_mse():
    mses = {"l1": 1.0, "l1+adaprl": 0.9, "l2": 1.0, "l2+adaprl": 0.8}
    maes = {"l1": 1.0, "l1+adaprl": 1.05, "l2": 1.0, "l2+adaprl": 1.0}
    data = "on KuaiRec sample (stand-in)"
    assert study_page(stored(mses, maes=maes), "cpu", "table5").conclusion == (
        f"In MSE, adding AdaPRL helps by 10.00% over L1 and by 20.00% over L2 {data}. "
        "The paper's gain is not tested, since only a stand-in for its data has run. "
        f"In MAE, adding AdaPRL hurts by 5.00% over L1 {data}; it has no effect over L2 {data}."
    )


def test_runs_of_an_earlier_protocol_are_mentioned_and_judged_nowhere(tmp_path, broken_links):
    records = Records()
    for seed, error in enumerate([1.0, 2.0, 3.0]):
        spec = RunSpec("utkface", 1, method="l2", seed=seed)
        records.add(new_record(spec, "cpu", "old", test={"mse": error}))
    write_reports(tmp_path, records, "cpu")
    pages = {page.name: page for page in (tmp_path / "reports").iterdir()}
    assert set(pages) == {"README.md"} and not broken_links(pages.values())
    assert "from an earlier protocol" in pages["README.md"].read_text()


@pytest.mark.parametrize(("mask", "alike"), [(0.09, True), (0.11, False)])
def test_the_samplers_are_interchangeable_only_if_both_add_little(mask, alike):
    records = Records()
    records.add(
        records.revise_data(BUILT_IN.dataset("etth1"), "cpu", Description("x", 9, 1, 1), False)
    )
    noise = {"0.5": {"groups": 0.05, "mask": mask}}
    records.add(new_record(forecasting.sampler_noise(CPU), "cpu", "x", noise=noise))
    assert ("on grouped sampling" in study_page(records, "cpu", "table14").markdown()) != alike


def ettm1_up_to(horizon, study="table6"):
    records, errors = Records(), {"l2": 1.0, "l2+adaprl": 0.9}
    dataset = BUILT_IN.dataset("ettm1")
    records.add(records.revise_data(dataset, "cpu", Description("data", 9, 1, 1), False))
    content = {"device": "cpu", "precision": "float32", "epochs": 1, "training_seconds": 1}
    rows = [row for block in STUDIES[study].blocks(CPU) for row in block.rows]
    for cell in {cell for row in rows for cell in row.cells if cell.dataset == dataset}:
        for spec in plan(cell, CPU, lambda _: 1.0).needed:
            scores = {"mse": errors[spec.method] + spec.seed / 1000}
            if spec.settings["horizon"] <= horizon:
                records.add(
                    new_record(spec, "cpu", "data", validation=scores, test=scores, **content)
                )
    return records


@pytest.mark.parametrize(("horizon", "partial_run"), [(192, True), (720, False)])
def test_a_verdict_on_some_horizons_says_so_wherever_it_shows(horizon, partial_run):
    records = ettm1_up_to(horizon)
    scope = lines(records)["beats-l2", "ettm1 itransformer"]["scope"]
    conclusion = study_page(records, "cpu", "table6").conclusion
    assert ("provisional" in scope) == partial_run
    assert ("on ETTm1 (2 of 4 horizons)" in conclusion) == partial_run


def test_a_mean_that_waits_for_cells_does_not_call_their_data_not_run():
    page = study_page(ettm1_up_to(192), "cpu", "table6").markdown()
    absent = [line for line in page.splitlines() if ": not run." in line]
    assert absent and not any("ETTm1" in line for line in absent)
    assert "some of its cells have no runs" in page


def test_the_levels_that_a_costly_series_skips_are_named_as_a_cut():
    page = study_page(ettm1_up_to(720, "table14"), "cpu", "table14").markdown()
    assert "3 of the paper's 10 levels" in page
