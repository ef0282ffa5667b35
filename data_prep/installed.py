"""Data that comes inside a package of the extra `leaderboard`."""

from importlib.util import find_spec
from pathlib import Path

ACCESS = "needs the extra `leaderboard`"
MANUAL = 'In a clone of the project, run `pip install ".[leaderboard]"`.'


def package_file(package: str, path: str) -> list[Path]:
    """The file if it is there, found without running the package's code."""
    found = find_spec(package)
    files = [Path(found.origin).parent / path] if found and found.origin else []
    return [file for file in files if file.is_file()]
