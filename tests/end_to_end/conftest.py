"""Real commands in real processes, on a study of 32 tiny runs."""

import contextlib
import signal
import subprocess
import time

import psutil
import pytest

# Behaves as L1, and does what a file beside it says: wait until the file is gone, or exit.
PLUGIN = """
import os, pathlib, time

def mine(step, weight):
    folder = pathlib.Path(os.environ["TEST_ORDERS"])
    while weight == 2 and (folder / "wait").exists():
        (folder / f"waiting-{os.getpid()}").touch()
        time.sleep(0.05)
    if weight == 2 and (folder / "exit").exists():
        os._exit(3)
    return weight * (step.prediction - step.target).abs().mean()

LOSSES = {"mine": (mine, {"weight": [1, 2, 3]})}
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_ORDERS", str(tmp_path))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    (tmp_path / "plugin.py").write_text(PLUGIN)
    words = ["reproduce", "table6", "--only", "etth1", "--seeds", "10", "--set", "alpha=1"]
    return [*words, "--plugin", str(tmp_path / "plugin.py"), "--method", "l2+mine"]


@pytest.fixture
def spawn():
    """Starts a process, and ends it and its children when the test does."""
    started = []
    # A script's background job ignores Ctrl-C, and its children would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)

    def start(*words, **options):
        options = {"stdout": subprocess.DEVNULL, "start_new_session": True, "text": True} | options
        started.append(subprocess.Popen([str(word) for word in words], **options))
        return started[-1]

    yield start
    signal.signal(signal.SIGINT, before)
    for process in (process for process in started if process.poll() is None):
        for each in (*psutil.Process(process.pid).children(recursive=True), process):
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


@pytest.fixture
def launch(spawn, executable, study, generated_dir, tmp_path):
    def start(*words):
        places = ["--data-dir", generated_dir, "--out", tmp_path / "real", "--device", "cpu"]
        options = ["--profile", "smoke", "--offline", *places]
        return spawn(executable, *study, *options, *words, stderr=subprocess.PIPE)

    return start


@pytest.fixture
def wait_until():
    def wait(condition, seconds=240):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.005)
        return result

    return wait


@pytest.fixture
def assert_equals_a_serial_run(smoke, study, stored_runs, tmp_path):
    def check():
        (tmp_path / "wait").unlink(missing_ok=True)
        assert smoke(*study).exit_code == 0
        serial, real = (
            sorted((r["id"], r["test"]["mse"]) for r in stored_runs(tmp_path / name) if "test" in r)
            for name in ("out", "real")
        )
        assert len(serial) == 32 and [x for x, _ in real] == [x for x, _ in serial]
        # The two commands group their runs differently, which changes the rounding.
        assert dict(real) == pytest.approx(dict(serial), rel=1e-4)
        assert not list((tmp_path / "real" / "checkpoints").glob("*.json"))

    return check
