"""One URL into one file, going on from whatever part of it is there already."""

import sys
from functools import partial
from pathlib import Path

import requests
from tqdm import tqdm

from data_prep.errors import DataError
from data_prep.retries import asked_wait, http_status, retry

_TIMEOUT_SECONDS = 30
# A range counts the bytes as they are sent, so they must not be compressed on the way.
_HEADERS = {"User-Agent": "adaprl (data set downloader)", "Accept-Encoding": "identity"}


def transfer(url: str, path: Path) -> None:
    """`path` appears only when it is whole; until then the bytes are kept beside it."""
    print(f"Downloading {url}", file=sys.stderr)
    part = path.with_name(f".{path.name}.part")
    try:
        retry(partial(_request, url, part), partial(_size, part))
    except requests.RequestException as error:
        raise DataError(f"Could not download {url}: {_cause(error)}.") from error
    with part.open("rb") as stream:
        start = stream.read(256).lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    if start.startswith((b"<!doctype", b"<html", b"<head")):
        part.unlink()
        raise DataError(f"{url} sent a web page (a quota or login notice?) in place of the file.")
    part.replace(path)


def _request(url: str, part: Path) -> None:
    held = _size(part)
    headers = _HEADERS | ({"Range": f"bytes={held}-"} if held else {})
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as answer:
        if held and answer.status_code == requests.codes.range_not_satisfiable:
            part.unlink()
            return _request(url, part)
        answer.raise_for_status()
        held = held if answer.status_code == requests.codes.partial_content else 0
        length = answer.headers.get("Content-Length", "")
        total = held + int(length) if length.isdigit() else None
        bar = tqdm(initial=held, total=total, unit="B", unit_scale=True)
        with bar, part.open("ab" if held else "wb") as file:
            for chunk in answer.iter_content(1 << 16):
                bar.update(file.write(chunk))
    return None


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _cause(error: requests.RequestException) -> str:
    if status := http_status(error):
        wait = asked_wait(error)
        return f"HTTP {status}" + f", and the host asks for a wait of {wait:,.0f} s" * bool(wait)
    first: BaseException = error
    while earlier := first.__cause__ or first.__context__:
        first = earlier
    return f"the connection failed ({getattr(first, 'strerror', None) or first})"
