"""One file of recordings."""

import threading
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from evalkit.files import write_whole
from evalkit.plain import to_json
from evalkit.replay.keys import Keys
from evalkit.replay.reading import FORMAT, read_cassette
from evalkit.replay.recording import Recording
from evalkit.replay.secrets import Secrets

_WIDTH = 100


class Cassette:
    """A file that does not exist yet is an empty cassette."""

    def __init__(self, path: Path, keys: Keys, case: str | None = None) -> None:
        self.path = path
        self.keys = keys
        self.case = case
        self.recordings: list[Recording] = []
        self.fresh: set[Recording] = set()  # those that this process made
        self._secrets_hidden = 0
        self._by_key: dict[tuple[str, int], list[Recording]] = {}
        self._lock = threading.RLock()
        self._unsaved = False
        self._next_save = 0.0
        if path.exists():
            stored_case, recordings = read_cassette(path)
            self.case = case or stored_case
            self._reindex(recordings)

    def find(self, key: str, trial: int = 0) -> Sequence[Recording]:
        """The recordings of one request, in the order that they were made."""
        return self._by_key.get((key, trial), ())

    def add(self, recording: Recording, replacing: Recording | None = None) -> None:
        with self._lock:
            self._unsaved = True
            self.fresh.add(replacing or recording)
            if replacing is None:
                self.recordings.append(recording)
                self._by_key.setdefault(self._identity(recording), []).append(recording)
            else:
                # In place, so that it keeps its position among identical requests.
                for name in Recording.__slots__:
                    setattr(replacing, name, getattr(recording, name))

    def remove(self, unwanted: Collection[Recording]) -> None:
        with self._lock:
            kept = [recording for recording in self.recordings if recording not in unwanted]
            self._unsaved |= len(kept) < len(self.recordings)
            self._reindex(kept)

    def save(self) -> None:
        with self._lock:
            if not self._unsaved:
                return
            started = time.monotonic()
            if self.recordings:
                calls = [recording.stored() for recording in self.recordings]
                write_whole(
                    self.path, [*_readable({"format": FORMAT, "case": self.case, "calls": calls}), "\n"]
                )
            else:
                self.path.unlink(missing_ok=True)
            self._unsaved = False
            self._next_save = started + 5 * (time.monotonic() - started)

    @property
    def is_due(self) -> bool:
        """Saving a large file after each of many quick calls would take time that grows with their square."""
        return time.monotonic() >= self._next_save

    def hide(self, secrets: Secrets) -> None:
        """A value may prove to be a credential only later, when it is sent in a header."""
        with self._lock:
            if self._secrets_hidden == len(secrets):
                return
            self._secrets_hidden = len(secrets)
            for each in self.fresh:
                hidden = (
                    secrets.clean_request(each.request),
                    secrets.clean_response(each.response, each.request),
                )
                self._unsaved |= hidden != (each.request, each.response)
                each.request, each.response = hidden
            self._reindex(self.recordings)

    def _reindex(self, recordings: list[Recording]) -> None:
        by_key: dict[tuple[str, int], list[Recording]] = {}
        for recording in recordings:
            by_key.setdefault(self._identity(recording), []).append(recording)
        self.recordings, self._by_key = recordings, by_key  # in one step, since `find` takes no lock

    def _identity(self, recording: Recording) -> tuple[str, int]:
        return self.keys.of(recording.request), recording.trial


def _readable(data: Any, indent: str = "") -> Iterator[str]:
    """Indented JSON in which short values and vectors keep to one line."""
    line = to_json(data)
    is_vector = isinstance(data, list) and all(isinstance(item, int | float) for item in data)
    if not isinstance(data, dict | list) or is_vector or len(line) <= _WIDTH:
        yield line
        return
    is_object = isinstance(data, dict)
    labels = [f"{to_json(key)}: " for key in data] if is_object else [""] * len(data)
    items = data.values() if isinstance(data, dict) else data
    yield "{" if is_object else "["
    for position, (label, item) in enumerate(zip(labels, items, strict=True)):
        yield f"{',' if position else ''}\n{indent}  {label}"
        yield from _readable(item, indent + "  ")
    yield f"\n{indent}{'}' if is_object else ']'}"
