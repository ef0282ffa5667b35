"""Reads and appends the records of an output folder, one record a line.

They are read from `runs/*.jsonl` and `runs/*.jsonl.gz`, and appended to the former.
"""

import gc
import gzip
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock, Timeout

from benchmarks.core.spec import TRAIN, RunSpec
from benchmarks.errors import UserError
from benchmarks.harness.records import FORMAT, Record, Records, failed

_NUMBER, _NUMBER_OR_NONE = (float, int), (float, int, type(None))
_SCORES: dict[str, Any] = {"mse": _NUMBER, "mae": _NUMBER}
_SCORES |= {"kendall_tau": _NUMBER_OR_NONE, "weighted_r2": _NUMBER_OR_NONE}
_RUN = {"device": str, "precision": str, "epochs": int, "training_seconds": _NUMBER}
# By task, the fields that the reports rely on, with their types.
_FIELDS: dict[str, dict[str, Any]] = {
    TRAIN: {**_RUN, "validation": _SCORES, "test": _SCORES},
    "describe": {"generated": bool, "counts": {"samples": int, "features": int, "notes": list}},
    "request": {"request": {"profile": str, "overrides": dict, "methods": list, "plugins": list}},
    "reference": {"constant": {"mse": _NUMBER}, "ridge": {"mse": _NUMBER}},
    "timing": {"milliseconds": _NUMBER, "megabytes": _NUMBER_OR_NONE, "hardware": str},
    "abtest": {"analysis": {"control": dict, "arms": list, "notes": list}},
    "pdl": {"folds": dict},
    "sampler-noise": {"noise": dict},
    "yardstick": {"yardsticks": dict},
    "relative-time": {"relative_time": _NUMBER},
}


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause the cycle collector, which would scan 100,000 records again and again as they load."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@gc_paused()
def read_records(folder: Path, profile: str | None = None) -> Records:
    """Read a folder's records. All must be of one profile, and of `profile` if that is given."""
    records = Records()
    for path in sorted([*folder.glob("runs/*.jsonl"), *folder.glob("runs/*.jsonl.gz")]):
        for record in _read_file(path):
            profile = profile or record["profile"]
            if record["profile"] != profile:
                raise UserError(
                    f"{folder} holds runs of the {record['profile']} profile, and a folder holds "
                    f"one profile. For {profile}, choose another folder with --out."
                )
            records.add(record)
    return records


def as_lines(records: Iterable[Record]) -> bytes:
    """Return the records as a file of runs holds them."""
    lines = (json.dumps(x, allow_nan=False, separators=(",", ":")) + "\n" for x in records)
    return "".join(lines).encode()


class Store:
    def __init__(self, folder: Path, records: Records) -> None:
        self.folder, self.records = folder, records

    def append(self, *records: Record) -> None:
        """Store these records of one data set. A kill keeps those whose lines are whole."""
        if not records:
            return
        path = self.folder / "runs" / f"{records[0]['spec']['dataset']}.jsonl"
        try:
            _append_lines(path, as_lines(records))
        except OSError as error:
            raise _unwritable(path, error) from None
        for record in records:
            self.records.add(record)


@contextmanager
def open_store(folder: Path, profile: str) -> Iterator[Store]:
    """Open a folder for appending, and lock it against other commands."""
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        (folder / "runs").mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UserError(
            f"Another command is working in {folder}. Wait for it, or use another --out."
        ) from None
    except OSError as error:
        raise _unwritable(folder, error) from None
    try:
        yield Store(folder, read_records(folder, profile))
    finally:
        lock.release()


def _unwritable(path: Path, error: OSError) -> UserError:
    return UserError(
        f"Cannot write to {path}: {error.strerror}. The stored runs are unharmed; fix that, or "
        "choose another --out, and run the command again."
    )


def _append_lines(path: Path, lines: bytes) -> None:
    with path.open("a+b", buffering=0) as file:
        intact = file.seek(0, os.SEEK_END)
        unfinished = b""
        file.seek(max(0, intact - 1))
        if file.read(1) not in (b"", b"\n"):  # only then is the whole file read
            file.seek(0)
            unfinished = file.readall().rpartition(b"\n")[2]
        if _is_torn(unfinished):
            intact -= len(unfinished)
        elif unfinished:
            lines = b"\n" + lines
        try:
            file.truncate(intact)
            while lines:
                lines = lines[file.write(lines) :]
            os.fsync(file.fileno())
        except BaseException:
            file.truncate(intact)
            raise


def _is_torn(last_line: bytes) -> bool:
    """Return whether a line without a newline was cut short, as by a kill during a write."""
    try:
        json.loads(last_line)
    except ValueError:
        return True
    return False


def _read_file(path: Path) -> Iterator[Record]:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            lines = file.read().split(b"\n")
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {error}. Nothing was changed.") from None
    if _is_torn(lines[-1]):
        lines.pop()
    for number, line in enumerate(lines, start=1):
        if line.strip():
            yield _parse(line, number, path)


def _parse(line: bytes, number: int, path: Path) -> Record:
    try:
        record = orjson.loads(line)
        if record["format"] > FORMAT:
            raise UserError(
                f"Line {number} of {path} has record format {record['format']}, and this release "
                f"reads up to {FORMAT}. Upgrade AdaPRL; nothing was changed."
            )
        if _is_valid(record):
            return record
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise UserError(
        f"Line {number} of {path} is damaged; nothing was changed. Delete that line, and the next "
        "`adaprl reproduce` repeats its run."
    )


def _is_valid(record: Record) -> bool:
    spec, data = RunSpec(**record["spec"]), record["data"]
    if "revision" in record:
        data = f"{data}/{record['revision']:d}"
    fields = {"error": str} if failed(record) else _FIELDS.get(spec.task, {})
    if record["id"] != spec.id(data) or not isinstance(record["profile"], str):
        return False
    parts = (record["validation"], record["test"]) if "test" in fields else ()
    return _has(record, fields) and all(x["mse"] >= 0 and x["mae"] >= 0 for x in parts)


def _has(content: Any, fields: dict[str, Any]) -> bool:
    for name, kind in fields.items():
        value = content.get(name)
        if not (_has(value, kind) if isinstance(kind, dict) else isinstance(value, kind)):
            return False
    return True
