"""Retries a request when its failure may pass."""

import sys
import time
from collections.abc import Callable
from typing import TypeVar

import requests
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

T = TypeVar("T")
WAIT_SECONDS: tuple[float, ...] = (1, 4)
LONGEST_WAIT_SECONDS = 600
_BROKEN_CONNECTION = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
)


def http_status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def asked_wait(error: Exception) -> float:
    """The seconds of the answer's Retry-After, or 0."""
    headers = getattr(getattr(error, "response", None), "headers", {})
    try:
        return Retry().parse_retry_after(headers.get("Retry-After", "0"))
    except InvalidHeader:
        return 0


def retry(request: Callable[[], T], progress: Callable[[], int] = int) -> T:
    """Call `request`, again after each wait if the connection broke or the server was busy.

    The waits start over whenever `progress`, such as the bytes received, reaches a new high.
    """
    waits, furthest = iter(WAIT_SECONDS), progress()
    while True:
        try:
            return request()
        except requests.RequestException as error:
            if progress() > furthest:
                waits, furthest = iter(WAIT_SECONDS), progress()
            status, seconds = http_status(error) or 0, next(waits, None)
            passing = isinstance(error, _BROKEN_CONNECTION) or status in (408, 429) or status >= 500
            if seconds is None or not passing or asked_wait(error) > LONGEST_WAIT_SECONDS:
                raise
            seconds = max(seconds, asked_wait(error))
            print(f"The download failed; trying again in {seconds:.0f} s.", file=sys.stderr)
            time.sleep(seconds)
