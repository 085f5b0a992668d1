"""Writes plain data with msgspec, which is several times as quick as `json`, where the two agree."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"000000000")
_EXPONENT = re.compile(rb"0e[-+]?0+(?:[,\]}]|$)")

in_key_order = msgspec.json.Encoder(order="sorted").encode


def encoded(data: Any, encode: Callable[[Any], bytes] = msgspec.json.encode) -> bytes:
    """Compact JSON, or nothing if msgspec refuses the data, as it does a lone surrogate."""
    try:
        return encode(data)
    except (TypeError, ValueError, OverflowError):
        return b""


def is_as_json_writes(text: bytes) -> bool:
    """For finite numbers, the two differ only in how they spell floats under 0.0001, and from 1e16."""
    return bool(text) and text.find(b"0.0000") < 0 and not _EXPONENT.search(text.translate(_DIGITS_AS_ZERO))


def may_hold(data: Any, *clues: bytes) -> bool:
    """False if the JSON of `data` has none of these, which is known far sooner than by walking it."""
    text = encoded(data)
    return not text or any(map(text.__contains__, clues))
