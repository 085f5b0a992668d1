"""How a run shows that it is alive: it locks an empty file beside the database.

The system drops the lock when the process dies, so a killed run can be resumed at once and a slow one
never is. The locks are SQLite's own, which work on every system, and between threads too.
"""

import glob
import os
import sqlite3
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

_CAN_RENAME_OPEN_FILES = sys.platform != "win32"
_FIRST_RUN_TO_KEEP = 2  # a store that serves one run leaves no file, and need not list the folder

# A child inherits SQLite's memory of a lock but not the lock, so no file is reused across a fork.
_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


if sys.platform != "win32":
    os.register_at_fork(after_in_parent=_count_fork, after_in_child=_count_fork)


@dataclass(slots=True)
class _Sign:
    forks: int
    file: str
    lock: sqlite3.Connection

    def move(self, file: str) -> None:
        os.rename(self.file, file)  # noqa: PTH104 (making the paths would take longer)
        self.file = file

    def remove(self) -> None:
        self.lock.close()
        Path(self.file).unlink(missing_ok=True)


class LifeSigns:
    """Making a file costs more than a step, so the file of a run that ended is kept as a spare.

    Call `show` and `is_shown` under the database's write lock, so that no process sees half a change.
    """

    def __init__(self, database: Path) -> None:
        self._stem = f"{database}-run-"
        self._shown: dict[str, _Sign] = {}
        self._spare: _Sign | None = None
        self._runs = 0
        self._spare_lock = Lock()

    def show(self, token: str) -> None:
        file = self._stem + token
        self._shown[token] = self._reuse(file) or _Sign(_forks, file, _lock(file))
        self._runs += 1
        if self._runs == _FIRST_RUN_TO_KEEP and _CAN_RENAME_OPEN_FILES:
            self._sweep()

    def withdraw(self, token: str) -> None:
        if (sign := self._shown.pop(token, None)) is None:
            return
        with self._spare_lock, suppress(OSError, sqlite3.Error):
            if self._spare is None and self._runs >= _FIRST_RUN_TO_KEEP and _CAN_RENAME_OPEN_FILES:
                sign.move(self._stem + os.urandom(16).hex())
                sign.lock.rollback()  # each run locks afresh, as reading the file would drop a lock unseen
                self._spare = sign
                return
        sign.remove()

    def is_shown(self, token: str) -> bool:
        """Whether that run is alive, in any process. A dead run's file is removed."""
        file = self._stem + token
        try:
            _Sign(_forks, file, _lock(file)).remove()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            return True
        return False

    def drop_spare(self) -> None:
        if (spare := self._take_spare()) is not None:
            spare.remove()

    def _take_spare(self) -> _Sign | None:
        with self._spare_lock:
            spare, self._spare = self._spare, None
        return spare

    def _reuse(self, file: str) -> _Sign | None:
        if (spare := self._take_spare()) is None:
            return None
        if spare.forks == _forks and not os.access(file, os.F_OK):  # a rename would replace a live run's file
            with suppress(OSError, sqlite3.Error):  # another store swept it away
                spare.lock.execute("BEGIN EXCLUSIVE")
                spare.move(file)
                return spare
        spare.remove()
        return None

    def _sweep(self) -> None:
        """Remove the files that no run holds, such as those of killed processes."""
        stem = Path(self._stem)
        for file in stem.parent.glob(glob.escape(stem.name) + "[0-9a-f]" * 32):
            with suppress(OSError, sqlite3.Error):
                if not file.stat().st_size:
                    self.is_shown(file.name.removeprefix(stem.name))


def _lock(file: str) -> sqlite3.Connection:
    lock = sqlite3.connect(file, timeout=0, check_same_thread=False)
    try:
        lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except BaseException:
        lock.close()
        raise
    return lock
