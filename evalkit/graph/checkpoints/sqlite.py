"""Checkpoints in a SQLite file, which the processes of one machine can share."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Lock

from evalkit.files import shown
from evalkit.graph.checkpoints.base import Checkpoints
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
_ERASE = "DELETE FROM evalkit_records WHERE thread = ?"
_APPEND = """
INSERT INTO evalkit_records
SELECT :thread, (SELECT coalesce(max(position), 0) + 1 FROM evalkit_records WHERE thread = :thread), :record
FROM evalkit_holders WHERE thread = :thread AND token = :token
"""


class SQLiteCheckpoints(Checkpoints):
    """Each node's update reaches the disk before the run goes on. The file is made on first use.

    A run shows that it is alive by locking an empty file beside the database. The system drops
    that lock when the process dies, so a killed run can be resumed at once and a slow one never is.
    """

    def __init__(self, path: str | os.PathLike[str], *, wait: float = 0) -> None:
        super().__init__(wait=wait)
        if os.fspath(path) in ("", ":memory:"):
            raise CheckpointError("SQLiteCheckpoints needs a file. Give a path, or use MemoryCheckpoints.")
        self._path = Path(path).resolve()
        self._lock = Lock()
        self._connection: sqlite3.Connection | None = None
        self._durable = True
        self._life_signs: dict[str, sqlite3.Connection] = {}

    def claim(self, thread: str, token: str) -> bool:
        # A claim need not outlast a power cut, since no run does.
        with self._transaction(durable=False) as database:
            if (holder := _holder(database, thread)) is not None:
                if self._is_alive(holder):
                    return False
                self._life_file(holder).unlink(missing_ok=True)
            self._life_signs[token] = self._lock_life_file(token)
            database.execute("REPLACE INTO evalkit_holders VALUES (?, ?)", (thread, token))
            return True

    def release(self, thread: str, token: str) -> None:
        try:
            with self._transaction(durable=False) as database:
                database.execute(
                    "DELETE FROM evalkit_holders WHERE thread = ? AND token = ?", (thread, token)
                )
        finally:
            if (sign := self._life_signs.pop(token, None)) is not None:
                sign.close()
                self._life_file(token).unlink(missing_ok=True)

    def read(self, thread: str) -> list[str]:
        with self._database() as database:
            query = "SELECT record FROM evalkit_records WHERE thread = ? ORDER BY position"
            return [record for (record,) in database.execute(query, (thread,))]

    def write(self, thread: str, token: str, record: str, *, replace: bool, durable: bool) -> None:
        row = {"thread": thread, "token": token, "record": record}
        with (self._transaction if replace else self._database)(durable=durable) as database:
            if replace:
                database.execute(_ERASE, (thread,))
            if not database.execute(_APPEND, row).rowcount:
                raise self.taken_over(thread)

    def erase(self, thread: str) -> None:
        with self._transaction(durable=True) as database:
            database.execute(_ERASE, (thread,))

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    @contextmanager
    def _database(self, *, durable: bool = True) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                if self._connection is None:
                    self._connection, self._durable = _connect(self._path), True
                if durable != self._durable:
                    self._connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    self._durable = durable
                yield self._connection
        except (sqlite3.Error, OSError) as error:
            cause = f"cannot be used for checkpoints ({error})"
            raise CheckpointError(f"{shown(self._path)}: {cause}. Check the path and the disk.") from None

    @contextmanager
    def _transaction(self, *, durable: bool) -> Iterator[sqlite3.Connection]:
        with self._database(durable=durable) as database, database:
            database.execute("BEGIN IMMEDIATE")
            yield database

    def _life_file(self, token: str) -> Path:
        return self._path.with_name(f"{self._path.name}-run-{token}")

    def _lock_life_file(self, token: str) -> sqlite3.Connection:
        """SQLite's own locks work on every system, and between the threads of one process too."""
        sign = sqlite3.connect(self._life_file(token), timeout=0, check_same_thread=False)
        try:
            sign.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error:
            sign.close()
            raise
        return sign

    def _is_alive(self, token: str) -> bool:
        try:
            with closing(self._lock_life_file(token)):
                return False
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            return True


def _holder(database: sqlite3.Connection, thread: str) -> str | None:
    row = database.execute("SELECT token FROM evalkit_holders WHERE thread = ?", (thread,)).fetchone()
    return row[0] if row else None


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
