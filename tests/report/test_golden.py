"""Reports from a small fixed set of records, whose scores are made up and easy to check.

The records also stand for what users have stored in format 1, so they are never regenerated.
"""

import csv
import json
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from benchmarks.catalog.index import BUILT_IN
from benchmarks.cli import app
from benchmarks.core.dataset import Description
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.planning import Cell
from benchmarks.harness.records import Records, new_record
from benchmarks.harness.store import read_records
from benchmarks.report import summary_page
from benchmarks.report.claims import CLAIMS
from benchmarks.report.document import Page, Table
from benchmarks.report.headline import readme_parts
from benchmarks.report.study import open_studies
from benchmarks.report.writer import study_page
from benchmarks.studies.index import STUDIES
from benchmarks.studies.leaderboard import blocks, timing_run
from benchmarks.studies.study import Study, method_block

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
        ("table4", "| L2 | 0.7500 ± 0.0016 |"),
        # The trials that lost on validation scored 0.1 on the test set.
        ("table4", "| L2 + AdaPRL | 0.7425 ± 0.0016 |"),
        ("table4", "| L2 + AdaPRL | **0.7425** |"),
        # 0.0075 / 0.75, give or take 2.776 × 0.0001 / √5 / 0.75
        ("table4", "| +1.00 | +0.98 | +1.02 | helps (provisional) | +0.46 | reproduced |"),
        ("table4", "| +0.10 | +0.08 | +0.12 | helps (slight; provisional) | +0.34 | not repro"),
        ("table4", "| -2.08 | -2.11 | -2.06 | hurts (provisional) | +0.45 | not reproduced |"),
        ("table1", "| 2 of 10 |"),
        ("table1", "L2 + RankSim: weight = 0.05†."),
        ("table1", "| +0.01 |  |  | undecided (provisional) | +1.19 | open |"),
        ("table1", "| Data | Method | MSE | MAE | τ | Paper's MSE |"),
        ("table6", "+7.74% at 96. More than 3% apart"),
        ("errors", "1 − 0.2838 / 0.2941 = 3.50%"),
        ("README", "AdaPRL's epochs take 2.0 times as long"),
    ],
)
def test_hand_worked_cells(reports, page, text):
    assert text in (reports / f"{page}.md").read_text()


def test_the_finding_opens_the_summary(reports):
    finding = readme_parts(GOLDEN)["findings"]
    assert finding.startswith("**In our runs of the paper's experiments, AdaPRL so far lowers")
    assert "lowers squared error in recommendation, and hardly changes it" in finding
    assert "the paper's gain reproduces: 1.00% against 0.46%." in finding
    assert (reports / "README.md").read_text().split("\n\n")[1] == finding


def summary(records):
    page, studies = Page(""), open_studies(Records(records), "cpu")
    summary_page.summary(page, studies, [])
    summary_page.claims(page, studies, [])
    return page.markdown()


def movielens_records():
    return list(map(json.loads, (GOLDEN / "runs" / "ml-1m.jsonl").read_text().splitlines()))


@pytest.mark.parametrize(("last_seed", "early"), [("ok", False), ("failed", False), (None, True)])
def test_a_verdict_is_provisional_until_all_its_runs_have_ended(last_seed, early):
    records = movielens_records()
    for record in records:
        if (record["spec"]["method"], record["spec"]["seed"]) == ("l2+adaprl", 4):
            record["status"] = last_seed
    stored = Records(record for record in records if record["status"])
    asked = StudyOptions("cpu", seeds=5, overrides={"alpha": [0.02, 0.1, 0.5]})
    for study in ("table1", "figure10"):
        stored.add(stored.revise_options(study, asked))
    for claim, verdict in {"beats-l2": "helps", "sigma": "holds"}.items():
        found = CLAIMS[claim].by_data_set(open_studies(stored, "cpu"))[0]
        assert (found.verdict, found.provisional) == (verdict, early)


def test_the_verdicts_file_has_the_documented_columns_in_percent(reports):
    header, first = (reports / "verdicts.csv").read_text().splitlines()[:2]
    assert header == (
        "claim,data,scope,metric,gain,low,high,margin,units,verdict,paper_gain,against_paper"
    )
    line = next(csv.DictReader([header, first]))
    numbers = [float(line[key]) for key in ("gain", "low", "high", "margin", "units", "paper_gain")]
    assert numbers == pytest.approx([1, 0.98, 1.02, 0.5, 5, 0.46], abs=0.005)
    assert (line["claim"], line["data"], line["verdict"]) == ("beats-l2", "ml-1m", "helps")


