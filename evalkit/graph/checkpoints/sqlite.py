"""Checkpoints in a SQLite file, which the processes of one machine can share."""

import os
import sqlite3
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import TypeVar

from evalkit.files import shown
from evalkit.graph.checkpoints.base import Checkpoints
from evalkit.graph.checkpoints.life_signs import LifeSigns
from evalkit.graph.errors import CheckpointError

T = TypeVar("T")

_BUSY_SECONDS = 30
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA wal_autocheckpoint = 128; -- a log that is reused syncs faster than one that grows
CREATE TABLE IF NOT EXISTS evalkit_holders (thread TEXT PRIMARY KEY, token TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS evalkit_records (
    thread TEXT, position INTEGER, record TEXT NOT NULL, PRIMARY KEY (thread, position)
) WITHOUT ROWID;
"""
_HOLDER = "SELECT token FROM evalkit_holders WHERE thread = ?"
_CLAIM = "REPLACE INTO evalkit_holders VALUES (?, ?)"
_RELEASE = "DELETE FROM evalkit_holders WHERE thread = ? AND token = ?"
_READ = "SELECT record FROM evalkit_records WHERE thread = ? ORDER BY position"
_ERASE = "DELETE FROM evalkit_records WHERE thread = ?"
# For a token that lacks the thread the key is NULL, so no row goes in. INSERT ... SELECT would say
# that more plainly, but builds a temporary table each time.
_APPEND = """
INSERT OR IGNORE INTO evalkit_records VALUES (
    (SELECT thread FROM evalkit_holders WHERE thread = :thread AND token = :token),
    (SELECT coalesce(max(position), 0) + 1 FROM evalkit_records WHERE thread = :thread),
    :record
)
"""


class SQLiteCheckpoints(Checkpoints):
    """Each node's update reaches the disk before the run goes on. The file is made on first use."""

    def __init__(self, path: str | os.PathLike[str], *, wait: float = 0) -> None:
        super().__init__(wait=wait)
        if os.fspath(path) in ("", ":memory:"):
            raise CheckpointError("SQLiteCheckpoints needs a file. Give a path, or use MemoryCheckpoints.")
        self._path = Path(path).resolve()
        self._lock = Lock()
        self._connection: sqlite3.Connection | None = None
        self._durable: bool | None = True
        self._life_signs = LifeSigns(self._path)
        weakref.finalize(self, self._life_signs.drop_spare)

    def claim(self, thread: str, token: str) -> bool:
        def take(database: sqlite3.Connection) -> bool:
            with database:
                database.execute("BEGIN IMMEDIATE")
                holder = database.execute(_HOLDER, (thread,)).fetchone()
                if holder is not None and self._life_signs.is_shown(holder[0]):
                    return False
                self._life_signs.show(token)
                database.execute(_CLAIM, (thread, token))
                return True

        return self._use(take, durable=False)  # a claim need not outlast a power cut, since no run does

    def release(self, thread: str, token: str) -> None:
        try:
            self._use(lambda database: database.execute(_RELEASE, (thread, token)).rowcount, durable=False)
        finally:
            self._life_signs.withdraw(token)

    def read(self, thread: str) -> list[str]:
        rows = self._use(lambda database: database.execute(_READ, (thread,)).fetchall())
        return [record for (record,) in rows]

    def write(self, thread: str, token: str, record: str, *, replace: bool, durable: bool) -> None:
        def append(database: sqlite3.Connection) -> None:
            if not database.execute(_APPEND, {"thread": thread, "token": token, "record": record}).rowcount:
                raise self.taken_over(thread)

        def start_anew(database: sqlite3.Connection) -> None:
            with database:
                database.execute("BEGIN IMMEDIATE")
                database.execute(_ERASE, (thread,))
                append(database)

        self._use(start_anew if replace else append, durable=durable)

    def erase(self, thread: str) -> None:
        self._use(lambda database: database.execute(_ERASE, (thread,)).rowcount)

    def close(self) -> None:
        with self._lock:
            self._life_signs.drop_spare()
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def _use(self, work: Callable[[sqlite3.Connection], T], *, durable: bool = True) -> T:
        """Not a generator for `with`: Ctrl-C can leave one of those holding the lock."""
        try:
            with self._lock:
                if self._connection is None:
                    self._connection, self._durable = _connect(self._path), True
                if durable != self._durable:
                    self._durable = None  # unknown, should the next line be interrupted
                    self._connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    self._durable = durable
                return work(self._connection)
        except (sqlite3.Error, OSError) as error:
            cause = f"cannot be used for checkpoints ({error})"
            raise CheckpointError(f"{shown(self._path)}: {cause}. Check the path and the disk.") from None


def _connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        database = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            database.executescript(_SCHEMA)
            return database
        except sqlite3.Error as error:
            database.close()
            # The switch to WAL ignores the timeout when two processes make the file at once.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
