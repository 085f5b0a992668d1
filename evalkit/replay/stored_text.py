"""Long text that many calls repeat, stored once beside their cassettes and named by its content."""

from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from evalkit.core.errors import bad_input
from evalkit.core.files import parse_json, read_text, shown, write_verbatim
from evalkit.core.plain import digest, to_json
from evalkit.providers.response import Schemas

FOLDER = "_text"
NAME = "[0-9a-f]{16}"
NEXT_STEP = "Restore the file from version control, or delete it and run `evalkit record`."

_MOST_REMEMBERED = 256
_WIDTH = 100


class StoredText:
    """The `_text` folder of one folder of cassettes. Its files are JSON, which no line ending can change."""

    def __init__(self, cassettes: Path) -> None:
        self.folder = cassettes / FOLDER
        self.read = lru_cache(_MOST_REMEMBERED)(partial(_read, self.folder))
        self._first_seen_in: dict[str, Path] = {}

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.json"

    def is_repeated(self, name: str, cassette: Path) -> bool:
        """Whether another cassette is known to hold this text too."""
        return self._first_seen_in.setdefault(name, cassette) != cassette or self.path(name).exists()

    def write(self, name: str, value: Any) -> None:
        if not self.path(name).exists():
            stored = {"lines": value.splitlines(keepends=True)} if isinstance(value, str) else {"json": value}
            write_verbatim(self.path(name), [*_readable(stored), "\n"])


def _read(folder: Path, name: str) -> Any:
    """Raises LookupError if there is no such text."""
    path = folder / f"{name}.json"
    if not path.exists():
        raise LookupError(shown(path))
    match parse_json(read_text(path, NEXT_STEP), path, NEXT_STEP):
        case {"lines": list(lines)} if name_of(text := "".join(map(str, lines))) == name:
            return text
        case {"json": value} if name_of(value) == name:
            return Schemas(value) if isinstance(value, list) else value
    raise bad_input(shown(path), "this stored text was changed after it was recorded", NEXT_STEP)


def name_of(value: Any) -> str:
    return digest(value if isinstance(value, str) else [to_json(value)])  # so the order of keys counts


def _readable(data: Any, indent: str = "") -> Iterator[str]:
    """Indented JSON in which short values keep to one line."""
    line = to_json(data)
    if not isinstance(data, dict | list) or len(line) <= _WIDTH:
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
