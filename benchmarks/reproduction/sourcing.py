"""Whether a data set can be had, and getting it."""

import math
from pathlib import Path

from benchmarks.common.cache import forget_latest
from benchmarks.core import extras
from benchmarks.core.dataset import Dataset, Description
from benchmarks.core.profiles import PROFILES
from benchmarks.errors import UserError
from benchmarks.harness import data_access
from benchmarks.harness.store import Store
from data_prep import catalog
from data_prep.source import is_generated

SMOKE_DOWNLOAD_MB = 50


def needs_fetching(dataset: Dataset, profile: str, data_dir: Path) -> bool:
    return data_access.present_files(dataset, profile, data_dir) is None


def obstacle(dataset: Dataset, profile: str, data_dir: Path, offline: bool) -> str | None:
    """Why the data set must be skipped, as far as can be told without a connection."""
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
            extras.require(dataset.extra)
    except UserError as missing:
        return str(missing)
    return None


def obtain(dataset: Dataset, profile: str, data_dir: Path, offline: bool = True) -> Description:
    if needs_fetching(dataset, profile, data_dir):
        catalog.fetch(dataset.name, data_dir, offline=offline)
    forget_latest()
    try:
        files = data_access.locate(dataset, profile, data_dir)
        return data_access.describe(dataset, profile, files)
    finally:
        forget_latest()  # the workers need that memory


def is_made_up(dataset: Dataset, data_dir: Path) -> bool:
    return bool(dataset.source and dataset.source.generate) and is_generated(data_dir)


def register(
    store: Store, dataset: Dataset, profile: str, description: Description, data_dir: Path
) -> None:
    """Make this the data that the folder's reports are about."""
    generated = is_made_up(dataset, data_dir)
    if record := store.records.revise_data(dataset, profile, description, generated):
        store.append(record)
