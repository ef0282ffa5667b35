"""Check where results are to be written, and format them as CSV."""

import csv
import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from benchmarks.core.escaping import csv_cell
from benchmarks.errors import UserError


def check_destinations(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Refuse, before any training, a path that cannot be written or would overwrite an input."""
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise UserError("Two outputs would be written to the same file. Give each its own name.")
    for path in outputs:
        if path.is_dir() or any(path.resolve() in each.resolve().parents for each in outputs):
            raise UserError(f"{path} is a folder, or another output's. Name a file to write.")
        if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
            raise UserError(f"Writing {path} would overwrite an input. Choose another place.")
        if path.exists() and not path.is_file():
            continue  # a pipe needs no folder
        folder = next(parent for parent in path.resolve().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise UserError(f"{path} cannot be written: {folder} is not a writable folder.")


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(csv_cell, header))
    writer.writerows([csv_cell(x) if isinstance(x, str) else x for x in row] for row in rows)
    return text.getvalue()
