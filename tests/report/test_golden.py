"""Reports from a small fixed set of records, whose scores are made up and easy to check.

The records also stand for what users have stored in format 1, so they are never regenerated.
"""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest
from typer.testing import CliRunner

from benchmarks.cli import app
from benchmarks.harness.records import Records
from benchmarks.report.claims import comparisons
from benchmarks.report.document import Page, Table
from benchmarks.report.evidence import Evidence
from benchmarks.report.summary_page import judgements
from benchmarks.report.training_cost import training_cost
from benchmarks.report.writer import study_page

GOLDEN = Path(__file__).with_name("golden")


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("golden")
    shutil.copytree(GOLDEN / "runs", folder / "runs")
    result = CliRunner().invoke(app, ["report", "--out", str(folder)], catch_exceptions=False)
    assert result.exit_code == 0
    return folder / "reports"


def test_the_pages_are_the_stored_ones(reports, broken_links):
    for expected in (GOLDEN / "reports").iterdir():
        assert (reports / expected.name).read_text() == expected.read_text()
    assert not broken_links(reports.glob("*.md"))


@pytest.mark.parametrize(
    ("page", "text"),
    [
        # 0.748 to 0.752 in steps of 0.001
        ("table4", "| L2 | 0.7500 ± 0.0016 | 0.7418 |"),
        # The trials that lost on validation scored 0.1 on the test set.
        ("table4", "| L2 + AdaPRL | 0.7425 ± 0.0016 | 0.7384 |"),
        # 0.0075 / 0.75, give or take 2.776 × 0.0001 / √5 / 0.75
        ("table4", "+1.00% (+0.98 to +1.02), paper +0.46%: reproduced"),
        ("table4", "+0.10% (+0.08 to +0.12), paper +0.34%: smaller"),
        ("table4", "-2.08% (-2.11 to -2.06), paper +0.45%: contradicted"),
        ("table1", "| 2 of 5 | weight = 0.05† |"),
        ("table1", "+0.01%, paper +1.19%: inconclusive"),
        ("table1", "0.0540 (corrected: 0.0054)"),
        ("table6", "+7.74% at 96. More than 3% apart"),
        ("table6", "0.380 (corrected: 0.3831)"),
        ("table9", "0.204 (corrected: 0.294)"),
        ("errors", "1 − 0.2838 / 0.2941 = 3.50%"),
        ("README", "- MovieLens-1M: L1 (tested: 1)"),
        ("README", "An AdaPRL epoch takes 2.0 times as long"),
    ],
)
def test_hand_worked_cells(reports, page, text):
    assert text in (reports / f"{page}.md").read_text()


def movielens_records():
    return list(map(json.loads, (GOLDEN / "runs" / "ml-1m.jsonl").read_text().splitlines()))


@pytest.mark.parametrize(
    ("last_seed", "beats_l2", "sigma"),
    [
        ("ok", "reproduced", "holds"),
        ("failed", "reproduced", "holds"),
        (None, "not run", "not run"),
    ],
)
def test_a_claim_is_judged_once_all_its_runs_have_ended(last_seed, beats_l2, sigma):
    records = movielens_records()
    for record in records:
        if (record["spec"]["method"], record["spec"]["seed"]) == ("l2+adaprl", 4):
            record["status"] = last_seed
    stored = Records(record for record in records if record["status"])
    judged = judgements(partial(Evidence.of, stored, "cpu"))
    verdicts = {
        claim: each.verdict
        for claim, found in judged.items()
        for each in found
        if each.place == "MovieLens-1M"
    }
    assert (verdicts["AdaPRL beats L2"], verdicts["σ tracks the error"]) == (beats_l2, sigma)


def test_runs_on_different_devices_are_never_paired():
    records = movielens_records()
    for record in records:
        if record["spec"]["method"] == "l2" and record["spec"]["seed"] >= 2:
            record["device"] = "cuda"
    page = study_page(Records(records), "cpu", "table4").markdown()
    assert "are not paired" in page and "+1.00%, paper +0.46%: inconclusive" in page


@pytest.mark.parametrize("change", [{"processor": "znver4"}, {"versions": {"code": "other"}}])
def test_times_from_another_processor_or_software_are_not_compared(change):
    records = movielens_records()
    for record in records:
        if (record["spec"]["method"], record["spec"]["seed"]) == ("l2", 1):
            record |= change | {"training_seconds": 1e6}
    compared = comparisons(partial(Evidence.of, Records(records), "cpu"))
    sentence, _, note = training_cost(compared)
    assert "takes 2.0 times as long" in sentence and "1 of the pairs" in note


def test_a_users_text_stays_text_in_every_format():
    page = Page("Title", [Table("t", ["=1+1"], [["a|b<script>"], ["=1+1"]])])
    assert "<script>" not in page.markdown() and "a|b" not in page.markdown()
    assert ",=1+1" not in page.csv()
    assert "<script>" not in page.latex()


def test_only_long_cells_wrap_in_latex():
    gain = "+0.01% (-0.19 to +0.20): inconclusive"
    row = Table("t", ["Method", "Gain"], [["L2", gain]]).latex().splitlines()[7]
    wrapped = r"\parbox[t]{12em}{\raggedright +0.01\% (-0.19 to +0.20): inconclusive\strut}"
    assert row == rf"{{}}L2 & {wrapped} \\"
