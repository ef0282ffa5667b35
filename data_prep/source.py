"""The description of a data set: its terms, its files and how to get them."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from data_prep import DataError
from data_prep.transfer import KaggleResource

OPEN_DOWNLOAD = "open download"
IN_PACKAGE = "needs the extra `leaderboard`"
MARKER = "GENERATED.txt"


def is_generated(data_dir: Path) -> bool:
    return (data_dir / MARKER).is_file()


def github_url(repository: str, commit: str, path: str) -> str:
    return f"https://raw.githubusercontent.com/{repository}/{commit}/{path}"


def file_hash(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, algorithm).hexdigest()


def with_parents(path: Path) -> Path:
    """Create the folders that lead to `path`, and return it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def find(folder: Path, pattern: str) -> list[Path]:
    """Return the shallowest matches in `folder`, or in the folders that unpacking by hand adds."""
    for prefix in ("", "*/", "*/*/"):
        if matches := sorted(path for path in folder.glob(prefix + pattern) if is_data_file(path)):
            return matches
    return []


def package_files(package: str, paths: Sequence[str]) -> list[Path]:
    """Find files in an installed package, without importing it. Return all of them or none."""
    spec = find_spec(package)
    files = [Path(spec.origin).parent / path for path in paths] if spec and spec.origin else []
    return files if all(file.is_file() for file in files) else []


def is_data_file(path: Path) -> bool:
    # Archives made on macOS shadow every file with a hidden "._" twin.
    return not path.name.startswith(".") and path.is_file()


class DamagedFileError(DataError):
    """A file exists but cannot be parsed."""

    cause: str


@dataclass(frozen=True)
class Download:
    """A file to download and save as `name` or, given `members`, a zip to take those from.

    A member pattern matches the end of a path in the archive, and that end is the path saved.
    """

    url: str
    name: str
    checksum: str
    algorithm: str = "sha256"
    members: tuple[str, ...] = ()
    # Rewrites the downloaded file in place, and returns the checksum of its contents.
    convert: Callable[[Path], str] | None = None
    mirrors: tuple[str, ...] = ()  # tried in turn if `url` fails
    other_sha256: tuple[str, ...] = ()  # of other known forms of the file


@dataclass(frozen=True, kw_only=True)
class Source:
    name: str
    title: str
    licence: str
    credit: str
    access: str = OPEN_DOWNLOAD
    folder: str
    # The steps by hand, if saving the `downloads` is not enough. "{folder}" stands for `folder`.
    manual: str = ""
    # Parses the files in a data directory and counts what they hold.
    count: Callable[[Path], dict[str, int]]
    # Writes small invented files into the source's folder; None if the data comes installed.
    generate: Callable[[Path], None] | None
    # The parser reads the files named in `required`, and those that `locate` finds in the folder.
    # Given neither, it reads the files that the `downloads` save.
    required: tuple[str, ...] = ()
    locate: Callable[[Path], list[Path]] | None = None
    official_counts: Mapping[str, int] = field(default_factory=dict)
    # False where a different count is worth a remark, but is no sign of damage.
    exact_counts: bool = True
    # The sha256 of files by name; by default, of the `downloads` that are saved unchanged.
    checksums: Mapping[str, str] = field(default_factory=dict)
    downloads: tuple[Download, ...] = ()
    # True where the files are usable one by one, so that a fetch adds those that are missing.
    files_are_independent: bool = False
    on_kaggle: KaggleResource | None = None
    download_mb: float | None = None

    def __post_init__(self) -> None:
        if not (self.required or self.locate):
            saved = [name for file in self.downloads for name in file.members or [file.name]]
            object.__setattr__(self, "required", tuple(saved))
        if not self.checksums:
            kept = [file for file in self.downloads if not (file.members or file.convert)]
            known = {Path(x.name).name: x.checksum for x in kept if x.algorithm == "sha256"}
            object.__setattr__(self, "checksums", known)

    def files(self, data_dir: Path) -> list[Path]:
        """Return the files that the parser reads and that exist now."""
        folder = data_dir / self.folder
        named = [path for name in self.required for path in find(folder, name)[:1]]
        return named + (self.locate(folder) if self.locate else [])

    def is_present(self, data_dir: Path) -> bool:
        folder = data_dir / self.folder
        has_named = all(find(folder, name) for name in self.required)
        return has_named and (self.locate is None or bool(self.locate(folder)))

    def can_fetch(self) -> bool:
        """Return whether a fetch could work without the user's help. Opens no connection."""
        return self.on_kaggle.is_ready() if self.on_kaggle else bool(self.downloads)

    def manual_steps(self, data_dir: Path) -> str:
        files = ", ".join(f"{file.url} as {file.name}" for file in self.downloads)
        steps = self.manual or f"In {{folder}}, save {files}."
        steps = steps.replace("{folder}", str(data_dir / self.folder))
        return f"{steps} Then check it with `adaprl data verify {self.name}`."

    def instructions(self, data_dir: Path) -> str:
        if not (self.downloads or self.on_kaggle):
            return self.manual_steps(data_dir)
        needs = f" (it {self.access})" if self.on_kaggle else ""
        return f"Run `adaprl data fetch {self.name}`{needs}. By hand: {self.manual_steps(data_dir)}"

    def path(self, data_dir: Path, name: str) -> Path:
        """Return the file called `name`, or raise an error that says how to get it."""
        if matches := find(data_dir / self.folder, name):
            return matches[0]
        raise self.missing(data_dir, name)

    def require_files(self, data_dir: Path, what: str) -> list[Path]:
        """Return `files`, or raise an error that says how to get `what` if there are none."""
        if files := self.files(data_dir):
            return files
        raise self.missing(data_dir, what)

    def missing(self, data_dir: Path, what: str) -> DataError:
        folder = data_dir / self.folder
        return DataError(f"{self.title}: no {what} in {folder}. {self.instructions(data_dir)}")

    def damaged(self, path: Path, cause: str) -> DamagedFileError:
        cause = cause.rstrip(".")
        error = DamagedFileError(
            f"{self.title}: cannot use {path}: {cause}. Move it away and get it again; "
            f"`adaprl data fetch {self.name}` downloads it or says how."
        )
        error.cause = f"{path.name}: {cause}"
        return error
