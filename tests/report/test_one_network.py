"""One network against two, from made-up runs whose answer is known."""

from benchmarks.core.dataset import Description
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import plan
from benchmarks.harness.records import Records, new_record
from benchmarks.report.controls_page import one_network
from benchmarks.report.study import open_studies
from benchmarks.studies.index import STUDIES
from benchmarks.studies.study import ADAPRL, ONE_NETWORK

CPU = StudyOptions("cpu")
TWO = (1.0, 0.7, 0.95, [0.3, 0.4, 0.5])


def section(scores):
    """For each method: its MSE, its two coverages, and a correlation for each seed."""
    records, block = Records(), STUDIES["controls"].blocks(CPU)[0]
    records.add(records.revise_data(block.datasets[0], "cpu", Description("x", 9, 1, 1), False))
    usual = {"validation": {"mse": 1.0}, "device": "cpu", "precision": "float32"}
    for method, (mse, near, far, correlations) in scores.items():
        for spec in plan(block.row(method).cells[0], CPU, lambda _: 1.0).needed:
            sigma = {"within_1_sigma": near, "within_2_sigma": far}
            sigma["rank_correlation"] = correlations[spec.seed]
            records.add(new_record(spec, "cpu", "x", test={"mse": mse}, uncertainty=sigma, **usual))
    return one_network(open_studies(records, "cpu")("controls"))


def test_the_changes_by_hand():
    (line,) = section({ADAPRL: TWO, ONE_NETWORK: (1.02, 0.6, 0.9, [0.21, 0.3, 0.39])})[-1].rows
    assert line[1:7] == ["0.700", "0.600", "0.950", "0.900", "0.400", "0.300"]
    # The changes are -0.09, -0.10 and -0.11, so give or take 4.303 × 0.01 / √3.
    assert line[7:] == ["-0.100", "-0.125", "-0.075"]


def test_a_constant_sigma_has_no_correlation():
    (line,) = section({ADAPRL: TWO, ONE_NETWORK: (1.0, 0.6, 0.9, [None] * 3)})[-1].rows
    assert line[5:] == ["0.400", "undefined"]


def test_there_is_no_section_until_both_have_run():
    assert section({ADAPRL: TWO}) == []
