"""Finding a data set's files, and what they hold."""

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path

import platformdirs

from adaprl.files import atomic_write
from benchmarks.common.provenance import code_digest
from benchmarks.core.dataset import Dataset, Description, Files
from benchmarks.core.profiles import PROFILES


def cache_dir() -> Path:
    return Path(os.environ.get("ADAPRL_CACHE_DIR") or platformdirs.user_cache_path("adaprl"))


def present_files(dataset: Dataset, profile: str, data_dir: Path) -> list[Path] | None:
    """The files that a run would read, or None if they are not all there."""
    if dataset.source is None:
        return []
    if dataset.source.is_present(data_dir):
        return dataset.source.files(data_dir)
    if PROFILES[profile].is_check and dataset.fragment and (data_dir / dataset.fragment).is_file():
        return [data_dir / dataset.fragment]
    return None


def locate(dataset: Dataset, profile: str, data_dir: Path) -> Files:
    digest, paths = hashlib.sha256(), present_files(dataset, profile, data_dir) or []
    for path in paths:
        status = path.stat()
        digest.update(f"{path.resolve()}|{status.st_size}|{status.st_mtime_ns}".encode())
    in_part = dataset.fragment is not None and paths == [data_dir / dataset.fragment]
    return Files(data_dir, cache_dir(), digest.hexdigest(), in_part)


def describe(dataset: Dataset, profile: str, files: Files) -> Description:
    """Parsed once per state of the files and of the code, since that can take minutes."""
    if dataset.plugin:  # nobody knows which files it reads
        return dataset.describe(profile, files)
    made_from = f"{dataset.name}|{profile}|{files.stamp}|{code_digest()}"
    path = files.cache_dir / "descriptions" / hashlib.sha256(made_from.encode()).hexdigest()[:24]
    if not path.exists():
        atomic_write(path, json.dumps(asdict(dataset.describe(profile, files))).encode())
    stored = json.loads(path.read_text(encoding="utf-8"))
    return Description(**stored | {"notes": tuple(stored["notes"])})
