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
from fnmatch import fnmatchcase
from pathlib import Path

_CAN_RENAME_OPEN_FILES = sys.platform != "win32"
_FIRST_RUN_TO_KEEP = 2  # a store that serves one run leaves no file, and need not list the folder
_RANDOM_TOKEN = "[0-9a-f]" * 32  # as `hold` makes them; a caller's own token may come again


@dataclass(frozen=True, slots=True)
class _Sign:
    file: str
    lock: sqlite3.Connection
    process: int  # a forked child inherits the connection, but not its lock

    def remove(self) -> None:
        self.lock.close()
        _unlink(self.file)


class LifeSigns:
    """Making a file costs more than a step, so the file of a run that ended is renamed for the next.

    Call `show` and `is_shown` under the database's write lock, so that no process sees half a change.
    """

    def __init__(self, database: Path) -> None:
        self._stem = f"{database}-run-"
        self._shown: dict[str, _Sign] = {}
        self._spare: _Sign | None = None
        self._runs = 0

    def show(self, token: str) -> None:
        file = self._stem + token
        self._shown[token] = self._reuse(file) or _Sign(file, _lock(file), os.getpid())
        self._runs += 1
        if self._runs == _FIRST_RUN_TO_KEEP and _CAN_RENAME_OPEN_FILES:
            self._sweep()

    def withdraw(self, token: str, *, reuse: bool) -> None:
        """The file stays locked if it is reused, so no thread may still be held in the token's name."""
        if (sign := self._shown.pop(token, None)) is None:
            return
        wanted = self._spare is None and self._runs >= _FIRST_RUN_TO_KEEP and _CAN_RENAME_OPEN_FILES
        if reuse and wanted and fnmatchcase(token, _RANDOM_TOKEN):
            self._spare = sign
        else:
            sign.remove()

    def is_shown(self, token: str) -> bool:
        """Whether that run is alive, in any process. A dead run's file is removed."""
        file = self._stem + token
        try:
            _lock(file).close()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            return True
        _unlink(file)
        return False

    def drop_spare(self) -> None:
        spare, self._spare = self._spare, None
        if spare is not None:
            spare.remove()

    def _reuse(self, file: str) -> _Sign | None:
        spare, self._spare = self._spare, None
        if spare is not None:
            if spare.process == os.getpid():
                with suppress(OSError):  # someone tidied the folder
                    Path(spare.file).rename(file)
                    return _Sign(file, spare.lock, spare.process)
            spare.remove()
        return None

    def _sweep(self) -> None:
        """Remove what killed processes left."""
        stem = Path(self._stem)
        for file in stem.parent.glob(glob.escape(stem.name) + _RANDOM_TOKEN):
            with suppress(sqlite3.Error, OSError):
                if not file.stat().st_size:
                    self.is_shown(file.name.removeprefix(stem.name))


def _lock(file: str) -> sqlite3.Connection:
    lock = sqlite3.connect(file, timeout=0, check_same_thread=False)
    try:
        lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.Error:
        lock.close()
        raise
    return lock


def _unlink(file: str) -> None:
    Path(file).unlink(missing_ok=True)
