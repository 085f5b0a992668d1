"""How many requests each user may make: a token bucket against bursts, and a quota for each UTC day."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock

_DAY = 86_400


@dataclass
class Limits:
    burst: int = 10
    per_second: float = 0.2
    per_day: int = 500
    clock: Callable[[], float] = time.time

    _buckets: dict[str, tuple[float, float]] = field(default_factory=dict, init=False)  # tokens, and when
    _used: Counter[str] = field(default_factory=Counter, init=False)
    _today: float = field(default=0, init=False)
    _lock: Lock = field(default_factory=Lock, init=False)

    def refusal(self, user: str) -> str | None:
        """`over_quota` or `too_fast`, at no cost to the user. Otherwise the request is counted."""
        with self._lock:
            now = self.clock()
            if now // _DAY > self._today:
                self._today, self._used = now // _DAY, Counter()
            if self._used[user] >= self.per_day:
                return "over_quota"
            tokens, then = self._buckets.get(user, (self.burst, now))
            tokens = min(self.burst, tokens + max(0, now - then) * self.per_second)  # a clock can be set back
            if tokens < 1:
                return "too_fast"
            self._buckets[user] = tokens - 1, now
            self._used[user] += 1
            return None
