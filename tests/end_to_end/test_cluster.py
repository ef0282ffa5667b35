"""A real Dask scheduler and real workers, on loopback."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from benchmarks.errors import UserError

distributed = pytest.importorskip("distributed")
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def cluster(spawn, study, wait_until, tmp_path):
    def start(*data_dirs):
        dask, file = (sys.executable, "-m", "dask"), tmp_path / "scheduler.json"
        quiet = {"stderr": subprocess.DEVNULL}
        spawn(*dask, "scheduler", *LOOPBACK, "--port", 0, "--scheduler-file", file, **quiet)
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        for data_dir in data_dirs:
            options = (*LOOPBACK, "--no-nanny", "--nthreads", 1, "--local-directory", tmp_path)
            environment = os.environ | {"ADAPRL_DATA_DIR": str(data_dir)}
            spawn(*dask, "worker", address, *options, env=environment, **quiet)
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(len(data_dirs), timeout=240)
        return address

    return start


def test_a_worker_killed_in_a_run_loses_nothing(
    cluster, launch, wait_until, assert_equals_a_serial_run, generated_dir, tmp_path
):
    (tmp_path / "wait").touch()
    command = launch("--scheduler", cluster(generated_dir, generated_dir))
    (marker,) = wait_until(lambda: list(tmp_path.glob("waiting-*")))
    os.kill(int(marker.name.partition("-")[2]), signal.SIGKILL)
    (tmp_path / "wait").unlink()
    message = command.communicate(timeout=240)[1]
    assert command.returncode == 0 and "Lost the worker" in message, message
    assert_equals_a_serial_run()


def test_a_worker_with_other_data_is_refused(
    cluster, smoke, study, stored_runs, generated_dir, tmp_path
):
    (tmp_path / "other" / "ett").mkdir(parents=True)
    shutil.copy(generated_dir / "ett" / "ETTh2.csv", tmp_path / "other" / "ett" / "ETTh1.csv")
    with pytest.raises(UserError, match="Every worker was refused: its etth1 data is"):
        smoke(*study, "--scheduler", cluster(tmp_path / "other"), "--device", "cpu")
    assert not stored_runs(tmp_path / "out")
