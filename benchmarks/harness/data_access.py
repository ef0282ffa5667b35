"""Finding a data set's files, fetching them, and describing what they hold."""

import hashlib
import json
import math
import os
from dataclasses import asdict
from pathlib import Path

import platformdirs

from adaprl.files import atomic_write
from benchmarks.common.cache import forget_latest
from benchmarks.common.provenance import code_digest
from benchmarks.core.dataset import Dataset, Description, Files
from benchmarks.core.profiles import PROFILES
from benchmarks.errors import UserError, require_extra
from benchmarks.harness.store import Store
from data_prep import catalog
from data_prep.source import is_generated

SMOKE_DOWNLOAD_MB = 50


def cache_dir() -> Path:
    return Path(os.environ.get("ADAPRL_CACHE_DIR") or platformdirs.user_cache_path("adaprl"))


def present_files(dataset: Dataset, profile: str, data_dir: Path) -> list[Path] | None:
    """Return the files that a run would read, or None if they are not all there."""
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
    """Return the data's description, cached until the files or the code change."""
    if dataset.plugin:  # nobody knows which files it reads
        return dataset.describe(profile, files)
    made_from = f"{dataset.name}|{profile}|{files.stamp}|{code_digest()}"
    path = files.cache_dir / "descriptions" / hashlib.sha256(made_from.encode()).hexdigest()[:24]
    if not path.exists():
        atomic_write(path, json.dumps(asdict(dataset.describe(profile, files))).encode())
    stored = json.loads(path.read_text(encoding="utf-8"))
    return Description(**stored | {"notes": tuple(stored["notes"])})


def needs_fetching(dataset: Dataset, profile: str, data_dir: Path) -> bool:
    return present_files(dataset, profile, data_dir) is None


def obstacle(dataset: Dataset, profile: str, data_dir: Path, offline: bool) -> str | None:
    """Return why the data set must be skipped, as far as can be told without a connection."""
    if dataset.source and needs_fetching(dataset, profile, data_dir):
        if not dataset.source.can_fetch():
            return f"it {dataset.source.access}; `adaprl data list {dataset.name}` has the steps"
        if offline:
            return f"it is not in {data_dir}, and --offline forbids a download"
        large = (dataset.source.download_mb or math.inf) > SMOKE_DOWNLOAD_MB
        if large and PROFILES[profile].is_check:
            return f"a smoke run makes no large download; `adaprl data fetch {dataset.name}` does"
    if dataset.needs_connection and offline:
        return "--offline forbids its downloads"
    try:
        if dataset.extra:
            require_extra(dataset.extra)
    except UserError as missing:
        return str(missing)
    return None


def obtain(dataset: Dataset, profile: str, data_dir: Path, offline: bool = True) -> Description:
    """Fetch the data set if it is missing, and describe it."""
    if needs_fetching(dataset, profile, data_dir):
        catalog.fetch(dataset.name, data_dir, offline=offline)
    forget_latest()
    try:
        files = locate(dataset, profile, data_dir)
        return describe(dataset, profile, files)
    finally:
        forget_latest()  # the workers need that memory


def register(
    store: Store, dataset: Dataset, profile: str, description: Description, data_dir: Path
) -> None:
    """Store the data's description if it has changed. The folder's reports use the latest."""
    generated = bool(dataset.source and dataset.source.generate) and is_generated(data_dir)
    if record := store.records.revise_data(dataset, profile, description, generated):
        store.append(record)
