"""Sending a call for real, and telling a passing failure from an answer worth keeping."""

import time
from collections.abc import Callable

from evalkit.replay.exchange import Request, Response

Send = Callable[[Request], Response]

_FIRST_WAIT = 0.5
_LONGEST_WAIT = 60.0


def is_transient(status: int) -> bool:
    return status in (408, 429) or status >= 500


def is_failure(status: int) -> bool:
    """Such a status tells of the service or the key, not of the request, so it is never stored."""
    return is_transient(status) or status in (401, 402, 403, 407)


def retry_after(response: Response) -> float | None:
    """The seconds that the service asks to be left alone for."""
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = response.headers.get(header, "")
        if value.replace(".", "", 1).isdecimal():
            return float(value) * unit
    return None


def send_patiently(
    request: Request, send: Send, retries: int, errors: type[Exception]
) -> tuple[Response, float]:
    """The last attempt's response and its seconds. `errors` are the exceptions to try again after."""
    attempt = 0
    while True:
        started = time.perf_counter()
        wait = _FIRST_WAIT * 2**attempt
        try:
            response = send(request)
        except errors:
            if attempt == retries:
                raise
        else:
            final = not is_transient(response.status) or response.headers.get("x-should-retry") == "false"
            if final or attempt == retries:
                return response, time.perf_counter() - started
            asked = retry_after(response)
            wait = wait if asked is None else asked
        time.sleep(min(wait, _LONGEST_WAIT))
        attempt += 1
