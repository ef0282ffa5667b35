"""Look up, fetch and verify any data set by its name."""

from collections.abc import Collection
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from data_prep import download, real_series, real_tables
from data_prep.errors import DataError
from data_prep.source import Source, file_hash, is_generated


def _sources() -> dict[str, Source]:
    """Find each `Source` at a module's top level, in its `SOURCES`, or in an index."""
    modules = [module.name for module in iter_modules([str(Path(__file__).parent)])]
    parsers = [import_module(f"data_prep.{name}") for name in modules if name not in _IMPORTERS]
    found = [x for parser in parsers for x in vars(parser).values() if isinstance(x, Source)]
    found += [x for parser in parsers for x in getattr(parser, "SOURCES", {}).values()]
    found += [table.source for table in real_tables.TABLES.values()]
    found += [series.source for series in real_series.SETS.values()]
    return {source.name: source for source in sorted(found, key=lambda source: source.name)}


_IMPORTERS = ("catalog", "generated")  # of this module; scanning them would be circular
SOURCES = _sources()


def lookup(name: str) -> Source:
    if name.lower() not in SOURCES:
        raise DataError(f"There is no data set {name!r}. Choose from {', '.join(SOURCES)}.")
    return SOURCES[name.lower()]


def fetch(
    name: str, data_dir: Path, *, offline: bool = False, accept_sha256: Collection[str] = ()
) -> None:
    """Download what is missing of a data set. Files that are in place are never replaced."""
    source = lookup(name)
    generated = is_generated(data_dir)
    if download.is_complete(source, data_dir) or (generated and source.is_present(data_dir)):
        return
    state = "incomplete" if source.files(data_dir) else "missing"
    problem = f"{source.title} is {state} in {data_dir}"
    if generated:
        raise DataError(f"{problem}, which holds generated files. Choose another --data-dir.")
    if not (source.downloads or source.on_kaggle):
        raise DataError(f"{problem}, and cannot be downloaded. {source.instructions(data_dir)}")
    if offline:
        raise DataError(
            f"{problem}, and --offline (or ADAPRL_OFFLINE) forbids a download. Drop that option, "
            f"or by hand: {source.manual_steps(data_dir)}"
        )
    download.install(source, data_dir, accept_sha256)


def verify(name: str, data_dir: Path) -> str:
    """Parse a data set, and say in one line how it compares with the official files."""
    source = lookup(name)
    source.require_files(data_dir, "files")
    counts = source.count(data_dir)
    summary = ", ".join(f"{count:,} {label}" for label, count in counts.items())
    if is_generated(data_dir) and source.generate:
        return f"{summary}; generated files, not the real data"
    expected = ", ".join(
        f"{count:,} {label}"
        for label, count in source.official_counts.items()
        if counts[label] != count
    )
    if expected and source.exact_counts:
        cause = f"it has {summary}, where the whole set has {expected}"
        raise source.damaged(data_dir / source.folder, cause)
    verdict = f"usable, but expected {expected}" if expected else "the expected counts"
    return f"{summary}; {verdict}{_compare_checksums(source, data_dir)}"


def _compare_checksums(source: Source, data_dir: Path) -> str:
    known = [path for path in source.files(data_dir) if path.name in source.checksums]
    changed = [path.name for path in known if file_hash(path) != source.checksums[path.name]]
    if changed:
        more = f" and {len(changed) - 3} more" if len(changed) > 3 else ""
        return f"; usable, but not the official bytes: {', '.join(changed[:3])}{more}"
    return "; checksums match" if known else ""
