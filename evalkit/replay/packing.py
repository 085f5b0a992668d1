"""Replaces what a call repeats with references, and puts it back.

{"$text": NAME}               the value in `_text/NAME.json`
{"$same": [ID, START, STOP]}  in a list: those items of the list at this place in the request of call ID
{"$join": [PIECE, ...]}       text made of pieces. There `$same` counts characters.
{"$event": [BEFORE, DATA, AFTER, STYLE]}  an event of a stream, whose JSON holds references
"""

import json
import re
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

from evalkit.core.files import is_nested_too_deeply
from evalkit.core.plain import to_json
from evalkit.core.quick_json import may_hold
from evalkit.providers.response import data_of
from evalkit.replay.stored_text import NAME, name_of

_MARKS = frozenset({"$text", "$same", "$join", "$event"})
_LONG = 500  # characters. Less is not worth a file.
_LONG_ENCODED = 4000  # more than a signature on a model's reasoning usually has
_WORTH_A_REFERENCE = 100
_DEEPEST = 20  # references add levels, which a body near the limit on nesting has no room for
_TEXTS_COMPARED = 8

# What is known to be the same for many cases, without waiting to see it in a second one.
_INSTRUCTIONS = frozenset({"system", "developer", "instructions", "systemInstruction", "system_instruction"})
_SCHEMAS = frozenset({"tools", "functions", "toolConfig", "schema", "responseSchema", "responseJsonSchema"})

_EVENT_STYLES = [
    json.JSONEncoder(ensure_ascii=escaped, separators=separators).encode
    for separators in ((",", ":"), (", ", ": "))
    for escaped in (False, True)
]

_Place = tuple[str | int, ...]


@dataclass
class Packed:
    request: Any = None
    response: Any = None
    calls: set[str] = field(default_factory=set)  # the earlier ones that it refers to
    texts: dict[str, Any] = field(default_factory=dict)  # by name


class _Ambiguous(Exception):
    """The call's own data looks like a reference."""


class Packer:
    """Packs calls in order. Each may refer to those that were packed before it."""

    def __init__(self, is_repeated: Callable[[str], bool]) -> None:
        self._is_repeated = is_repeated
        self._numbers: dict[str, int] = {}  # of list items, by their JSON
        self._lists: dict[tuple[str, _Place], list[int]] = {}
        self._last_with: dict[tuple[_Place, int], str] = {}
        self._texts: dict[_Place, deque[tuple[str, str]]] = defaultdict(lambda: deque(maxlen=_TEXTS_COMPARED))

    def pack(self, call: str, request: Mapping[str, Any], response: Mapping[str, Any]) -> Packed:
        """`call` names the request. Both are payloads."""
        self._call, self._packed = call, (packed := Packed())
        try:
            self._in_request = True
            packed.request = self._value(request, ())
            self._in_request = False
            packed.response = self._value(response, ())
        except _Ambiguous:
            return Packed(request, response)
        return packed

    def _value(self, value: Any, place: _Place, instructs: bool = False) -> Any:
        if isinstance(value, str):
            is_long = len(value) >= _LONG and len(place) <= _DEEPEST
            return self._text(value, place, instructs) if is_long else value
        if not _is_walked(value, place):
            return value
        if place and place[-1] in _SCHEMAS and len(to_json(value)) >= _LONG:
            return self._stored(value, name_of(value))
        if isinstance(value, list):
            return self._list(value, place, instructs)
        if not _MARKS.isdisjoint(value):
            raise _Ambiguous
        instructs = instructs or str(value.get("role")) in _INSTRUCTIONS
        return {
            key: self._value(item, (*place, key), instructs or key in _INSTRUCTIONS)
            for key, item in value.items()
        }

    def _list(self, items: list[Any], place: _Place, instructs: bool) -> list[Any]:
        packed: list[Any] = []
        source, runs = self._runs(items, place) if self._in_request and len(place) < _DEEPEST else ("", {})
        at = 0
        while at < len(items):
            if at in runs:
                packed.append(self._same(source, *runs[at]))
                at += runs[at][1] - runs[at][0]
            else:
                packed.append(self._value(items[at], (*place, at), instructs))
                at += 1
        return packed

    def _runs(self, items: list[Any], place: _Place) -> tuple[str, dict[int, tuple[int, int]]]:
        """The earlier call that has most of these items, and its slices by where they begin here."""
        texts = list(map(to_json, items))
        numbers = [self._numbers.setdefault(text, len(self._numbers)) for text in texts]
        votes = Counter[str]()
        for number, text in zip(numbers, texts, strict=True):
            if call := self._last_with.get((place, number)):
                votes[call] += len(text)
        self._last_with.update(((place, number), self._call) for number in numbers)
        source = max(votes, key=votes.__getitem__, default="")
        blocks = SequenceMatcher(None, self._lists.get((source, place), []), numbers).get_matching_blocks()
        self._lists[self._call, place] = numbers
        return source, {
            here: (there, there + size)
            for there, here, size in blocks
            if sum(map(len, texts[here : here + size])) >= _WORTH_A_REFERENCE
        }

    def _text(self, text: str, place: _Place, instructs: bool) -> Any:
        if not self._in_request:
            return self._event(text, place) if place[:-1] == ("events",) else self._whole(text, instructs)
        earlier = [*self._texts[place]]
        self._texts[place].appendleft((self._call, text))
        for call, old in earlier:
            if old == text and (stored := self._whole(text, instructs)) != text:
                return stored
            # An earlier text with something put in, as when a transcript grows inside a template.
            head = _common_start(old, text)
            tail = _common_start(old[head:][::-1], text[head:][::-1])
            if head + tail >= 0.9 * len(old):
                pieces = [
                    head and self._same(call, 0, head),
                    self._whole(text[head : len(text) - tail], instructs),
                    tail and self._same(call, len(old) - tail, len(old)),
                ]
                return {"$join": list(filter(None, pieces))}
        return self._whole(text, instructs)

    def _whole(self, text: str, instructs: bool) -> Any:
        if len(text) < _LONG:
            return text
        is_encoded = len(text) >= _LONG_ENCODED and text.isascii() and " " not in text
        name = name_of(text)
        return self._stored(text, name) if instructs or is_encoded or self._is_repeated(name) else text

    def _event(self, event: str, place: _Place) -> Any:
        """Some services begin and end a stream with the request's instructions and tools."""
        data = data_of(event)
        if data is not None and not is_nested_too_deeply("[" * _DEEPEST + event):
            for style, encode in enumerate(_EVENT_STYLES):
                before, found, after = event.partition(encode(data))
                if found:
                    packed = self._value(data, (*place, "$event"))
                    return event if packed == data else {"$event": [before, packed, after, style]}
        return event

    def _same(self, call: str, start: int, stop: int) -> Any:
        self._packed.calls.add(call)
        return {"$same": [call, start, stop]}

    def _stored(self, value: Any, name: str) -> Any:
        self._packed.texts[name] = value
        return {"$text": name}


