"""Checkpoints in a SQLite file, which the processes of one machine can share."""

import os
import sqlite3
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

from evalkit.files import shown
from evalkit.graph.checkpoints.base import Checkpoints
from evalkit.graph.checkpoints.life_signs import LifeSigns
from evalkit.graph.errors import CheckpointError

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
        self._durable = True
        self._life_signs = LifeSigns(self._path)
        weakref.finalize(self, self._life_signs.drop_spare)

    def claim(self, thread: str, token: str) -> bool:
        # A claim need not outlast a power cut, since no run does.
        with self._database(durable=False) as database, _transaction(database):
            holder = database.execute(_HOLDER, (thread,)).fetchone()
            if holder is not None and self._life_signs.is_shown(holder[0]):
                return False
            self._life_signs.show(token)
            database.execute(_CLAIM, (thread, token))
            return True

    def release(self, thread: str, token: str) -> None:
        freed = False
        try:
            with self._database(durable=False) as database:
                freed = database.execute(_RELEASE, (thread, token)).rowcount > 0
        finally:
            with self._lock:
                self._life_signs.withdraw(token, reuse=freed)

    def read(self, thread: str) -> list[str]:
        with self._database() as database:
            return [record for (record,) in database.execute(_READ, (thread,))]

    def write(self, thread: str, token: str, record: str, *, replace: bool, durable: bool) -> None:
        row = {"thread": thread, "token": token, "record": record}
        try:
            with self._lock:  # not through _database, whose generator would add 3% to a step
                database = self._open(durable)
                if replace:
                    with _transaction(database):
                        database.execute(_ERASE, (thread,))
                        self._append(database, row)
                else:
                    self._append(database, row)
        except (sqlite3.Error, OSError) as error:
            raise self._unusable(error) from None

    def erase(self, thread: str) -> None:
        with self._database() as database:
            database.execute(_ERASE, (thread,))

    def close(self) -> None:
        with self._lock:
            self._life_signs.drop_spare()
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def _append(self, database: sqlite3.Connection, row: dict[str, str]) -> None:
        if not database.execute(_APPEND, row).rowcount:
            raise self.taken_over(row["thread"])

    @contextmanager
    def _database(self, *, durable: bool = True) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                yield self._open(durable)
        except (sqlite3.Error, OSError) as error:
            raise self._unusable(error) from None

    def _open(self, durable: bool) -> sqlite3.Connection:
        if self._connection is None:
            self._connection, self._durable = _connect(self._path), True
        if durable != self._durable:
            self._connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable
        return self._connection

    def _unusable(self, error: Exception) -> CheckpointError:
        cause = f"cannot be used for checkpoints ({error})"
        return CheckpointError(f"{shown(self._path)}: {cause}. Check the path and the disk.")


def _transaction(database: sqlite3.Connection) -> sqlite3.Connection:
    """For a `with` block, which commits or rolls back."""
    database.execute("BEGIN IMMEDIATE")
    return database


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
