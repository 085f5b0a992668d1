"""What a store of checkpoints must do."""

import os
import time
from abc import ABC, abstractmethod

from evalkit.graph.errors import ThreadBusy, ThreadError

_POLL_SECONDS = 0.01


class Checkpoints(ABC):
    """A list of text records for each thread, which one run at a time may write.

    `wait` is how many seconds a run waits for a busy thread before it raises ThreadBusy.
    """

    def __init__(self, *, wait: float = 0) -> None:
        self._wait = wait

    @abstractmethod
    def claim(self, thread: str, token: str) -> bool:
        """Give the thread to `token`, unless a run that is still alive has it."""

    @abstractmethod
    def release(self, thread: str, token: str) -> None:
        """Free the thread, if `token` has it."""

    @abstractmethod
    def read(self, thread: str) -> list[str]:
        """The records in order; none for an unknown thread."""

    @abstractmethod
    def write(self, thread: str, token: str, record: str, *, replace: bool, durable: bool) -> None:
        """Append the record, or put it in place of all the others, in one atomic change.

        Raise `taken_over(thread)` unless `token` has the thread. A write that is not `durable` must
        outlast this process, but may wait for the next one to reach the disk.
        """

    @abstractmethod
    def erase(self, thread: str) -> None:
        """Remove the records of a thread that the caller holds."""

    def hold(self, thread: str) -> str:
        """Claim the thread, and return the token to write with."""
        if not isinstance(thread, str) or not thread or not thread.isprintable():
            raise ThreadError(f"{thread!r} cannot name a thread. Use printable text.")
        token, deadline = os.urandom(16).hex(), time.monotonic() + self._wait
        while not self.claim(thread, token):
            if time.monotonic() >= deadline:
                raise ThreadBusy(f'Another run holds thread "{thread}". Try again when it has ended.')
            time.sleep(_POLL_SECONDS)
        return token

    def delete(self, thread: str) -> None:
        """Forget the thread, if there is one."""
        token = self.hold(thread)
        try:
            self.erase(thread)
        finally:
            self.release(thread, token)

    @staticmethod
    def taken_over(thread: str) -> ThreadBusy:
        return ThreadBusy(
            f'This run no longer holds thread "{thread}", so it has stopped. Resume the thread.'
        )
