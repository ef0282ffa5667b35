"""An output folder's `runs/*.jsonl`: one record a line, appended by one process."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from benchmarks.core.spec import TRAIN, RunSpec
from benchmarks.errors import UserError
from benchmarks.harness.records import FORMAT, Record, Records, failed

# By task, what the reports read without asking.
_FIELDS: dict[str, dict[str, Any]] = {
    TRAIN: {"device": str, "precision": str, "epochs": int, "training_seconds": Real},
    "describe": {"generated": bool, "counts": {"samples": int, "features": int, "notes": list}},
    "request": {"request": {"profile": str, "overrides": dict, "methods": list, "plugins": list}},
    "reference": {"constant": {"mse": Real}, "ridge": {"mse": Real}},
    "timing": {"milliseconds": Real, "megabytes": Real | None, "hardware": str},
    "abtest": {"analysis": {"control": dict, "arms": list, "notes": list}},
    "pdl": {"folds": dict},
    "sampler-noise": {"noise": dict},
    "yardstick": {"yardsticks": dict},
    "relative-time": {"relative_time": Real},
}


def read_records(folder: Path, profile: str | None = None) -> Records:
    """Everything stored, which must be of one profile, and of ``profile`` if that is given."""
    records = Records()
    for path in sorted((folder / "runs").glob("*.jsonl")):
        for record in _read_file(path):
            profile = profile or record["profile"]
            if record["profile"] != profile:
                raise UserError(
                    f"{folder} holds runs of the {record['profile']} profile, and a folder holds "
                    f"one profile. For {profile}, choose another folder with --out."
                )
            records.add(record)
    return records


class Store:
    def __init__(self, folder: Path, records: Records) -> None:
        self.folder, self.records = folder, records

    def append(self, record: Record) -> None:
        """Store the whole record or none of it."""
        path = self.folder / "runs" / f"{record['spec']['dataset']}.jsonl"
        line = json.dumps(record, allow_nan=False, separators=(",", ":")).encode() + b"\n"
        try:
            _append_line(path, line)
        except OSError as error:
            raise _unwritable(path, error) from None
        self.records.add(record)


@contextmanager
def open_store(folder: Path, profile: str) -> Iterator[Store]:
    """The folder, locked against other commands for as long as this one lives."""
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


def _append_line(path: Path, line: bytes) -> None:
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
            line = b"\n" + line
        try:
            file.truncate(intact)
            while line:
                line = line[file.write(line) :]
            os.fsync(file.fileno())
        except BaseException:
            file.truncate(intact)
            raise


def _is_torn(last_line: bytes) -> bool:
    """Whether a line without an end is what a kill in the middle of a write leaves."""
    try:
        json.loads(last_line)
    except ValueError:
        return True
    return False


def _read_file(path: Path) -> Iterator[Record]:
    lines = path.read_bytes().split(b"\n")
    if _is_torn(lines[-1]):
        lines.pop()
    for number, line in enumerate(lines, start=1):
        if line.strip():
            yield _parse(line, f"Line {number} of {path}")


def _parse(line: bytes, where: str) -> Record:
    try:
        record = json.loads(line)
        if record["format"] > FORMAT:
            raise UserError(
                f"{where} has record format {record['format']}, and this release reads up to "
                f"{FORMAT}. Upgrade AdaPRL; nothing was changed."
            )
        if _is_whole(record):
            return record
    except (ValueError, KeyError, TypeError):
        pass
    raise UserError(
        f"{where} is damaged; nothing was changed. Delete that line, and the next "
        "`adaprl reproduce` repeats its run."
    )


def _is_whole(record: Record) -> bool:
    spec = RunSpec(**record["spec"])
    if not isinstance(record["profile"], str):
        return False
    if "revision" in record:
        whole = _has(record, _FIELDS[spec.task]) and isinstance(record["revision"], int)
        return whole and record["id"] == spec.id(f"{record['data']}/{record['revision']}")
    if record["id"] != spec.id(record["data"]):
        return False
    if failed(record):
        return isinstance(record["error"], str)
    parts = ("validation", "test") if spec.task == TRAIN else ()
    return _has(record, _FIELDS.get(spec.task, {})) and all(
        record[part]["mse"] >= 0
        and record[part]["mae"] >= 0
        and all(isinstance(value, Real | None) for value in record[part].values())
        for part in parts
    )


def _has(content: Any, fields: dict[str, Any]) -> bool:
    return all(
        _has(content[name], kind) if isinstance(kind, dict) else isinstance(content[name], kind)
        for name, kind in fields.items()
    )
