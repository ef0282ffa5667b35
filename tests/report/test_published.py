"""What is published is what the records give."""

import gzip
import json
import random
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from adaprl.gains import t_interval
from benchmarks.harness.store import read_records
from benchmarks.report.headline import advice
from benchmarks.report.study import Finding
from benchmarks.report.writer import write_reports
from benchmarks.speed.kernel import describe
from tools.quality import forecasts, tables

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "results"


def contents(folder):
    # Pixels vary with the font library; the numbers behind them are in the text.
    return {p.name: None if p.suffix == ".png" else p.read_text() for p in folder.iterdir()}


def test_the_reports_follow_from_the_records_in_any_order(tmp_path):
    (tmp_path / "runs").mkdir()
    for file in (RESULTS / "runs").iterdir():
        with (gzip.open if file.suffix == ".gz" else open)(file, "rt") as text:
            lines = text.readlines()
        random.Random(0).shuffle(lines)
        (tmp_path / "runs" / f"{file.name}.jsonl").write_text("".join(lines))
    write_reports(tmp_path, read_records(tmp_path, "cpu"), "cpu")
    assert contents(tmp_path / "reports") == contents(RESULTS / "reports"), (
        "make report OUT=results"
    )


def test_the_readme_repeats_the_findings():
    findings = re.search(r"(^- .*\n)+", (RESULTS / "reports" / "README.md").read_text(), re.M)[0]
    assert f"<!-- findings -->\n{findings}<!-- /findings -->" in (ROOT / "README.md").read_text()
    assert len(findings.replace("- ", "").split()) < 150


def found(verdict, units, forecasts=True):
    gains = {"helps": [0.019, 0.02, 0.021], "undecided": [0.02, -0.02, 0.0]}[verdict]
    finding = Finding(t_interval(gains[:units]), dataset=SimpleNamespace(forecasts=forecasts))
    assert finding.verdict == verdict
    return finding


@pytest.mark.parametrize(
    ("verdict", "said"),
    [
        ("helps", "for forecasting, AdaPRL; elsewhere, L2."),
        ("undecided", "for forecasting and elsewhere, L2."),
    ],
)
def test_the_advice_names_each_loss_once(verdict, said):
    findings = [found(verdict, 3), found("undecided", 3, forecasts=False)]
    assert advice(findings, [], []).startswith(said)


def test_a_comparison_with_one_seed_does_not_sway_the_advice():
    win = found("helps", 3)
    assert advice([win, *[found("undecided", 1)] * 2], [], []).startswith("for forecasting, AdaPRL")
    assert advice([win, *[found("undecided", 3)] * 2], [], []).startswith("for forecasting, L2")


def test_the_speed_figures_are_the_measured_ones():
    speed = json.loads((RESULTS / "measurements" / "speed.json").read_text())
    assert describe(speed) in (ROOT / "docs" / "method.md").read_text()
    readme, small, large = (ROOT / "README.md").read_text(), speed["cases"][0], speed["large"][0]
    assert f"takes {small['ms']:.2f} ms" in readme
    assert f"{small['dense_ms'] / small['ms']:,.0f} times faster" in readme
    ours, plain = (speed["small"][key] for key in ("microseconds", "mse_microseconds"))
    assert f"costs {ours / plain:.1f} times `mse_loss`" in readme
    assert f"takes {large['mb']:,.0f} MB" in readme


@pytest.mark.parametrize(
    ("benchmark", "file", "page"),
    [(tables, "saved-models", "compare"), (forecasts, "forecasts", "forecast")],
)
def test_the_quality_figures_are_the_measured_ones(benchmark, file, page):
    lines = (RESULTS / "measurements" / f"{file}.jsonl").read_text().splitlines()
    shown = benchmark.describe(list(map(json.loads, lines)))
    assert shown in (ROOT / "docs" / f"{page}.md").read_text()


def test_the_results_stay_small():
    assert sum(path.stat().st_size for path in RESULTS.rglob("*")) < 40e6
