"""The manual's examples run, and its links lead somewhere."""

import doctest
import re
import shlex
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

from benchmarks.cli import app

ROOT = Path(__file__).parents[1]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run(code):
    torch.manual_seed(0)
    names = {}
    exec(code, names)
    return names


def test_the_readmes_training_loop_learns_the_signal_and_where_the_noise_is():
    names = run(examples("README.md", "python")[0])
    x, sigma = names["x"], names["variance"].sqrt()
    assert (names["model"](x) - x[:, 0]).square().mean() < 0.01
    assert sigma[x[:, 1].abs() > 1].mean() > 2 * sigma[x[:, 1].abs() < 0.3].mean()


def test_the_readmes_estimators_run():
    names = run(examples("README.md", "python")[1])
    assert np.corrcoef(names["mean"], names["y"][350:])[0, 1] > 0.5
    assert names["sigma"].shape == (92,)


def test_the_api_example_runs():
    assert run(examples("docs/api.md", "python")[0])["forecast"].grad.any()


@pytest.mark.parametrize(("number", "package"), [(1, "accelerate"), (2, "lightning")])
def test_each_frameworks_recipe_learns_the_signal_and_the_noise(
    number, package, tmp_path, monkeypatch
):
    pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    blocks = examples("docs/loops.md", "python")
    names = run(blocks[0] + blocks[number])
    model, x = names["model"].cpu(), names["x"]
    assert (model(x)["prediction"] - x[:, 0]).square().mean() < 0.01
    variance = model.head(model.trunk(x))
    assert variance[x[:, 1].abs() > 1].mean() > 2 * variance[x[:, 1].abs() < 0.3].mean()


def test_the_recipe_for_alpha_gives_a_bounded_gain():
    blocks = examples("docs/loops.md", "python")
    names = run(blocks[0] + blocks[3])
    assert -0.3 < names["low"] < names["gain"] < names["high"] < 0.3


def test_the_plugin_page_runs_from_top_to_bottom(smoke, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for code in examples("docs/plugins.md", "python"):
        Path(code.splitlines()[0].removeprefix("# ")).write_text(code)
    smoke("reproduce", "table4", out="results")
    printed = ""
    for line in "".join(examples("docs/plugins.md", "sh")).splitlines():
        words = shlex.split(line, comments=True)[1:]
        if words[0] in ("run", "reproduce"):
            result = smoke(*words)
        else:
            brief = ["--seeds", "2", "--steps", "12"]
            result = CliRunner().invoke(app, [*words, *brief], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        printed += result.stdout
    assert "Log-cosh ranks" in " ".join(printed.split()) and "against AdaPRL, its test" in printed
    pages = {x: Path(f"out/reports/{x}.md").read_text() for x in ("table4", "controls", "mine")}
    assert "| L2 + Log-cosh | L2 + AdaPRL | MSE |" in pages["table4"]
    assert "| histogram |" in pages["controls"] and "| sharpness |" in pages["mine"]
    assert f"--method mine --reuse results --out {tmp_path / 'out'}`" in pages["mine"]


def test_the_docstrings_examples_give_what_they_show():
    files = [path for path in (ROOT / "adaprl").rglob("*.py") if ">>>" in path.read_text()]
    names = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in files]
    results = [doctest.testmod(import_module(name)) for name in names]
    assert results and all(result.attempted and not result.failed for result in results)


def test_the_readmes_commands_run_on_a_users_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    shops = pd.DataFrame({"size": random.normal(size=1200), "town": ["a", "b", "c"] * 400})
    shops.assign(revenue=shops["size"] + random.normal(size=1200)).to_csv("sales.csv", index=False)
    shops[:7].to_csv("new.csv", index=False)
    hours = pd.date_range("2024-01-01", periods=900, freq="h", name="date")
    pd.Series(np.sin(np.arange(900) / 4), hours, name="load").to_csv("load.csv")
    users = pd.DataFrame({"arm": ["A", "B"] * 50, "spend": random.random(100)})
    users.to_csv("users.csv", index=False)

    (lines,) = [text for text in examples("README.md", "sh") if "adaprl compare" in text]
    for words in map(shlex.split, lines.splitlines()):
        brief = ["--seeds", "2", "--steps", "12"] if words[1] in ("compare", "forecast") else []
        result = CliRunner().invoke(app, [*words[1:], *brief], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert len(pd.read_csv("scores.csv")) == 7


def test_each_commands_worked_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def commands(page, *brief):
        for words in map(shlex.split, examples(page, "sh")[0].splitlines()):
            result = CliRunner().invoke(app, [*words[1:], *brief], catch_exceptions=False)
            assert result.exit_code == 0, result.output

    def header(text):
        return text.splitlines()[0]

    for page in ("docs/compare.md", "docs/forecast.md"):
        run(examples(page, "python")[0])
        commands(page, "--seeds", "2", "--steps", "12", "--method", "l1")
    commands("docs/predict.md")
    lower = run(examples("docs/predict.md", "python")[0])["lower"]
    assert np.allclose(lower, pd.read_csv("scores.csv")["lower"])
    shown = examples("docs/forecast.md", "text")[0]
    assert header(Path("out/forecast.csv").read_text()) == header(shown)


@pytest.mark.parametrize("pattern", ["README.md", "docs/*.md", "results/reports/*.md"])
def test_links_lead_somewhere(pattern, broken_links):
    pages = list(ROOT.glob(pattern))
    assert pages and not broken_links(pages)
