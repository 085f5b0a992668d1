"""The system that holds tasks and carries them out. Replace this class with a client for your own."""

import json
import sqlite3
import tomllib
from pathlib import Path
from threading import Lock
from typing import Any, TypedDict

from evalkit.graph import tool

_CONTENTS = Path(__file__).with_name("workspace.toml")


class Task(TypedDict):
    version: int
    action: str
    arguments: dict[str, Any]


class Policy(TypedDict):
    version: int
    low_risk: list[str]
    approvers: list[str]  # roles
    approval_seconds: float


class Workspace:
    """An action's effect here is its row in `database`. Give a file to share those between processes."""

    def __init__(self, database: str | Path = ":memory:") -> None:
        contents = tomllib.loads(_CONTENTS.read_text(encoding="utf-8"))
        self.tasks: dict[str, Task] = contents["tasks"]
        self.roles: dict[str, str] = contents["roles"]
        self.policy: Policy = contents["policy"]
        self._slow_actions = contents["slow_actions"]
        self._lock = Lock()
        self._database = sqlite3.connect(database, isolation_level=None, check_same_thread=False)
        self._query("CREATE TABLE IF NOT EXISTS effects (key TEXT PRIMARY KEY, action TEXT, arguments TEXT)")

    @tool
    def perform(self, key: str, action: str, arguments: dict[str, Any]) -> str:
        """Carry out the action, unless `key` has been used before, and return its receipt."""
        self._query("INSERT OR IGNORE INTO effects VALUES (?, ?, ?)", key, action, json.dumps(arguments))
        if action in self._slow_actions:
            raise TimeoutError(f"{action} did not reply in time")
        return _receipt(key)

    @tool
    def find_receipt(self, key: str) -> str | None:
        return _receipt(key) if self._query("SELECT 1 FROM effects WHERE key = ?", key) else None

    def effects(self) -> list[str]:
        """The actions that have taken effect, in order."""
        return [action for (action,) in self._query("SELECT action FROM effects ORDER BY rowid")]

    def _query(self, statement: str, *values: str) -> list[Any]:
        with self._lock:
            return self._database.execute(statement, values).fetchall()


def _receipt(key: str) -> str:
    return f"R-{key}"
