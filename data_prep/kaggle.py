"""Downloads from Kaggle, through its own client."""

import contextlib
import functools
import importlib
import importlib.util
import sys
from dataclasses import dataclass
from pathlib import Path

from data_prep.errors import DataError
from data_prep.transfer import http_status, retry

_CREDENTIALS = (
    "Create a token at https://www.kaggle.com/settings/api, and either set KAGGLE_API_TOKEN to it "
    "or save it as ~/.kaggle/access_token."
)


@dataclass(frozen=True)
class Resource:
    """A Kaggle data set or competition, and the files to keep from it."""

    handle: str
    # Patterns for the end of a file's path, as for the members of an archive.
    members: tuple[str, ...]
    # The files to request one by one; None requests everything.
    paths: tuple[str | None, ...] = (None,)
    competition: bool = False

    @property
    def url(self) -> str:
        kind = "competitions" if self.competition else "datasets"
        return f"https://www.kaggle.com/{kind}/{self.handle}"

    def is_ready(self) -> bool:
        return _client_is_installed() and (not self.competition or _has_credentials())

    def download(self, folder: Path) -> list[Path]:
        """The files. A Kaggle or Colab notebook ignores `folder`, and says where they are."""
        if not _client_is_installed():
            raise DataError(
                'The Kaggle client is not installed. In a clone, run `pip install ".[kaggle]"`.'
            )
        if self.competition and not _has_credentials():
            raise DataError(f"No Kaggle credentials were found. {_CREDENTIALS}")
        client = importlib.import_module("kagglehub")
        request = client.competition_download if self.competition else client.dataset_download
        places = []
        try:
            # Standard output is kept for results.
            with contextlib.redirect_stdout(sys.stderr):
                for path in self.paths:
                    # force_download discards what a failed attempt left behind.
                    options = {"path": path, "output_dir": str(folder), "force_download": True}
                    places.append(Path(retry(functools.partial(request, self.handle, **options))))
        except Exception as error:  # the client's errors share no base class
            # Its own message is left out, since that can quote a key or a signed address.
            raise DataError(self._explain(error)) from None
        found = {path for place in places for path in (place, *place.rglob("*"))}
        return sorted(path for path in found if path.is_file())

    def _explain(self, error: Exception) -> str:
        status = http_status(error)
        if status in (401, 403) and not _has_credentials():
            return f"Kaggle asks for a login, and no credentials were found. {_CREDENTIALS}"
        if status == 401:
            return f"Kaggle rejected the credentials (401): wrong or expired. {_CREDENTIALS}"
        if status == 403:
            page = f"rules at {self.url}/rules" if self.competition else f"terms at {self.url}"
            return (
                f"Kaggle refused access (403). With the token's account, accept the {page} first."
            )
        if status:
            return f"Kaggle answered HTTP {status} for {self.url}."
        # A plain OSError, as for a missing certificate bundle, quotes no key or address.
        is_plain = type(error) is OSError
        cause = getattr(error, "strerror", None) or (error if is_plain else type(error).__name__)
        return f"The download from {self.url} failed ({cause})."


def _client_is_installed() -> bool:
    return importlib.util.find_spec("kagglehub") is not None


def _has_credentials() -> bool:
    try:
        return importlib.import_module("kagglehub.config").get_kaggle_credentials() is not None
    except (ValueError, OSError):  # an unreadable kaggle.json
        return False
