"""Finding a data set's files, and what they hold."""

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path

import platformdirs

from benchmarks.harness.datasets import Dataset
from benchmarks.harness.domain import Description, Files
from benchmarks.harness.provenance import code_digest
from benchmarks.whole_files import write_whole


def cache_dir() -> Path:
    return Path(os.environ.get("ADAPRL_CACHE_DIR") or platformdirs.user_cache_path("adaprl"))


def present_files(dataset: Dataset, profile: str, data_dir: Path) -> list[Path] | None:
    """The files that a run would read, or None if they are not all there."""
    if dataset.source is None:
        return []
    if dataset.source.is_present(data_dir):
        return dataset.source.files(data_dir)
    if profile == "smoke" and dataset.smoke_file and (data_dir / dataset.smoke_file).is_file():
        return [data_dir / dataset.smoke_file]
    return None


def locate(dataset: Dataset, profile: str, data_dir: Path) -> Files:
    digest = hashlib.sha256()
    for path in present_files(dataset, profile, data_dir) or ():
        status = path.stat()
        digest.update(f"{path.resolve()}|{status.st_size}|{status.st_mtime_ns}".encode())
    return Files(data_dir, cache_dir(), digest.hexdigest())


def describe(dataset: Dataset, profile: str, files: Files) -> Description:
    """Parsed once per state of the files and of the code, since that can take minutes."""
    made_from = f"{dataset.name}|{profile}|{files.stamp}|{code_digest()}"
    path = files.cache_dir / "descriptions" / hashlib.sha256(made_from.encode()).hexdigest()[:24]
    if not path.exists():
        description = _parse(dataset, profile, files)
        write_whole(path, json.dumps(asdict(description)).encode())
    stored = json.loads(path.read_text(encoding="utf-8"))
    return Description(**stored | {"notes": tuple(stored["notes"])})


def _parse(dataset: Dataset, profile: str, files: Files) -> Description:
    if dataset.domain:
        return dataset.domain.describe(dataset.name, dataset.protocol(profile).settings, files)
    return dataset.describe(files) if dataset.describe else Description("none", 0, None, 0)
