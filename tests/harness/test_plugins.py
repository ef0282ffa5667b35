import hashlib
import json
import pickle
import re
import shutil

import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import adaprl
from adaprl.training import Step
from benchmarks.catalog.plugin_files import read_plugins
from benchmarks.catalog.plugins import catalog_with
from benchmarks.cli import app
from benchmarks.errors import UserError
from benchmarks.harness.options import StudyOptions
from benchmarks.harness.store import read_records
from benchmarks.report import writer

TABLE6 = ("reproduce", "table6", "--only", "etth1")
L1 = """
def mine(step, weight):
    return weight * (step.prediction - step.target).abs().mean()

LOSSES = {"mine": (mine, {"weight": [1.0, 0.1]})}
"""
DATA = """
import numpy as np, pandas as pd, torch

def houses():
    X = pd.DataFrame({"size": np.linspace(0, 1, 200), "town": ["a", "b"] * 100})
    return X, 1000 * X["size"] + 500 * (X.town == "a")

def load():
    hours = pd.date_range("2024-01-01", periods=400, freq="h")
    return pd.DataFrame({"kw": 50 + np.sin(np.arange(400) * np.pi / 6)}, hours)

TABLES, SERIES = {"houses": houses}, {"load": (load, {"lookback": 24, "horizon": 6})}
BACKBONES = {"linear": torch.nn.Linear}
"""
# The prediction is the second of two outputs, times a gain that only the loss's own term moves.
HEAD = """
class Gained(torch.nn.Module):
    outputs = 2

    def __init__(self, labels):
        super().__init__()
        assert abs(labels.mean()) < 0.5 and 0.5 < labels.std() < 2
        self.gain = torch.nn.Parameter(torch.zeros(()))

    def predict(self, outputs):
        return outputs[..., 1] * self.gain

    def forward(self, step):
        assert len(step.inputs[0]) == len(step.target)
        return (step.outputs[..., 1] - step.head_target).square().mean() + (self.gain - 1) ** 2

LOSSES = {"gained": (Gained, {})}
"""


@pytest.fixture
def plugin(tmp_path):
    def write(source):
        (tmp_path / "own.py").write_text(source)
        return "--plugin", tmp_path / "own.py"

    return write


@pytest.fixture
def on_own_data(tmp_path):
    def invoke(*words):
        brief = ["--seeds", 2, "--steps", 30, "--out", tmp_path, "--json"]
        result = CliRunner().invoke(app, list(map(str, [*words, *brief])), catch_exceptions=False)
        return json.loads(result.stdout)

    return invoke


def rebuilt(tmp_path, study):
    return writer.study_page(read_records(tmp_path / "out"), "smoke", study).markdown()


def test_a_loss_is_tuned_like_the_rest_and_an_edit_reruns_it(smoke, stored_runs, plugin, tmp_path):
    words = ("--method", "l2+mine", "--method", "l2+l1", "--set", "l1_weight=0.1,1")
    smoke(*TABLE6, *plugin(L1), *words)
    ours, builtin = (
        [r["test"] for r in stored_runs(tmp_path / "out") if r["spec"]["method"] == method]
        for method in ("l2+mine", "l2+l1")
    )
    assert len(ours) == 3 and ours == builtin
    before = rebuilt(tmp_path, "table6")
    smoke(*TABLE6, *plugin(L1.replace("abs", "square")), *words)
    assert len(stored_runs(tmp_path / "out")) == 14
    (tmp_path / "own.py").unlink()
    after = rebuilt(tmp_path, "table6")
    assert "| L2 + mine | L2 | MSE" in after and "| L2 + mine | L2 + AdaPRL | MSE" in after
    assert after != before and "def mine" not in (tmp_path / "out/runs/requests.jsonl").read_text()


IMPORTING = {
    "own.py": """
import adaprl.rivals
from helper import scaled

def mine(step):
    import parts.deep.late
    return torch.tensor(scaled() + parts.deep.late.SHIFT)

import torch
LOSSES = {"mine": (mine, {})}
""",
    "helper.py": "from parts import sizes\n\ndef scaled():\n    return 10.0 * sizes.SIZE",
    "parts/__init__.py": "",
    "parts/sizes.py": "SIZE = 1",
    "parts/deep/late.py": "from ..sizes import SIZE as SHIFT",
    "unused.py": "",
    "adaprl/__init__.py": "raise SystemExit",
}


