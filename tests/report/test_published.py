"""What is published is what the records give."""

import gzip
import json
import random
import re
from pathlib import Path

import pandas as pd
import pytest

from benchmarks.core.spec import RunSpec
from benchmarks.harness.store import read_records
from benchmarks.report.headline import readme_parts
from benchmarks.report.writer import study_page, write_reports
from benchmarks.speed.kernel import describe
from tools.publish import publish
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


def test_the_readme_repeats_the_findings_in_few_and_plain_words():
    readme, parts = (ROOT / "README.md").read_text(), readme_parts(RESULTS)
    for name, text in parts.items():
        assert f"<!-- {name} -->\n{text}\n<!-- /{name} -->" in readme
    assert parts["findings"] in (RESULTS / "reports" / "README.md").read_text()
    assert len(parts["findings"].split()) < 130
    assert not re.search(r"\b(void|open|σ|L[12]|MSE)\b", parts["findings"])


def test_every_page_opens_with_its_conclusion():
    for page in (RESULTS / "reports").glob("*.md"):
        opening = page.read_text().split("\n\n")[1]
        assert opening.endswith(".") and opening[0] not in "#|!-", page.name
        assert 2 <= len(opening.split(". ")) <= 3 or page.name == "README.md", page.name


def test_a_gain_is_not_tested_where_our_baseline_is_far_from_the_papers():
    lines = pd.read_csv(RESULTS / "reports" / "verdicts.csv").query("claim == 'beats-l2'")
    words = lines.query("metric == 'mse'").set_index("data")["against_paper"]
    assert list(words[["clap2016-copy", "ml-1m"]]) == ["not tested", "not reproduced"]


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


def test_publishing_adds_each_run_once_and_leaves_out_those_that_no_study_uses(tmp_path):
    theirs = list(read_records(ROOT / "tests" / "report" / "golden", "cpu"))
    run = next(x for x in theirs if x["spec"]["task"] == "train")
    spec = RunSpec(**run["spec"] | {"settings": run["spec"]["settings"] | {"epochs": 1234}})
    overridden = run | {"spec": spec.as_dict(), "id": spec.id(run["data"])}
    out, results = tmp_path / "out", tmp_path / "results"
    for folder in (out, results):
        (folder / "runs").mkdir(parents=True)
    (out / "runs" / "all.jsonl").write_text("\n".join(map(json.dumps, [*theirs, overridden])))
    publish([out], results)
    stored = read_records(results)
    assert {x["id"] for x in stored if "request" not in x} == {x["id"] for x in theirs}
    assert "--profile cpu --reuse results`" in study_page(stored, "cpu", "table4").markdown()
    assert publish([out], results) == {}


def test_the_results_stay_small():
    assert sum(path.stat().st_size for path in RESULTS.rglob("*")) < 40e6
