"""A turn's state as it stood. The next turn may change the very objects that this one returned."""

from collections import deque
from copy import copy
from dataclasses import fields, is_dataclass
from typing import Any


def snapshot(value: Any, _copies: dict[int, Any] | None = None) -> Any:
    """Copies containers, dataclasses and pydantic models. Other objects, such as clients, are shared."""
    copies = {} if _copies is None else _copies
    if id(value) in copies:
        return copies[id(value)]
    if type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_make")):
        return getattr(value, "_make", tuple)(snapshot(item, copies) for item in value)
    is_record = not isinstance(value, type) and (is_dataclass(value) or hasattr(type(value), "model_dump"))
    if not (is_record or isinstance(value, dict | list | deque | set)):
        return value
    twin = copies[id(value)] = copy(value)
    if is_record:
        names = (
            [each.name for each in fields(value)]
            if is_dataclass(value)
            else [*vars(value), "__pydantic_extra__"]
        )
        for name in filter(lambda name: hasattr(value, name), names):
            object.__setattr__(twin, name, snapshot(getattr(value, name), copies))  # it may be frozen
    elif not isinstance(value, set):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if (kept := snapshot(item, copies)) is not item:
                twin[key] = kept
    return twin