def sent_to_a_worker(folder, edits=()):
    """The plugin's loss and hash, once its files are gone."""
    for file, source in (IMPORTING | dict(edits)).items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(source)
    parts = pickle.loads(pickle.dumps(read_plugins([folder / "own.py"])))
    shutil.rmtree(folder)
    assert "SIZE" not in json.dumps(StudyOptions("cpu", plugins=parts).as_dict())
    step = Step(torch.zeros(1), torch.zeros(1), None, None, None, None, torch.Generator())
    return catalog_with(parts).leading["mine"].loss(step, {}).item(), parts[0].sha256


def test_the_files_that_a_plugin_imports_travel_with_it_and_count_in_its_hash(tmp_path):
    value, sha256 = sent_to_a_worker(tmp_path)
    assert value == 11
    assert sent_to_a_worker(tmp_path, {"unused.py": "x = 1"}) == (11, sha256)
    edited, other = sent_to_a_worker(tmp_path, {"parts/sizes.py": "SIZE = 2"})
    assert edited == 22 and other != sha256


@pytest.mark.parametrize(
    ("source", "message"),
    [("\nSIZE = 1 / 0", "at line 2 of parts/sizes.py: Zero"), ("def (", r"sizes.py, line 1")],
)
def test_a_fault_in_an_imported_file_names_that_file(tmp_path, source, message):
    with pytest.raises(UserError, match=message):
        sent_to_a_worker(tmp_path, {"parts/sizes.py": source})


def test_a_plugin_that_imports_no_file_keeps_the_hash_of_its_text(plugin):
    (part,) = read_plugins([plugin(L1)[1]])
    assert part.sha256 == hashlib.sha256(L1.encode()).hexdigest()


def test_options_stored_by_the_first_release_still_name_their_plugin():
    part = {"name": "mine", "file": "a.py", "sha256": "0", "grid": {"w": [1]}, "needs": []}
    stored = {"profile": "cpu", "seeds": 2, "overrides": {}, "methods": ["mine"], "plugins": [part]}
    assert StudyOptions.from_dict(stored).catalog.method("l2+mine").title == "L2 + mine"


@pytest.mark.parametrize("name", ["houses", "load"])
@pytest.mark.parametrize("backbone", [(), ("--backbone", "linear")])
def test_a_loss_with_a_head_and_a_parameter_learns(smoke, plugin, name, backbone):
    longer = ["epochs=100", "patience=100", "learning_rate=0.03", "decay=cosine"]
    words = ["--method", "gained", *backbone, *(x for each in longer for x in ("--set", each))]
    record = json.loads(smoke("run", name, *plugin(DATA + HEAD), *words, "--json").stdout)
    assert record["test"]["mse"] < 0.15  # a constant's is 1, and so is that of a gain left at 0
    assert ("backbone_sha256" in record["spec"]["settings"]) == bool(backbone)


def test_a_plugin_can_do_what_the_built_in_rivals_do(smoke, plugin):
    source = """
from adaprl import rivals

class Fitted(rivals.TimeO1):
    def __init__(self, targets):
        super().__init__(targets, share=0.5)

    def forward(self, step):
        return super().forward(step.prediction, step.target)

class Undecayed(rivals.BarronLoss):
    def forward(self, step):
        return super().forward(step.prediction, step.target)

def balanced(step):
    return rivals.ps_loss(step.prediction, step.target, step.last_weight, strength=2.0)

LOSSES = {"my-time-o1": (Fitted, {}), "my-barron": (Undecayed, {})}
LOSSES["my-ps"] = (balanced, {}, ["last_weight"])
"""
    common = ("run", "etth1", "--backbone", "dlinear", "--set", "weight_decay=10", "--json")
    for name, setting in {
        "time-o1": "time_o1_share=0.5",
        "ps": "ps_weight=2",
        "barron": "epochs=1",
    }.items():
        runs = [(f"my-{name}", *plugin(source)), (name, "--set", setting)]
        ours, built_in = (json.loads(smoke(*common, "--method", *x).stdout)["test"] for x in runs)
        assert ours["mse"] == pytest.approx(built_in["mse"], rel=1e-6)  # stacks round otherwise


