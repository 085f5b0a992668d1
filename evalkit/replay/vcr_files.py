"""Reads the YAML or JSON of a vcrpy cassette as inert data, within limits."""

from pathlib import Path
from typing import Any

import yaml

from evalkit.errors import bad_input
from evalkit.files import MAX_NESTING, merge_conflict, parse_json, read_text, shown

MAX_VCR_BYTES = 128_000_000
MEND = "Give a cassette as vcrpy wrote it."

_DEEPEST = MAX_NESTING - 10  # room for the cassette that its bodies will be stored in
_MOST_GROWTH = 20  # through aliases, which can make a few lines stand for gigabytes


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Dates stay text, as they were in the JSON that they came from."""


for _tag in ("timestamp", "python/unicode", "python/str"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_scalar)


def load(path: Path) -> Any:
    if path.is_file() and path.stat().st_size > MAX_VCR_BYTES:
        raise bad_input(shown(path), f"the file is over the limit of {MAX_VCR_BYTES:,} bytes", "Split it.")
    text = read_text(path, "Save it as UTF-8.")
    if path.suffix.lower() == ".json":
        return parse_json(text, path, MEND)
    try:
        _check_extent(text, path)
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = shown(path) + (f":{mark.line + 1}" if mark else "")
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise merge_conflict(text, path) or bad_input(place, f"not plain YAML ({problem})", MEND) from None


def _check_extent(text: str, path: Path) -> None:
    """Measures what the text would unfold to, without unfolding it."""
    anchored: dict[str | None, tuple[int, int]] = {}  # size and depth
    open_nodes: list[list[Any]] = [[None, 0, 0]]  # anchor, size and depth
    for event in yaml.parse(text, _Loader):
        size = depth = 0
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append([event.anchor, 1, 0])
            anchored[event.anchor] = (0, _DEEPEST + 1)  # until it ends, an alias to it is a cycle
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size, inner_depth = open_nodes.pop()
            _, depth = anchored[anchor] = size, inner_depth + 1
        elif isinstance(event, yaml.ScalarEvent):
            size, _ = anchored[event.anchor] = len(event.value) + 1, 0
        elif isinstance(event, yaml.AliasEvent):
            size, depth = anchored.get(event.anchor, (0, 0))
        parent = open_nodes[-1]
        parent[1:] = parent[1] + size, max(parent[2], depth)
        if len(open_nodes) + depth > _DEEPEST:
            raise bad_input(shown(path), f"nested more than {_DEEPEST} levels deep", MEND)
        if parent[1] > _MOST_GROWTH * len(text) + 1000:
            raise bad_input(shown(path), f"its aliases unfold to over {_MOST_GROWTH} times its size", MEND)
