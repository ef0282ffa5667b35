"""Run a command as a user would, and keep each measurement as it arrives."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchmarks.common.meter import hardware

Line = dict[str, Any]


def run_command(*words: object) -> tuple[str, float]:
    """What it printed, and the seconds that it took, start-up included."""
    command, started = [sys.executable, "-m", "benchmarks.cli", *map(str, words)], time.monotonic()
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout, round(time.monotonic() - started, 1)


def stored_lines(path: Path, names: Sequence[str], measure: Callable[[str], Line]) -> list[Line]:
    """One for each name; only those that the file lacks are measured."""
    with path.open("a+", encoding="utf-8", buffering=1) as file:
        file.seek(0)
        lines = {line["name"]: line for line in map(json.loads, file)}
        for name in names:
            if name not in lines:
                lines[name] = {"name": name} | measure(name) | {"hardware": hardware()}
                print(json.dumps(lines[name]), file=file)
    return [lines[name] for name in names]
