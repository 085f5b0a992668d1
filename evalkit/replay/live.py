"""Sending a call for real, and telling a passing failure from an answer worth keeping."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from evalkit.errors import CassetteMiss, EvalkitError
from evalkit.replay.exchange import Request, Response

Send = Callable[[Request], Response]

_FIRST_WAIT = 0.5
_LONGEST_WAIT = 60.0


class Unrecordable(EvalkitError):
    """Trying again would not help."""


class Withheld(CassetteMiss):
    """A limit kept a request from being sent. The text says which."""


class Turnstile:
    """Every live request passes it, a retry too. This one lets them all through."""

    def enter(self, request: Request) -> None:
        """Wait for the request's turn, or raise Withheld."""

    def leave(self, request: Request, response: Response | None) -> None:
        """`response` is None if none came."""


OPEN_TURNSTILE = Turnstile()


def is_transient(status: int) -> bool:
    return status in (408, 429) or status >= 500


def is_failure(status: int) -> bool:
    """Such a status tells of the service or the key, not of the request, so it is never stored."""
    return is_transient(status) or status in (401, 402, 403, 407)


def has_failed(request: Request, response: Response) -> bool:
    return (
        is_failure(response.status) or _is_misdirected(request, response) or _broke_midway(request, response)
    )


def _is_misdirected(request: Request, response: Response) -> bool:
    """The base URL is no part of a key, so the 404 of a mistyped one would outlive its correction."""
    return (
        response.status == 404 and request.kind != "http" and str(request.model) not in str(response.error())
    )


def _broke_midway(request: Request, response: Response) -> bool:
    """A stream has sent its 200 by the time that the model is overloaded. So has many a gateway."""
    if request.kind == "http" or (error := response.error()) is None:
        return False
    code = error.get("code") if isinstance(error, dict) and response.status == 200 else None
    return "events" in response.payload or (isinstance(code, int) and code < 600 and is_failure(code))


def retry_after(response: Response) -> float | None:
    """The seconds that the service asks to be left alone for."""
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = response.headers.get(header, "")
        if value.replace(".", "", 1).isdecimal():
            return float(value) * unit
    return None


def pause_after(response: Response) -> float:
    """The seconds for which nobody should send to this service."""
    return min(retry_after(response) or 0.0, _LONGEST_WAIT) if response.status in (429, 503) else 0.0


def _send_in_turn(request: Request, send: Send, turnstile: Turnstile) -> tuple[Response, float]:
    turnstile.enter(request)
    started, response = time.perf_counter(), None
    try:
        response = send(request)
        return response, time.perf_counter() - started
    finally:
        turnstile.leave(request, response)


def send_patiently(
    request: Request, send: Send, retries: int, errors: type[Exception], turnstile: Turnstile = OPEN_TURNSTILE
) -> tuple[Response, float]:
    """The last attempt's response and its seconds. `errors` are the exceptions to try again after."""
    # A tool's POST may have had its effect before it failed, and must not have it twice.
    harmless = request.kind != "http" or request.method in ("GET", "HEAD")
    attempt = 0
    while True:
        wait = _FIRST_WAIT * 2**attempt
        try:
            response, seconds = _send_in_turn(request, send, turnstile)
        except errors as error:
            if attempt == retries or not harmless or isinstance(error, Unrecordable | CassetteMiss):
                raise
        else:
            passing = is_transient(response.status) or _broke_midway(request, response)
            again = passing if harmless else response.status in (429, 503)
            if not again or attempt == retries or response.headers.get("x-should-retry") == "false":
                return response, seconds
            asked = retry_after(response)
            wait = wait if asked is None else asked
        time.sleep(min(wait, _LONGEST_WAIT))
        attempt += 1


class Waiting:
    """Adds up the time in which at least one call was under way."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._calls = 0
        self._before = 0.0
        self._since = 0.0

    @property
    def seconds(self) -> float:
        with self._lock:
            return self._before + (time.monotonic() - self._since if self._calls else 0)

    @contextmanager
    def call(self) -> Iterator[None]:
        self._count(+1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        with self._lock:
            self._before, self._since = self.seconds, time.monotonic()
            self._calls += change
