"""Who a piece of work is for, the tokens that it spent, and its lines in the log."""

import logging
import re
from collections import Counter
from threading import Lock
from typing import Literal, NamedTuple

from evalkit import Reply

_log = logging.getLogger(__package__)
_EMAIL = re.compile(r"[\w.+'-]{1,64}@[\w-]+(?:\.[\w-]+)+")
# Seven digits or more, unless they are a date. Masking some other long number does little harm.
_PHONE = re.compile(r"(?P<date>\d{4}-\d\d-\d\d(?!\d))|\+?\(?\d(?:[ ().-]{0,2}\d){6,}")


class Caller(NamedTuple):
    trace_id: str  # one for all the work on a request
    user: str
    conversation: str
    agent: str


class Ledger:
    def __init__(self) -> None:
        self._tokens: Counter[Caller] = Counter()
        self._lock = Lock()

    def add(self, caller: Caller, reply: Reply) -> None:
        tokens = (reply.input_tokens or 0) + (reply.output_tokens or 0)
        log(caller, f"spent {tokens} tokens")
        with self._lock:
            self._tokens[caller] += tokens

    def tokens_by(self, key: Literal["trace_id", "user", "conversation", "agent"]) -> dict[str, int]:
        totals: Counter[str] = Counter()
        with self._lock:
            for caller, tokens in self._tokens.items():
                totals[getattr(caller, key)] += tokens
        return dict(totals)


def log(caller: Caller, event: str) -> None:
    """The orchestrator's only way into the log, so that no line escapes masking."""
    if _log.isEnabledFor(logging.INFO):
        line = _EMAIL.sub("[email]", f"{caller.user!r} {caller.conversation!r} {caller.agent}: {event}")
        _log.info("%s %s", caller.trace_id, _PHONE.sub(lambda found: found["date"] or "[phone]", line))
