"""Look up, fetch and verify any data set by its name.

A fetch moves the files into place only once all are there and checked. If it fails, it keeps what
it received in a hidden folder, for the next one to resume from.
"""

import contextlib
import shutil
import sys
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path, PurePosixPath
from pkgutil import iter_modules

from filelock import FileLock, Timeout

from data_prep import DataError, real_series, real_tables
from data_prep.source import (
    DamagedFileError,
    Download,
    Source,
    file_hash,
    is_generated,
    with_parents,
)
from data_prep.transfer import transfer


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
    if _is_complete(source, data_dir) or (generated and source.is_present(data_dir)):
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
    _install(source, data_dir, accept_sha256)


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


def _is_complete(source: Source, data_dir: Path) -> bool:
    return source.is_present(data_dir) and not (
        source.files_are_independent and _pending(source, data_dir)
    )


def _install(source: Source, data_dir: Path, accept_sha256: Collection[str]) -> None:
    """Download what is missing into a staging folder, and move it in once it parses."""
    try:
        data_dir.mkdir(parents=True, exist_ok=True)
        with _staging(data_dir, source.folder) as staging:
            if _is_complete(source, data_dir):  # another process got there first
                return
            if source.download_mb:
                print(f"{source.title} is about {source.download_mb:,g} MB.", file=sys.stderr)
            _stage(source, data_dir, staging, accept_sha256)
            ready = staging / "ready"
            try:
                if source.is_present(ready):
                    source.count(ready)
            except DataError:
                shutil.rmtree(staging)
                raise
            _move_in(ready / source.folder, data_dir / source.folder)
    except DamagedFileError as error:
        raise _failure(source, data_dir, f"The download is unusable ({error.cause}).") from error
    except DataError as error:
        raise _failure(source, data_dir, str(error)) from error
    except OSError as error:
        raise DataError(
            f"{source.title}: cannot write to {data_dir} ({error.strerror or error}). If it is "
            "read-only or full, choose another folder with --data-dir or ADAPRL_DATA_DIR."
        ) from error


def _failure(source: Source, data_dir: Path, cause: str) -> DataError:
    return DataError(f"{source.title}: {cause}\nBy hand: {source.manual_steps(data_dir)}")


@contextlib.contextmanager
def _staging(data_dir: Path, folder: str) -> Iterator[Path]:
    """Lock a scratch folder for this process. After a failure, only its `raw` folder is kept."""
    lock, staging = FileLock(data_dir / f".{folder}.lock"), data_dir / f".{folder}.partial"
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for another download into {data_dir / folder}.", file=sys.stderr)
        lock.acquire()

    def discard_all_but_raw() -> None:
        for name in ("ready", "work"):
            shutil.rmtree(staging / name, ignore_errors=True)

    try:
        discard_all_but_raw()  # left by a process that was killed
        (staging / "work").mkdir(parents=True)
        yield staging
        shutil.rmtree(staging, ignore_errors=True)
    finally:
        discard_all_but_raw()
        lock.release()


def _pending(source: Source, data_dir: Path) -> list[Download]:
    present = {path.name for path in source.files(data_dir)}
    return [file for file in source.downloads if Path(file.name).name not in present]


def _stage(source: Source, data_dir: Path, staging: Path, accept: Collection[str]) -> None:
    """Download the missing files into `staging`/ready, which is laid out like a data directory."""
    work, ready = staging / "work", staging / "ready" / source.folder
    if source.on_kaggle:
        names = [path.as_posix() for path in source.on_kaggle.download(work)]
        for target, name in _select(names, source.on_kaggle.members, source.on_kaggle.url).items():
            # A notebook's files lie in a read-only cache.
            is_ours = Path(name).is_relative_to(work)
            (shutil.move if is_ours else shutil.copyfile)(name, with_parents(ready / target))
    for file in _pending(source, data_dir):
        _fetch_file(source, file, staging, accept)


def _fetch_file(source: Source, file: Download, staging: Path, accept: Collection[str]) -> None:
    """Fetch a file from the first of its addresses that gives the right one."""
    path, causes = with_parents(staging / "raw" / file.name), []
    for url in (file.url, *file.mirrors):
        extract = partial(_extract, source, replace(file, url=url), staging, accept)
        try:
            if path.exists() or transfer(url, path):
                # Pieces from an earlier answer may belong to another file, so only a download
                # in one piece can be refused, or offered to the user with its checksum.
                with contextlib.suppress(DataError):
                    return extract()
                transfer(url, path, resume=False)
            return extract()
        except DataError as error:
            path.unlink(missing_ok=True)
            causes.append(str(error))
    raise DataError("\n".join(causes))


def _extract(source: Source, file: Download, staging: Path, accept: Collection[str]) -> None:
    """Check a download, and put its files in `ready`. It is left unchanged, for a later retry."""
    path, ready = staging / "raw" / file.name, staging / "ready" / source.folder
    if file.convert:
        path = shutil.copyfile(path, staging / "work" / path.name)
    _check(source, file, path, [*accept, *file.other_sha256])
    if file.members:
        _unpack(file, path, ready)
    else:
        shutil.copyfile(path, with_parents(ready / file.name))


def _check(source: Source, file: Download, path: Path, accept: Collection[str]) -> None:
    try:
        found = file.convert(path) if file.convert else file_hash(path, file.algorithm)
    except (ValueError, IndexError) as error:
        raise DataError(f"{file.url} is not in the expected format ({error}).") from error
    if found == file.checksum:
        return
    sha256 = found if file.algorithm == "sha256" else file_hash(path)
    if sha256 not in {accepted.strip().lower().removeprefix("sha256:") for accepted in accept}:
        raise DataError(
            f"{file.url} is not the expected file, and was discarded.\n"
            f"  expected {file.algorithm} {file.checksum}\n"
            f"  received {file.algorithm} {found}\n"
            "If you trust the file that the host now serves, run:\n"
            f"  adaprl data fetch {source.name} --accept-sha256 {sha256}"
        )


def _unpack(file: Download, path: Path, ready: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            for target, name in _select(archive.namelist(), file.members, file.url).items():
                with archive.open(name) as member, with_parents(ready / target).open("wb") as out:
                    shutil.copyfileobj(member, out)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise DataError(f"{file.url} is not a readable zip ({error}).") from error


def _select(names: Sequence[str], patterns: Sequence[str], origin: str) -> dict[Path, str]:
    """Map saved paths to the members wanted. A path is the end that matched, so none escapes."""
    members = {name: PurePosixPath(name.replace("\\", "/")) for name in names}
    usable = [name for name, path in members.items() if _is_plain(path)]
    selected: dict[Path, str] = {}
    for pattern in patterns:
        matches = [name for name in usable if members[name].match(pattern)]
        if not matches:
            raise DataError(f"The download from {origin} holds no {pattern}.")
        depth = pattern.count("/") + 1
        for name in sorted(matches, key=len):
            selected.setdefault(Path(*members[name].parts[-depth:]), name)
    return selected


def _is_plain(member: PurePosixPath) -> bool:
    # A colon would name a drive on Windows.
    return ".." not in member.parts and not member.name.startswith(".") and ":" not in member.name


def _move_in(staged: Path, target: Path) -> None:
    """Move whole folders where possible, which is atomic. No file of the user's is replaced."""
    if not target.exists():
        shutil.move(staged, target)
    elif staged.is_dir():
        for child in list(staged.iterdir()):
            _move_in(child, target / child.name)
