import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

from benchmarks.cli import app
from benchmarks.harness import jobs
from benchmarks.report import plotting
from benchmarks.reproduction import command
from data_prep import generated

torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """No test reads or fills the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ADAPRL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def generated_dir(tmp_path_factory):
    """Generated files for every source. Tests must not change them."""
    folder = tmp_path_factory.mktemp("generated")
    generated.write_all(folder)
    return folder


@pytest.fixture(scope="session")
def executable():
    return shutil.which("adaprl", path=f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}")


@pytest.fixture(scope="session")
def stored_runs():
    """Reads a folder's training records without the product's help."""

    def read(folder):
        files = sorted((folder / "runs").glob("*.jsonl"))
        lines = [line for file in files for line in file.read_text().splitlines(keepends=True)]
        records = [json.loads(line) for line in lines if line.endswith("\n")]
        return [record for record in records if record["spec"]["task"] == "train"]

    return read


@pytest.fixture(scope="session")
def broken_links():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}

    def find(pages):
        broken = []
        for page in pages:
            for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
                target = page.parent / file if file else page
                if not target.exists() or (anchor and anchor not in anchors(target)):
                    broken.append(f"{page.name}: {file}#{anchor}")
        return broken

    return find


class InProcessExecutor:
    """Spares each test the seconds that starting a worker takes."""

    workers = 1

    def __init__(self, devices, data_dir, checkpoints):
        self.place, self.finished = (data_dir, "cpu", checkpoints), []

    def submit(self, job):
        if not self.finished:
            self.finished.append(jobs.execute(job, *self.place))
            return True
        return False

    def collect(self):
        finished, self.finished = self.finished, []
        return finished

    def confirm_stored(self, ids):
        jobs.discard_kept_records(self.place[2], ids)

    def close(self):
        pass


@pytest.fixture
def smoke(generated_dir, tmp_path, monkeypatch):
    """Runs a command under the smoke profile, in this process, into tmp_path / "out"."""
    monkeypatch.setattr(command, "LocalExecutor", InProcessExecutor)
    monkeypatch.setattr(plotting, "save", lambda *_: None)  # figures are drawn once, end to end

    def invoke(*words, data_dir=generated_dir, out=tmp_path / "out"):
        options = ["--profile", "smoke", "--offline", "--data-dir", data_dir]
        options += ["--out", out] if out else []
        arguments = [str(word) for word in (words[0], *options, *words[1:])]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return invoke
