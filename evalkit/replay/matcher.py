"""Decides whether two requests are the same, and says how one differs from its nearest recording."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from hashlib import blake2b
from itertools import islice, zip_longest
from typing import Any

import msgspec

from evalkit.core.plain import canonical, canonical_bytes, digest
from evalkit.core.quick_json import encoded, in_key_order, is_as_json_writes
from evalkit.core.scrubber import HIDDEN, PLACEHOLDER, shortened
from evalkit.core.trace import ToolCall
from evalkit.providers.request import Request
from evalkit.providers.response import Schemas
from evalkit.replay.placeholders import VARIES, with_texts
from evalkit.replay.tool_results import changed_in_messages, changed_in_text
from evalkit.replay.tools import tool_of

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
_TIME = r"\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?"
NORMALISERS = {
    "date": (
        rf"(?<!\d)\d{{4}}-\d\d-\d\d(?:[T ]{_TIME})?|(?<!\d)\d{{1,2}}/\d{{1,2}}/\d{{4}}"
        r"|\d{4}年\d{1,2}月\d{1,2}日"
        rf"|{_WEEKDAY}(?:{_MONTH} \d{{1,2}},? \d{{4}}|\d{{1,2}} {_MONTH},? \d{{4}})"
    ),
    "time": _TIME,
    "uuid": r"(?i)(?<![0-9a-f])[0-9a-f]{8}-?(?:[0-9a-f]{4}-?){3}[0-9a-f]{12}(?![0-9a-f])",
}
_OF_THE_CLOCK = ("date", "time")
# A tool's result within a model's request, by its role or type, or by the field that holds it.
_TOOL_RESULT = re.compile(r"tool|function|\w*tool_result|\w+_call_output")
_TOOL_RESULT_FIELDS = ("functionResponse", "function_response", "toolResult", "tool_results")
# Fields whose values come again with each call of a conversation, and so are normalised once.
_SENT_AGAIN = frozenset({"tools", "toolConfig", "content", "system", "instructions", "systemInstruction"})
_MOST_REMEMBERED = 128
_LONGEST_REMEMBERED = 100_000
_KEY_BYTES = 16
_GAP = b"\0"  # which JSON never holds

_OPENING = "made a call that is not in its cassette."
_KEEP_KEYS = "A key that other machines lack or change must come from an environment variable."
_MOST_PLACES = 3
_MOST_CANDIDATES = 200
_CONTEXT = 30
_LONGEST_CHANGE = 100
_ABSENT = object()

_Difference = tuple[str, Any, Any]
_Patterns = tuple[re.Pattern[str], ...]


class Matcher:
    """A request's key is a digest of its method, path and body, and for a tool's also its host and headers.

    `normalise` names text that may vary: by a name from NORMALISERS, or by a regular expression. A date
    or a time in a tool's request or result is data, and always counts.
    """

    def __init__(self, normalise: Sequence[str] = ()) -> None:
        self.normalise = tuple(normalise)
        patterns = {name: re.compile(NORMALISERS.get(name, name)) for name in normalise}
        self._patterns = tuple(patterns.values())
        self._for_tools = tuple(each for name, each in patterns.items() if name not in _OF_THE_CLOCK)
        self._blank_json = lru_cache(_MOST_REMEMBERED)(self._blank_new_json)

    def key(self, request: Request) -> str:
        rest = part = self.matched_part(request)
        body, schemas = part.get("body"), b""
        if isinstance(body, dict) and isinstance(tools := body.get("tools"), Schemas):
            rest, schemas = part | {"body": body | {"tools": msgspec.Raw(_GAP)}}, tools.once(canonical_bytes)
        text = encoded(rest, in_key_order)
        key_of = _key_of if len(text) <= _LONGEST_REMEMBERED else _key_of.__wrapped__
        return key_of(text, schemas) or digest(part, _KEY_BYTES)

    def matched_part(self, request: Request) -> dict[str, Any]:
        part = {"method": request.method, "path": request.path, **request.payload}
        if request.headers is not None:
            part |= {"host": request.site, "headers": dict(request.headers)}
        if self._patterns:
            is_tools = request.kind == "http" or request.model is None
            part = self._blank(part, self._for_tools if is_tools else self._patterns)
            if isinstance(request.body, dict) and request.model and "model" in request.body:
                part["body"]["model"] = request.body["model"]  # a model's name often ends in a date
        return part | request.provider.key_fields(request.base_url, request.path)

    def blank(self, text: str) -> str:
        """A prompt's text without what may vary."""
        return _blanked(text, self._patterns) if self._patterns else text

    def _blank(self, data: Any, patterns: _Patterns, name: str = "") -> Any:
        """`name` is that of the field which holds it."""
        if name in _SENT_AGAIN and 0 < len(text := encoded(data)) <= _LONGEST_REMEMBERED:
            return self._blank_json(text, patterns)
        if isinstance(data, dict):
            if any(_TOOL_RESULT.fullmatch(str(data.get(key))) for key in ("role", "type")):
                patterns = self._for_tools
            return {
                key: self._blank(item, self._for_tools if key in _TOOL_RESULT_FIELDS else patterns, key)
                for key, item in data.items()
            }
        if isinstance(data, list):
            return [self._blank(item, patterns) for item in data]
        return _blanked(data, patterns) if isinstance(data, str) else data

    def _blank_new_json(self, text: bytes, patterns: _Patterns) -> Any:
        return self._blank(msgspec.json.decode(text), patterns)


