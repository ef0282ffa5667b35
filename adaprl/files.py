"""Replacing a file so that no reader ever sees half of it."""

import os
import shutil
from pathlib import Path


def atomic_write(path: Path, content: bytes | memoryview) -> None:
    """A failure leaves the file as it was. A link stays a link, and a file keeps its mode."""
    if path.exists() and not path.is_file():  # such as a pipe
        path.write_bytes(content)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