def test_a_data_set_without_runs_takes_one_line_and_a_study_without_any_has_no_page(reports):
    assert (reports / "table1.md").read_text().count("AgeDB:") == 1
    assert not list(reports.glob("table10.*"))


def test_runs_on_different_devices_are_never_paired():
    records = movielens_records()
    for record in records:
        if record["spec"]["method"] == "l2" and record["spec"]["seed"] >= 2:
            record["device"] = "cuda"
    page = study_page(Records(records), "cpu", "table4").markdown()
    assert "are not paired" in page and "| MSE | +1.00 | undecided" in page


@pytest.mark.parametrize("change", [{"processor": "znver4"}, {"versions": {"code": "other"}}])
def test_times_from_another_processor_or_software_are_not_compared(change):
    records = movielens_records()
    for record in records:
        if (record["spec"]["method"], record["spec"]["seed"]) == ("l2", 1):
            record |= change | {"training_seconds": 1e6}
    text = summary(records)
    assert "takes 2.0 times as long" in text and "1 of the pairs" in text


def test_a_run_that_shared_its_job_gives_no_cost():
    records = movielens_records()
    for record in records:
        if (record["spec"]["method"], record["spec"]["seed"]) == ("l2", 1):
            record |= {"members": 8, "training_seconds": 1e6}
    assert "takes 2.0 times as long" in summary(records)
    text = summary(record | {"members": 8} for record in records)
    assert "**In our runs" in text and "as long" not in text and "training time" not in text


def test_without_lone_runs_the_cost_is_the_one_measured_side_by_side():
    records = Records(record | {"members": 8} for record in movielens_records())
    options = StudyOptions("cpu")
    spec = timing_run(blocks(options)[0].row("l2+adaprl").cells[0], options)
    dataset = BUILT_IN.dataset(spec.dataset)
    records.add(records.revise_data(dataset, "cpu", Description("x", 9, 1, 1), False))
    records.add(new_record(spec, "cpu", "x", relative_time=2.41))
    assert "AdaPRL's epochs take 2.4 times as long." in summary(records)


def test_a_study_without_a_page_of_its_own_gets_the_plain_one(monkeypatch):
    def blocks(options):
        cell = Cell(BUILT_IN.dataset("etth2"), "l2", {"backbone": "itransformer", "horizon": 96})
        return [method_block(options, {96: [cell]}, ["l1", "l2"], [], level_name="Horizon")]

    monkeypatch.setitem(STUDIES, "new", Study("new", "A new study", blocks))
    page = study_page(read_records(GOLDEN), "cpu", "new").markdown()
    assert "| 96 | L1 | not run |" in page and "runs are missing for L1" in page
    # Its only runs are Table 6's.
    monkeypatch.setitem(STUDIES, "rare", Study("rare", "", blocks, on_request=True))
    studies = open_studies(read_records(GOLDEN), "cpu")
    assert studies("new").has_page() and not studies("rare").has_page()
    with patch.dict(STUDIES):  # unlike monkeypatch, it restores the order too
        for name in ("new", "table6", "figure3", "controls", "forecast-losses"):
            del STUDIES[name]
        assert open_studies(read_records(GOLDEN), "cpu")("rare").has_page()


def test_a_users_text_stays_text_in_every_format():
    page = Page("Title", [Table("t", ["=1+1"], [["a|b<script>"], ["=1+1"]])])
    assert "<script>" not in page.markdown() and "a|b" not in page.markdown()
    assert ",=1+1" not in page.csv()
    assert "<script>" not in page.latex("name")


def test_only_long_cells_wrap_in_latex():
    gain = "+0.01% (-0.19 to +0.20): no effect"
    row = Table("t", ["Method", "Gain"], [["L2", gain]]).latex("name").splitlines()[7]
    wrapped = r"\parbox[t]{12em}{\raggedright +0.01\% (-0.19 to +0.20): no effect\strut}"
    assert row == rf"{{}}L2 & {wrapped} \\"
