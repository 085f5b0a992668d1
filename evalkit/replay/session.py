"""The span in which one suite's calls are caught."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import TracebackType
from typing import Self

from evalkit.replay import context, hooks
from evalkit.replay.claims import Slot
from evalkit.replay.placeholders import placeholder_keys
from evalkit.replay.player import Mode, Player
from evalkit.replay.shelf import Shelf
from evalkit.settings.suite import Suite
from evalkit.trace import Incident


class Session:
    def __init__(self, suite: Suite, mode: Mode) -> None:
        settings = suite.settings
        self.mode = mode
        self.shelf = Shelf(suite.cassettes, settings.normalise, settings.allow_hosts, settings.timeout)
        self.startup: Player = _Startup(self.shelf, None, mode)  # active while the target is imported
        self.strays: Player = _Strays(self.shelf, None)
        self._exits = ExitStack()

    def player(self, case_id: str, trial: int = 0, mode: Mode | None = None) -> Player:
        return Player(self.shelf, case_id, mode or self.mode, trial)

    @property
    def incidents(self) -> list[Incident]:
        """Those that belong to no case."""
        return self.startup.incidents + self.strays.incidents

    def __enter__(self) -> Self:
        hooks.install()
        if self.mode is Mode.REPLAY:
            self._exits.enter_context(placeholder_keys(self.shelf.folder))
        context.begin(self)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        context.end(self)
        self._exits.close()
        self.startup.close()


class _Startup(Player):
    """A worker that the import started would otherwise put every case's calls in the shared cassette."""

    _depth = 0

    @property
    def is_over(self) -> bool:
        return self.closed or not self._depth

    @contextmanager
    def active(self) -> Iterator[Player]:
        self._depth += 1
        try:
            with super().active():
                yield self
        finally:
            self._depth -= 1


class _Strays(Player):
    """Answers the calls that no running case can be named for: from the shared cassette, and never live."""

    def _explain(self, slot: Slot) -> str:
        return (
            f"made a call ({slot.request.method} {slot.request.path[:100]}) from a thread that works for no "
            "running case. Hand such work to a ThreadPoolExecutor, or run it in the caller's "
            "contextvars.copy_context(), and wait for it before the case returns."
        )