@lru_cache(maxsize=64)  # a request comes twice: from its cassette, and from the agent
def _key_of(text: bytes, schemas: bytes) -> str | None:
    """The digest of a request's JSON, with its `schemas` in the gap that it may have for them."""
    is_exact = is_as_json_writes(text)
    return blake2b(text.replace(_GAP, schemas), digest_size=_KEY_BYTES).hexdigest() if is_exact else None


def _blanked(text: str, patterns: Sequence[re.Pattern[str]]) -> str:
    """Placeholders stay whole, whatever a pattern would make of their tags."""
    parts, at = [], 0
    for place in [*(PLACEHOLDER.finditer(text) if HIDDEN in text else ()), None]:
        piece = text[at : place.start() if place else None]
        for pattern in patterns:
            piece = pattern.sub(VARIES, piece)
        parts += [piece, place[0] if place else ""]
        at = place.end() if place else at
    return "".join(parts)


def explain_miss(
    request: Request, candidates: Sequence[Request], matcher: Matcher, ran: Sequence[ToolCall] = ()
) -> str:
    """`ran` has the tools that have really run in this case."""
    tool = tool_of(request)
    alike = [each for each in candidates if (each.kind, tool_of(each)) == (request.kind, tool)]
    alike = alike[:_MOST_CANDIDATES]
    if tool and not alike:
        arguments = shortened(canonical(request.body["arguments"]), _LONGEST_CHANGE, "...")
        return f'called the recorded tool "{tool}" with {arguments}, and no recording of it is left.'
    if not alike:
        call = f"{request.method} {request.path[:_LONGEST_CHANGE]}"
        return f"{_OPENING} This call ({call}) was never recorded."
    parts = [_compared(old, request, matcher) for old in alike]
    differences = {at: list(_differences(*pair, "")) for at, pair in enumerate(parts)}
    nearest = min(differences, key=lambda at: _distance(differences[at]))
    if not differences[nearest]:
        cause = "The nearest recording was made with another credential, or with other headers."
        return f"{_OPENING} {cause} {_KEEP_KEYS}"
    lines = [f'called the recorded tool "{tool}" with other arguments.' if tool else _OPENING]
    pairs = (each[1:] for each in differences[nearest])
    if changed := changed_in_messages(*parts[nearest]) or changed_in_text(pairs, ran):
        before, after = _excerpts(changed.old, changed.new)
        lines[0] += f'\nThe tool "{changed.tool}" returned something new:\n  - {before}\n  + {after}'
    is_told = changed and len(differences[nearest]) == 1
    for place, old, new in () if is_told else islice(differences[nearest], _MOST_PLACES):
        lead = "The nearest recording differs" if len(lines) == 1 else "and"
        before, after = _excerpts(old, new)
        lines += [f"{lead} in {place.removeprefix('.body').lstrip('.')}:", f"  - {before}", f"  + {after}"]
    if any(_changes_a_credential(_as_text(old), _as_text(new)) for _, old, new in differences[nearest]):
        lines.append(_KEEP_KEYS)
    return "\n".join(lines + _hints(*parts[nearest], matcher))


