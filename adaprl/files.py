"""Replacing a file so that no reader ever sees half of it."""

import os
from pathlib import Path


def write_whole(path: Path, content: bytes | memoryview) -> None:
    """A failure leaves the file as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