def test_a_module_that_adds_nothing_leaves_l2s_run_as_it_is(smoke, plugin):
    source = """
import torch

class Idle(torch.nn.Linear):
    def forward(self, step):
        return self.weight.square().sum()

LOSSES = {"train": (Idle, {"in_features": [3], "out_features": [2]})}
"""
    runs = [("--method", "l2+train", *plugin(source)), ()]
    ours, plain = (json.loads(smoke("run", "etth1", *x, "--json").stdout)["test"] for x in runs)
    # Only the plain run is stacked, which rounds differently.
    assert [ours["mse"], ours["mae"]] == pytest.approx([plain["mse"], plain["mae"]], rel=1e-6)


def test_a_plugins_data_goes_through_the_controls_and_reports_without_it(smoke, plugin, tmp_path):
    words = ["--only", "houses,load", "--backbone", "linear", "--method", "gained"]
    assert smoke("reproduce", "controls", *plugin(DATA + HEAD), *words).exit_code == 0
    (tmp_path / "own.py").unlink()
    page = rebuilt(tmp_path, "controls")
    assert "## houses, linear" in page and "## load, linear, horizon 6" in page
    assert page.count("\n| gained | ") == 2


def test_compare_judges_a_plugins_loss_and_saves_the_winner(on_own_data, plugin, tmp_path):
    given = plugin(DATA + L1)
    words = ["compare", "houses", *given, "--method", "l2+mine", "--method", "beta-nll"]
    result = on_own_data(*words, "--save", tmp_path / "m")
    names = {method["name"] for method in result["methods"]}
    assert names == {"l2", "l2+adaprl", "l2+mine", "beta-nll", "constant"}
    assert [line.split(": ")[1].split(",")[0] for line in result["answer"][-2:]] == [
        "against L2",
        "against AdaPRL",
    ]
    found = adaprl.load(tmp_path / "m").predict(pd.DataFrame({"size": [0.5], "town": ["a"]}))
    assert found == pytest.approx([1000], rel=0.15)


def test_forecast_takes_a_plugins_series_loss_and_backbone(on_own_data, plugin):
    words = ["forecast", "load", "--horizon", 6, "--backbone", "linear", "--method", "gained"]
    result = on_own_data(*words, *plugin(DATA + HEAD))
    assert result["forecast"]["times"][0] == "2024-01-17 16:00:00"
    assert result["answer"][-1].startswith("gained ")


@pytest.mark.parametrize(
    ("source", "words", "part"),
    [(HEAD, (), "output head of gained"), ("", ("--backbone", "linear"), "backbone linear")],
)
def test_save_refuses_a_plugins_layers_before_training(on_own_data, plugin, source, words, part):
    with pytest.raises(UserError, match=rf"cannot store the {part} \(own.py\)"):
        on_own_data("compare", "houses", *plugin(DATA + source), *words, "--save", "m")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def (", "SyntaxError"),
        ("x = 1", "has no LOSSES"),
        ("import sys\nsys.exit(0)", "at line 2: SystemExit"),
        ("LOSSES = [print]", "not a dict"),
        ("LOSSES = {'mine': print}", "not a function with a grid"),
        ("LOSSES = {'prl': (print, {})}", "is taken"),
        ("LOSSES = {'mine': (print, {'weight': []})}", "empty grid"),
        (L1.replace("step.target", "step.label"), "at line 3: AttributeError"),
        (L1.replace(".mean()", ""), "must return a scalar"),
        (L1.replace("(step, weight)", "(step)"), "unexpected keyword argument 'weight'"),
        (L1.replace("return", "raise SystemExit; return"), "SystemExit"),
        (DATA + HEAD.replace("gained", "mine").replace("1] * self", "1:] * self"), "mine"),
        (L1 + "TABLES = {'etth1': print}", "is taken"),
        (L1 + "TABLES = {'t': lambda: open('absent.csv')}", "FileNotFoundError"),
        (L1 + "TABLES = {'t': lambda: 3}", r"must return \(X, y\)"),
        (L1 + "TABLES = {'t': lambda: ([[1]] * 40, [float('nan')] * 40)}", "NaN"),
        (L1 + "SERIES = {'s': lambda: [1, 2]}", "indexed by distinct times"),
        (L1 + "SERIES = {'s': (print, {'horizon': 0})}", "unknown setting"),
        (DATA + L1 + "BACKBONES = {'b': lambda n, m: torch.nn.Linear(n, 1)}", "it maps"),
    ],
)
def test_a_broken_plugin_is_explained_before_any_run(
    smoke, plugin, stored_runs, tmp_path, source, message
):
    with pytest.raises(UserError, match=message) as error:
        smoke(*TABLE6, *plugin(source), "--method", "l2+mine")
    assert "own.py" in str(error.value) and not stored_runs(tmp_path / "out")


