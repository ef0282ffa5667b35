"""Get files from their hosts, by URL or through Kaggle's client, and retry if that fails."""

import contextlib
import importlib.util
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import requests
from requests.exceptions import ChunkedEncodingError, SSLError
from tqdm import tqdm
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from data_prep import DataError

T = TypeVar("T")
RETRIES = Retry(total=2, backoff_factor=2, status_forcelist=[408, 429, *range(500, 600)])
_BROKEN_CONNECTION = (requests.ConnectionError, requests.Timeout, ChunkedEncodingError)
_LONGEST_WAIT_SECONDS = 600
_TIMEOUT_SECONDS = 30
# A range counts the bytes as they are sent, so they must not be compressed on the way.
_HEADERS = {"User-Agent": "adaprl (data set downloader)", "Accept-Encoding": "identity"}
_CREDENTIALS = (
    "Create a token at https://www.kaggle.com/settings/api, and either set KAGGLE_API_TOKEN to it "
    "or save it as ~/.kaggle/access_token."
)


def transfer(url: str, path: Path, *, resume: bool = True) -> bool:
    """Download `url` to `path`, and return whether it was pieced together from several answers.

    Until it is whole, the bytes are kept in a hidden file.
    """
    print(f"Downloading {url}", file=sys.stderr)
    part = path.with_name(f".{path.name}.part")
    try:
        was_resumed = retry(partial(_request, url, part, resume), partial(_size, part))
    except requests.RequestException as error:
        raise DataError(f"Could not download {url}: {_cause(error)}.") from error
    with part.open("rb") as stream:
        start = stream.read(256).lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    if start.startswith((b"<!doctype", b"<html", b"<head")):
        part.unlink()
        raise DataError(f"{url} sent a web page (a quota or login notice?) in place of the file.")
    part.replace(path)
    return was_resumed


def retry(request: Callable[[], T], progress: Callable[[], int] = int) -> T:
    """Call `request`, and again as `RETRIES` allows if the connection broke or the host was busy.

    The count starts over whenever `progress`, such as the bytes received, reaches a new high.
    A session's own retries would cover neither a body that breaks off nor Kaggle's client.
    """
    retries, furthest = RETRIES, progress()
    while True:
        try:
            return request()
        except requests.RequestException as error:
            if progress() > furthest:
                retries, furthest = RETRIES, progress()
            is_busy = retries.is_retry("GET", http_status(error) or 0)
            may_pass = is_busy or isinstance(error, _BROKEN_CONNECTION)
            if not (retries.total and may_pass) or _retry_after(error) > _LONGEST_WAIT_SECONDS:
                raise
            retries = retries.increment("GET")
            seconds = max(retries.get_backoff_time(), _retry_after(error))
            print(f"The download failed; trying again in {seconds:.0f} s.", file=sys.stderr)
            time.sleep(seconds)


def http_status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _retry_after(error: Exception) -> float:
    """Return the seconds that the host asks us to wait, or 0."""
    headers = getattr(getattr(error, "response", None), "headers", {})
    try:
        return RETRIES.parse_retry_after(headers.get("Retry-After", "0"))
    except InvalidHeader:
        return 0


def _request(url: str, part: Path, resume: bool) -> bool:
    held = _size(part) if resume else 0
    with _get(url, {"Range": f"bytes={held}-"} if held else {}) as answer:
        # The part holds decompressed bytes, which no range of a compressed answer continues.
        is_compressed = answer.headers.get("Content-Encoding", "identity") != "identity"
        is_rest = answer.status_code == requests.codes.partial_content
        is_past_end = answer.status_code == requests.codes.range_not_satisfiable
        if held and (is_past_end or (is_rest and is_compressed)):
            return _request(url, part, resume=False)
        answer.raise_for_status()
        held = held if is_rest else 0
        length = answer.headers.get("Content-Length", "")
        total = held + int(length) if length.isdigit() else None
        bar = tqdm(initial=held, total=total, unit="B", unit_scale=True)
        with bar, part.open("ab" if held else "wb") as file:
            for chunk in answer.iter_content(1 << 16):
                bar.update(file.write(chunk))
    return held > 0


def _get(url: str, headers: dict[str, str]) -> requests.Response:
    try:
        return requests.get(url, headers=_HEADERS | headers, stream=True, timeout=_TIMEOUT_SECONDS)
    except requests.RequestException:
        raise
    except OSError as error:  # as for a missing certificate bundle; it is no fault of the disk
        raise requests.RequestException(error) from error


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _cause(error: requests.RequestException) -> str:
    if status := http_status(error):
        wait = _retry_after(error)
        return f"HTTP {status}" + f", and the host asks for a wait of {wait:,.0f} s" * bool(wait)
    first: BaseException = error
    while earlier := first.__cause__ or first.__context__:
        first = earlier
    cause = f"the connection failed ({getattr(first, 'strerror', None) or first})"
    bundles = [name for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE") if os.environ.get(name)]
    if bundles and (isinstance(error, SSLError) or "certificate" in cause):
        return f"{cause}; {bundles[0]} is set to {os.environ[bundles[0]]}"
    return cause


@dataclass(frozen=True)
class KaggleResource:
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
        """Download into `folder`, and return the paths. In a notebook, the client ignores it."""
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
                    places.append(Path(retry(partial(request, self.handle, **options))))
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
