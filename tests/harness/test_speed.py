"""`adaprl speed` and `adaprl gpu-check`, with the slow measurements replaced."""

import json
from itertools import chain, count
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from typer.testing import CliRunner

from adaprl import kernels
from adaprl.reference import dense_pairwise_loss
from benchmarks.cli import app
from benchmarks.common import meter
from benchmarks.errors import UserError
from benchmarks.speed import device_check, kernel, together


def invoke(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_the_meter_waits_for_the_device_that_it_times(monkeypatch):
    waited = []
    monkeypatch.setattr(torch.cuda, "synchronize", lambda device=None: waited.append(device))
    meter.best_seconds(lambda: None, "cuda:1", budget=0)
    assert set(waited) == {"cuda:1"}


def test_the_meter_ignores_a_clock_that_stands_still_once(monkeypatch):
    clock = chain([0, 0], count()).__next__
    monkeypatch.setattr(meter, "time", SimpleNamespace(thread_time=clock, perf_counter=clock))
    assert meter.best_seconds(lambda: None, budget=200) == 1


def test_the_dense_formula_that_is_timed_is_the_loss_and_compiles_whole():
    prediction, target, variance = meter.random_batch((20, 3))
    pairs = dense_pairwise_loss(prediction, target, variance, dtype=torch.float32)
    compiled = torch.compile(kernel.dense_loss, fullgraph=True, backend="eager")
    expected = (prediction - target).square().mean() + 0.1 * pairs
    torch.testing.assert_close(compiled(prediction, target, variance), expected)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["loss"], {"dense": True}),
        (["training", "--against", "old"], {"against": "old"}),
        (["--no-dense"], {"dense": False, "training": {"against": "None"}}),
    ],
)
def test_speed_times_the_parts_that_are_asked_for(words, expected, monkeypatch):
    monkeypatch.setattr(kernel, "measure", lambda _, dense: {"dense": dense})
    monkeypatch.setattr(together, "measure", lambda _, against: {"against": str(against)})
    assert json.loads(invoke("speed", *words, "--json").stdout) == expected


def test_speed_refuses_a_checkout_that_it_would_not_use():
    with pytest.raises(UserError, match="--against times training"):
        invoke("speed", "loss", "--against", Path())


def test_the_gpu_check_fails_on_a_wrong_loss_and_still_writes_its_file(monkeypatch, tmp_path):
    right = device_check.pairwise_loss

    def wrong_for_rmse(*arguments, kind, **options):
        return right(*arguments, kind=kind, **options) * (1.001 if kind == "rmse" else 1)

    monkeypatch.setattr(device_check, "pairwise_loss", wrong_for_rmse)
    monkeypatch.setattr(device_check, "_DTYPES", ["float16"])
    monkeypatch.setattr(device_check, "_one_of_each_domain", list)
    monkeypatch.setattr(device_check, "_timings", lambda *_: {"timing": lambda: 1 / 0})
    monkeypatch.setattr(kernels, "HAS_TRITON", False)
    result = invoke("gpu-check", "--device", "cpu", "--output", tmp_path / "check.json")
    checks = json.loads((tmp_path / "check.json").read_text())["checks"]
    assert result.exit_code == 1 and "ZeroDivisionError" in checks.pop("timing")["error"]
    assert len(checks) == 9
    for name, found in checks.items():
        expected = "skipped" if "triton" in name else "failed" if "rmse" in name else "passed"
        assert found["status"] == expected, name


def test_the_gpu_check_fails_if_the_default_falls_back_to_sorting(monkeypatch):
    monkeypatch.setattr(kernels, "choose_kernel", lambda *_: "tiled")  # as on CUDA
    monkeypatch.setattr(kernels, "_triton_works", {})
    monkeypatch.setattr(kernels, "_check_against_sorting", lambda _: 1 / 0)
    with pytest.raises(RuntimeWarning, match="will sort instead"):
        device_check._default_against_dense("cpu")


def test_the_gpu_check_says_so_without_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(UserError, match=r"no such GPU.*DEVICE=cpu"):
        invoke("gpu-check")