RANKED = """
def power(step, exponent):
    return (step.prediction - step.target).abs().pow(exponent).mean()

LOSSES = {"%s": (power, {"exponent": [1, 1.5]}, {"title": "$L_p$ & co", "only": "%s"})}
"""


def test_a_setting_from_the_command_line_trains_only_its_new_values(smoke, tmp_path, stored_runs):
    (tmp_path / "a.py").write_text(RANKED % ("mine", "tables"))
    words = ("reproduce", "leaderboard", "--plugin", tmp_path / "a.py", "--method", "mine")
    assert smoke(*words, "--only", "tables").exit_code == 0
    before = stored_runs(tmp_path / "out")
    assert {run["spec"]["dataset"] for run in before} == {"california-housing"}
    assert smoke(*words, "--only", "tables", "--set", "mine.exponent=1.0,1.5,2").exit_code == 0
    new = [run["spec"] for run in stored_runs(tmp_path / "out")[len(before) :]]
    assert new and all(spec["settings"]["mine.exponent"] == 2 for spec in new)
    reports = tmp_path / "out" / "reports"
    assert r"\$L\_p\$ \& co" in (reports / "mine.tex").read_text()
    assert re.search(r"co \|.*\d× \|", (reports / "leaderboard.md").read_text())
    assert str(tmp_path) not in (tmp_path / "out" / "runs" / "requests.jsonl").read_text()
    # Without a method, the study is the published one again.
    smoke("reproduce", "leaderboard", "--only", "tables")
    assert not list(reports.glob("mine.*"))


@pytest.mark.parametrize(
    ("only", "words", "message"),
    [
        ("series", ["--only", "tables"], "applies to none"),
        ("images", [], '"tables" or "series" as "only"'),
        ("tables", ["--set", "mine.exponent=high"], "must be a number"),
        ("tables", ["--set", "mine.exponnt=1"], "Did you mean mine.exponent"),
        ("tables", ["--baseline", "huber"], "not among these runs"),
    ],
)
def test_a_ranking_that_cannot_run_is_refused(smoke, tmp_path, only, words, message):
    (tmp_path / "a.py").write_text(RANKED % ("mine", only))
    with pytest.raises(UserError, match=message):
        smoke("reproduce", "leaderboard", "--plugin", tmp_path / "a.py", "--method", "mine", *words)


def test_the_leaderboard_takes_a_plugins_backbone_on_both_kinds_of_data(
    smoke, tmp_path, stored_runs
):
    (tmp_path / "b.py").write_text("from torch import nn\nBACKBONES = {'linear': nn.Linear}")
    words = ("--plugin", tmp_path / "b.py", "--backbone", "linear")
    result = smoke("reproduce", "leaderboard", *words, "--only", "california-housing,m4-hourly")
    assert result.exit_code == 0, result.output
    assert {run["spec"]["settings"]["backbone"] for run in stored_runs(tmp_path / "out")} == {
        "linear"
    }
    assert "## MSE on 1 " in (tmp_path / "out" / "reports" / "leaderboard.md").read_text()
