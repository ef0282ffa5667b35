import pytest

from benchmarks.catalog.index import BUILT_IN
from benchmarks.core.dataset import Description
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import Cell, plan
from benchmarks.harness.records import Records, new_record
from benchmarks.report.writer import study_page
from benchmarks.studies.tasks import reference as reference_spec

NAME, CONSTANT = "kuairec-sample", 2.0


def table1(errors):
    """The page, when every run of a method has the given error."""
    records, options = Records(), StudyOptions("cpu")
    records.add(
        records.revise_data(BUILT_IN.dataset(NAME), "cpu", Description("data", 9, 1, 1), False)
    )
    reference = {"constant": {"mse": CONSTANT}, "ridge": {"mse": 1.5}}
    records.add(
        new_record(reference_spec(BUILT_IN.dataset(NAME), options), "cpu", "data", **reference)
    )
    for method, error in errors.items():
        scores = {"mse": error, "mae": error}
        content = {"validation": scores, "test": scores, "device": "cpu", "precision": "float32"}
        for spec in plan(Cell(BUILT_IN.dataset(NAME), method), options, lambda _: 1.0).needed:
            records.add(new_record(spec, "cpu", "data", **content))
    return study_page(records, "cpu", "table1").markdown()


@pytest.mark.parametrize(
    ("l2", "rival", "flagged"),
    [(1.0, 1.95, True), (1.0, 2.5, True), (1.0, 1.85, False), (CONSTANT, 2.5, False)],
)
def test_a_method_that_learned_next_to_nothing_is_flagged(l2, rival, flagged):
    page = table1({"l2": l2, "l2+ranksim": rival})
    assert page.count("failed to train") == flagged
    assert ("L2 + RankSim keeps under 10%" in page) == flagged
