import pandas as pd
import pytest

from adaprl.gains import t_interval
from benchmarks.analysis.pairing import shared_means
from benchmarks.catalog.index import BUILT_IN
from benchmarks.core.dataset import Description
from benchmarks.harness.records import Records, new_record
from benchmarks.report.figure_pages import _seeds_by_method, forest, sweep
from benchmarks.report.study import Finding, open_studies


def means(*levels):
    return shared_means([pd.Series(level).rename_axis("seed") for level in levels])


@pytest.mark.parametrize(
    ("gains", "provisional", "expected"),
    [
        ([0.019, 0.02, 0.021], False, "helps"),
        ([0.0019, 0.002, 0.0021], False, "helps\n(slight)"),
        ([-0.0019, -0.002, -0.0021], True, "hurts\n(slight; provisional)"),
        ([0.0, 0.001, 0.002], True, "no effect\n(provisional)"),
    ],
)
def test_a_verdict_in_the_forest_plot_keeps_its_qualifiers(gains, provisional, expected):
    figure = forest([Finding(t_interval(gains), provisional=provisional)], words=True)
    assert [text.get_text() for text in figure.axes[0].texts] == [expected]


@pytest.mark.parametrize("unlike", [False, True])
def test_the_papers_mark_shows_only_where_its_gain_is_tested(unlike):
    figure = forest([Finding(t_interval([0.0, 0.01, 0.02]), paper_gain=0.07, unlike_paper=unlike)])
    assert ("The paper" in figure.axes[0].get_legend_handles_labels()[1]) != unlike


def test_a_seed_that_one_level_lacks_does_not_bend_the_line():
    assert means({0: 1.0, 1: 3.0, 2: 50.0}, {0: 2.0, 1: 4.0}) == [2.0, 3.0]


def test_levels_without_a_shared_seed_keep_their_own_means():
    assert means({0: 1.0, 1: 3.0}, {2: 5.0}) == [2.0, 5.0]


def first_panel(draw, study, name, errors):
    """Draw one data set's block, given each method's test errors by seed."""
    records = Records()
    records.add(
        records.revise_data(BUILT_IN.dataset(name), "cpu", Description("data", 9, 1, 1), False)
    )
    planned = open_studies(records, "cpu")(study)
    block = next(block for block in planned.blocks if block.rows[0].dataset.name == name)
    for row in block.rows:
        runs = planned.runs_of(row.cells[0]).planned
        for spec, error in zip(runs, errors[row.method], strict=False):
            test = {"mse": error, "mae": error}
            records.add(new_record(spec, "cpu", "data", test=test, device="", precision=""))
    return draw(open_studies(records, "cpu")(study), [block]).axes[0]


def scores_against_alpha(of_l2, of_adaprl):
    return first_panel(sweep, "figure2", "ml-1m", {"l2": of_l2, "l2+adaprl": of_adaprl})


def test_a_difference_in_the_sixth_digit_does_not_fill_a_panel():
    assert scores_against_alpha([2.0], [2.00001]).get_ylim() == pytest.approx((1.99, 2.01), 1e-4)


def test_a_seed_that_only_l2_has_does_not_open_a_gap_between_the_lines():
    lines = scores_against_alpha([3.0, 1.0, 1.0], [2.5]).lines
    heights = {line.get_label(): set(line.get_ydata()) for line in lines}
    assert heights == {"L2": {3.0}, "L2 + AdaPRL, under three seeds": {2.5}}
    assert [line.get_linestyle() for line in lines] == ["-", ":"]


def test_the_demo_draws_a_lower_error_as_a_positive_gain():
    errors = {"l2": [2.0], "l2+prl": [2.2], "l2+adaprl": [1.5]}
    panel = first_panel(_seeds_by_method, "demo", "complete-journey", errors)
    assert panel.lines[0].get_ydata() == pytest.approx([0, -10, 25])
