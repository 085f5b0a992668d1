"""The span in which one suite's calls are caught."""

from types import TracebackType
from typing import Self

from evalkit.replay.player import Mode, Player
from evalkit.replay.shelf import Shelf
from evalkit.settings.suite import Suite
from evalkit.trace import Incident


class Session:
    def __init__(self, suite: Suite, mode: Mode) -> None:
        self.mode = mode
        self.shelf = Shelf(suite.cassettes, suite.settings.normalise)
        self.allow_hosts = suite.settings.allow_hosts
        self.startup = Player(self.shelf, None, mode)  # active while the target is imported

    def player(self, case_id: str, trial: int = 0, mode: Mode | None = None) -> Player:
        return Player(self.shelf, case_id, mode or self.mode, trial)

    @property
    def incidents(self) -> list[Incident]:
        """Those that belong to no case."""
        return self.startup.incidents

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.startup.close()
