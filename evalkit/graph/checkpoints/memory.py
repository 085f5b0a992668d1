"""Checkpoints that last as long as the process."""

from collections.abc import Sequence

from evalkit.graph.checkpoints.base import Checkpoints


class MemoryCheckpoints(Checkpoints):
    """Holds the same text as the other stores, so what works here works there."""

    def __init__(self, *, wait: float = 0) -> None:
        super().__init__(wait=wait)
        self._records: dict[str, list[str]] = {}
        self._holders: dict[str, str] = {}

    def claim(self, thread: str, token: str) -> bool:
        return self._holders.setdefault(thread, token) == token

    def release(self, thread: str, token: str) -> None:
        if self._holders.get(thread) == token:
            del self._holders[thread]

    def read(self, thread: str) -> list[str]:
        return list(self._records.get(thread, ()))

    def write(self, thread: str, token: str, records: Sequence[str], *, replace: bool = False) -> None:
        if self._holders.get(thread) != token:
            raise self.taken_over(thread)
        if not replace:
            self._records.setdefault(thread, []).extend(records)
        elif records:
            self._records[thread] = list(records)
        else:
            self._records.pop(thread, None)
