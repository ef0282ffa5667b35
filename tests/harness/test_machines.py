"""Other machines than this one, as far as they can be imitated on it."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from typer.testing import CliRunner

from benchmarks.cli import app
from benchmarks.core.spec import RunSpec
from benchmarks.errors import UserError
from benchmarks.harness import cluster, devices, executor, jobs, training

ROOT = Path(__file__).parents[2]
JOB = jobs.Job([RunSpec("ml-1m", 1)], "smoke", "")
SPOILT = "AcceleratorError: CUDA error: an illegal memory access was encountered"


def test_a_gpu_under_an_old_driver_is_passed_over_with_a_note(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert devices.resolve_device("auto") == "cpu"
    assert "driver is too old" in capsys.readouterr().err
    with pytest.raises(UserError, match="Update the driver"):
        devices.resolve_device("cuda:0")


def test_workers_share_a_gpu_as_far_as_its_memory_allows(monkeypatch):
    gpus = [SimpleNamespace(uuid=k, total_memory=size) for k, size in enumerate((80e9, 8e9))]
    monkeypatch.setattr(devices, "visible_gpus", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_properties", gpus.__getitem__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(devices.psutil, "virtual_memory", lambda: SimpleNamespace(available=1e11))
    assert devices.slots("auto", None, 2) == ["cuda:0", "cuda:1"] * 2 + ["cuda:0"] * 2
    assert devices.slots("cuda:1", None, 10) == ["cuda:1"]
    assert devices.slots("cuda", 2, 2) == ["cuda:0", "cuda:1"]


@pytest.mark.parametrize(("error", "workers"), [(SPOILT, 2), ("training diverged", 1)])
def test_a_worker_is_replaced_after_a_cuda_error(error, workers, monkeypatch, tmp_path):
    pools = []

    def start(*_, **__):
        pools.append(ThreadPoolExecutor(1))
        return pools[-1]

    monkeypatch.setattr(executor, "ProcessPoolExecutor", start)
    monkeypatch.setattr(jobs, "_run", lambda *_: [(JOB.specs[0], RuntimeError(error))])
    monkeypatch.delattr(signal, "pthread_sigmask", raising=False)  # as on Windows
    local = executor.LocalExecutor(["cuda:0"], tmp_path, tmp_path)
    for _ in range(2):
        assert local.submit(JOB) and error in local.collect()[0].records[0]["error"]
    assert len(pools) == workers


@pytest.mark.parametrize("has_left", [False, True])
def test_a_cluster_worker_is_restarted_after_a_cuda_error(has_left, monkeypatch):
    restarted = []

    def restart(addresses, **_):
        restarted.extend(addresses)
        if has_left:
            raise KeyError("a")

    future = SimpleNamespace(status="finished", cancel=lambda: None)
    future.result = lambda timeout: jobs.Result(JOB, spoils_worker=True)
    client = SimpleNamespace(
        nthreads=lambda: {"a": 1},
        run=lambda *_, **__: {"a": cluster.examine(2) | {"gpus": {"one": 1}}},
        submit=lambda *_, **__: future,
        restart_workers=restart,
    )
    dask = SimpleNamespace(Client=lambda *_, **__: client)
    monkeypatch.setattr(cluster, "load_extra", lambda _: dask)
    workers = cluster.ClusterExecutor("nowhere", "cuda", 2)
    assert workers.submit(JOB) and workers.collect() and restarted == ["a"]


@pytest.mark.parametrize("words", [("run", "ml-1m"), ("reproduce", "demo")])
def test_deterministic_mode_holds_for_the_runs_alone(words, smoke, monkeypatch):
    train, modes = training.train_together, []

    def watched(*arguments, **options):
        modes.append(torch.are_deterministic_algorithms_enabled())
        return train(*arguments, **options)

    monkeypatch.setattr(training, "train_together", watched)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    smoke(*words, "--deterministic")
    assert modes and all(modes) and not torch.are_deterministic_algorithms_enabled()


def test_a_dry_run_says_that_the_talks_protocol_takes_years(tmp_path):
    places = ["--out", str(tmp_path / "out"), "--data-dir", str(tmp_path)]
    words = ["reproduce", "pdl", "--profile", "paper", "--dry-run", *places]
    assert " years on one core" in CliRunner().invoke(app, words, env={"ADAPRL_OFFLINE": ""}).stdout


def environment(python, folder, cwd):
    command = ["sh", ROOT / "tools" / "environment.sh", python, folder]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("script", "cure"),
    [
        ("exit 1", "PYTHON=python3.12"),
        (f'[ "$1" = -c ] && exit; {sys.executable} "$@" --without-pip; exit 1', "python3-venv"),
    ],
)
def test_a_failed_set_up_names_its_cure_and_leaves_no_folder(script, cure, tmp_path):
    (python := tmp_path / "python").write_text(f"#!/bin/sh\n{script}\n")
    python.chmod(0o755)
    result = environment(python, ".venv", tmp_path)
    assert result.returncode == 1 and cure in result.stderr
    assert not (tmp_path / ".venv").exists()


def test_a_half_built_environment_is_rebuilt_but_a_users_folder_never(tmp_path):
    for folder in (".venv", "mine"):
        subprocess.run(
            [sys.executable, "-m", "venv", "--without-pip", tmp_path / folder], check=True
        )
    assert "name another folder" in environment(sys.executable, "mine", tmp_path).stderr
    assert (tmp_path / "mine" / "pyvenv.cfg").exists()
    assert environment(sys.executable, ".venv", tmp_path).returncode == 0
    assert os.access(tmp_path / ".venv" / "bin" / "pip", os.X_OK)