def _changes_a_credential(before: str, after: str) -> bool:
    start, end = _common_ends(before, after)
    return HIDDEN in before[start : len(before) - end]


def _compared(old: Request, new: Request, matcher: Matcher) -> tuple[dict[str, Any], dict[str, Any]]:
    """What is matched of each, without fingerprints, which differ even for one credential."""
    parts = [matcher.matched_part(each) for each in (old, new)]
    if old.headers is None and new.headers is not None:
        parts = [
            matcher.matched_part(replace(each, headers=None)) | {"host": each.site} for each in (old, new)
        ]
    untagged = partial(PLACEHOLDER.sub, lambda found: found[0] if found[2] == "env" else HIDDEN)
    return with_texts(parts[0], untagged), with_texts(parts[1], untagged)


def _differences(old: Any, new: Any, place: str) -> Iterator[_Difference]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _differences(old.get(key, _ABSENT), new.get(key, _ABSENT), f"{place}.{key}")
    elif isinstance(old, list) and isinstance(new, list):
        for at, pair in enumerate(zip_longest(old, new, fillvalue=_ABSENT)):
            yield from _differences(*pair, place=f"{place}[{at}]")
    elif old != new or type(old) is not type(new):
        yield place, old, new


def _distance(differences: list[_Difference]) -> int:
    total = 0
    for _, old, new in differences:
        before, after = _as_text(old), _as_text(new)
        total += len(before) + len(after) - 2 * sum(_common_ends(before, after))
    return total


def _as_text(value: Any) -> str:
    return "(absent)" if value is _ABSENT else value if isinstance(value, str) else canonical(value)


def _common_ends(before: str, after: str) -> tuple[int, int]:
    start = _common_start(before, after)
    return start, _common_start(before[start:][::-1], after[start:][::-1])


def _common_start(before: str, after: str) -> int:
    unlike = (at for at, (old, new) in enumerate(zip(before, after, strict=False)) if old != new)
    return next(unlike, min(len(before), len(after)))


def _excerpts(old: Any, new: Any) -> list[str]:
    """Both texts around the change, within its own line, so that cases with one cause read the same."""
    texts = [_as_text(old), _as_text(new)]
    start, end = _common_ends(*texts)
    excerpts = []
    for text in texts:
        head = text[:start].rpartition("\n")[2]
        change = text[start : len(text) - end]
        tail = text[len(text) - end :].partition("\n")[0]
        head = f"...{head[-_CONTEXT:]}" if len(head) > _CONTEXT else head
        change = f"{change[:_LONGEST_CHANGE]}..." if len(change) > _LONGEST_CHANGE else change
        tail = f"{tail[:_CONTEXT]}..." if len(tail) > _CONTEXT else tail
        excerpts.append((head + change + tail).replace("\n", "\\n"))
    return excerpts


def _hints(old: dict[str, Any], new: dict[str, Any], matcher: Matcher) -> list[str]:
    def matches(names: Sequence[str]) -> bool:
        blanked = partial(_blanked, patterns=[re.compile(NORMALISERS[name]) for name in names])
        return bool(with_texts(old, blanked) == with_texts(new, blanked))

    needed = list(NORMALISERS)
    if not matches(needed):
        return []
    for name in reversed(NORMALISERS):
        if matches(fewer := [other for other in needed if other != name]):
            needed = fewer
    hints = [f"Only a {' and a '.join(needed)} differs."] if needed else []
    if set(needed) & set(_OF_THE_CLOCK):
        hints.append(
            'If it comes from the clock, give the suite clock = "2026-01-31T09:30:00Z" and record again.'
        )
    if "uuid" in needed:
        setting = canonical([*matcher.normalise, "uuid"])
        hints.append(f"To ignore a uuid, give the suite: normalise = {setting}")
    return [" ".join(hints)] if hints else []
