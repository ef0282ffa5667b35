"""Retries a request when its failure may pass."""

import sys
import time
from collections.abc import Callable
from typing import TypeVar

import requests

T = TypeVar("T")
WAIT_SECONDS: tuple[float, ...] = (1, 4)
_BROKEN_CONNECTION = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
)


def http_status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def retry(request: Callable[[], T]) -> T:
    """Call `request`, again after each wait if the connection broke or the server was busy."""
    for seconds in WAIT_SECONDS:
        try:
            return request()
        except requests.RequestException as error:
            status = http_status(error) or 0
            if not (isinstance(error, _BROKEN_CONNECTION) or status in (408, 429) or status >= 500):
                raise
            print(f"The download failed; trying again in {seconds} s.", file=sys.stderr)
            time.sleep(seconds)
    return request()
