"""Labels that differ only in letter case, which are most likely one label."""

from collections.abc import Iterable, Mapping
from typing import Any

from evalkit.goldset.problems import Problems, quoted

_MAX_NAMES = 200_000  # keeps memory flat where each of a million cases has a document of its own
_NODES = "node"


class Spellings:
    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._seen: set[tuple[str, str]] = set()
        self._first: dict[tuple[str, str], tuple[str, int]] = {}

    def note_labels(self, expected: Mapping[str, Any], line: int) -> None:
        for key, label in expected.items():
            if key == "route":
                self.note(_NODES, (label,), line)
            elif key in ("routes", "subtasks", "path", "forbidden"):
                self.note(_NODES, label, line)
            elif key == "tools":
                self.note(_NODES, [call["name"] for call in label], line)
            elif key == "docs":
                self.note(key, label, line)

    def note(self, family: str, names: Iterable[str], line: int) -> None:
        for name in names:
            if (family, name) in self._seen:
                continue
            folded = (family, name.casefold())
            if folded in self._first:
                first, first_line = self._first[folded]
                cause = (
                    f"{quoted(name)} differs only in letter case from {quoted(first)} on line {first_line}"
                )
                self._problems.warn(line, cause, "They count as two. If they are one, spell them alike.")
            elif len(self._first) < _MAX_NAMES:
                self._first[folded] = (name, line)
            else:
                continue
            self._seen.add((family, name))
