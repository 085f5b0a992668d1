"""The backend as tools: arguments are validated, calls are traced and retried, and reads are cached."""

import logging
import time
from collections.abc import Callable, Mapping
from functools import wraps
from threading import Lock
from typing import Annotated, Any

from pydantic import BaseModel, StringConstraints, ValidationError, create_model

from evalkit.graph import tool
from graphs.support.backend import Backend, Clock

ATTEMPTS = 3
RETRY_SECONDS = 0.05
CACHE_SECONDS = 5 * 60
_CACHE_SIZE = 1000

Email = Annotated[str, StringConstraints(pattern=r"^[^@\s]+@[^@\s]+$")]
Pin = Annotated[str, StringConstraints(pattern=r"^[0-9]{6}$")]
OrderId = Annotated[str, StringConstraints(pattern=r"^NB-[0-9]{5}$")]
Reason = Annotated[str, StringConstraints(strip_whitespace=True, min_length=2)]

_log = logging.getLogger(__name__)


class MissingArgument(Exception):
    """An argument is absent or malformed, so the user must be asked for it."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name


class ToolFailed(Exception):
    """Holds the tool's name alone. The cause is in the log."""


class Tools:
    """Each tool takes a mapping, such as the facts so far, and picks its arguments from it."""

    def __init__(self, backend: Backend, clock: Clock) -> None:
        self.check_pin = _checked(_retried(backend.check_pin), email=Email, pin=Pin)
        self.get_account = _checked(_cached(_retried(backend.get_account), clock), email=Email)
        self.get_order = _checked(
            _cached(_retried(backend.get_order), clock), may_find_nothing=True, email=Email, order_id=OrderId
        )
        self.create_refund = _checked(_retried(backend.create_refund), order_id=OrderId, reason=Reason)
        self.open_ticket = _checked(
            _retried(backend.open_ticket), message=str, facts=dict, history=list, summary=dict
        )


def _checked(
    call: Callable[..., Any], may_find_nothing: bool = False, **types: Any
) -> Callable[[Mapping[str, Any]], Any]:
    required: dict[str, Any] = {name: (kind, ...) for name, kind in types.items()}
    arguments: type[BaseModel] = create_model(call.__name__, **required)
    # Traced outside the cache and the retries, so that a case's trace does not depend on earlier cases.
    traced = tool(call)

    def checked(known: Mapping[str, Any]) -> Any:
        try:
            valid = arguments.model_validate(known)
        except ValidationError as error:
            raise MissingArgument(str(error.errors()[0]["loc"][0])) from None
        try:
            result = traced(**dict(valid))
        except Exception:
            raise ToolFailed(call.__name__) from None
        if result is None and not may_find_nothing:
            _log.warning("%s returned nothing", call.__name__)
            raise ToolFailed(call.__name__)
        return result

    return checked


def _retried(call: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(call)
    def retried(**arguments: Any) -> Any:
        for attempt in range(ATTEMPTS):
            try:
                return call(**arguments)
            except Exception as error:
                _log.warning("%s failed on attempt %d: %r", call.__name__, attempt + 1, error)
            if attempt + 1 < ATTEMPTS:
                time.sleep(RETRY_SECONDS * 2**attempt)
        raise ToolFailed(call.__name__)

    return retried


def _cached(call: Callable[..., Any], clock: Clock) -> Callable[..., Any]:
    entries: dict[tuple[Any, ...], tuple[float, Any]] = {}
    lock = Lock()

    @wraps(call)
    def cached(**arguments: Any) -> Any:
        key, now = tuple(arguments.values()), clock()
        entry = entries.get(key)
        if entry is None or now - entry[0] >= CACHE_SECONDS:
            entry = now, call(**arguments)
            with lock:
                entries[key] = entry
                if len(entries) > _CACHE_SIZE:
                    del entries[next(iter(entries))]
        return entry[1]

    return cached