def _common_start(one: str, other: str) -> int:
    lengths = range(1, min(len(one), len(other)) + 1)
    return bisect_left(lengths, True, key=lambda length: one[:length] != other[:length])


def _is_walked(value: Any, place: _Place) -> bool:
    """Whether references may stand inside the value. A vector holds none."""
    if isinstance(value, list):
        return bool(value) and not isinstance(value[0], int | float) and len(place) <= _DEEPEST
    return isinstance(value, dict) and len(place) <= _DEEPEST


_is_name = re.compile(NAME).fullmatch


def texts_among(uses: Collection[str]) -> list[str]:
    """A call lists what it refers to: calls by their ids, and texts by their names, which are longer."""
    return list(filter(_is_name, uses))


class Unpacker:
    """`known` holds each text by its name, and each earlier call's request by its id."""

    def __init__(self, known: Mapping[str, Any]) -> None:
        self._known = known

    def unpack(self, payload: dict[str, Any]) -> dict[str, Any]:
        """The payload is used up: its objects are changed in place."""
        if not may_hold(payload, b'"$'):
            return payload
        try:
            return {name: self._value(item, (name,)) for name, item in payload.items()}
        except (LookupError, TypeError, ValueError):
            raise ValueError("it has a reference that leads nowhere") from None

    def _value(self, value: Any, place: _Place) -> Any:
        if type(value) is not dict:
            return self._items(value, place, list) if _is_walked(value, place) else value
        if len(place) > _DEEPEST:
            return value
        if len(value) == 1:
            if "$text" in value:
                return self._known[value["$text"]]
            if "$join" in value:
                return "".join(self._items(value["$join"], place, str))
            if "$event" in value:
                before, data, after, style = value["$event"]
                return before + _EVENT_STYLES[style](self._value(data, (*place, "$event"))) + after
        for key, item in value.items():
            if type(item) is dict or type(item) is list:
                value[key] = self._value(item, (*place, key))
        return value

    def _items(self, packed: list[Any], place: _Place, kind: type) -> list[Any]:
        items: list[Any] = []
        reached = 0
        for item in packed:
            if type(item) is dict and "$same" in item and (kind is str or len(place) < _DEEPEST):
                call, start, stop = item["$same"]
                source: Any = self._known[call]
                for step in place:
                    source = source[step]
                taken = source[start:stop]
                # Nothing is taken twice, or a few lines could unfold to gigabytes.
                if not reached <= start < stop <= len(source) or type(source) is not kind:
                    raise ValueError
                items += [taken] if kind is str else taken
                reached = stop
            else:
                items.append(self._value(item, place if kind is str else (*place, len(items))))
        return items
