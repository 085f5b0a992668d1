"""Any value as plain JSON data, and short digests of it that are the same on every machine."""

import dataclasses
import json
import math
import re
from collections.abc import Iterator, Mapping
from enum import Enum
from hashlib import blake2b
from typing import Any

from evalkit.core.files import MAX_NESTING
from evalkit.core.quick_json import encoded, in_key_order, is_as_json_writes

# Half the limit on files, which leaves room for whatever the value is stored inside.
_MAX_DEPTH = MAX_NESTING // 2
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=>)")
_SCALARS = frozenset({str, int, bool, type(None)})

canonical = json.JSONEncoder(ensure_ascii=False, sort_keys=True, separators=(",", ":")).encode
to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def digest(data: Any, size: int = 8) -> str:
    """`size` bytes, in hex, that stand for plain data."""
    return blake2b(canonical_bytes(data), digest_size=size).hexdigest()


def canonical_bytes(data: Any) -> bytes:
    text = encoded(data, in_key_order)
    return text if is_as_json_writes(text) else canonical(data).encode(errors="surrogatepass")


def plain(value: Any, _parents: tuple[int, ...] = ()) -> Any:
    """A copy made of dicts, lists, text and finite numbers. What has no such form becomes text."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if id(value) in _parents or len(_parents) >= _MAX_DEPTH:
        return "..."
    parents = (*_parents, id(value))
    if isinstance(value, list | tuple):
        return [plain(item, parents) for item in value]
    if isinstance(value, dict | Mapping):
        return {str(plain(key, parents)): plain(item, parents) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted((plain(item, parents) for item in value), key=canonical)
    return plain(_unwrap(value), parents)


def _unwrap(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, type):
        return value.__name__
    if hasattr(value, "model_dump"):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "tolist"):
        return value.tolist()
    # Default texts hold an address, which differs by run. Joining drops a subclass of str.
    return "".join(_ADDRESS.sub("", str(value)))


def objects_with(key: str, data: Any) -> Iterator[dict[str, Any]]:
    """The objects in plain data that have this key, outermost and first ones first."""
    if isinstance(data, dict) and key in data:
        yield data
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from objects_with(key, item)
