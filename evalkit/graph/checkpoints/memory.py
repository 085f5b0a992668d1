"""Checkpoints that last as long as the process."""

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

    def write(self, thread: str, token: str, record: str, *, replace: bool, durable: bool) -> None:
        if self._holders.get(thread) != token:
            raise self.taken_over(thread)
        if replace:
            self._records[thread] = [record]
        else:
            self._records.setdefault(thread, []).append(record)

    def erase(self, thread: str) -> None:
        self._records.pop(thread, None)
