"""Says why a request has no recording, with a short diff against the nearest one."""

from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any

from evalkit.plain import canonical
from evalkit.replay.exchange import Request
from evalkit.replay.keys import NORMALISERS, Keys
from evalkit.replay.recording import Recording

_OPENING = "made a call that is not in its cassette."
_MOST_PLACES = 3
_MOST_CANDIDATES = 200
_CONTEXT = 30
_LONGEST_CHANGE = 100
_ABSENT = object()

_Difference = tuple[str, Any, Any]


def explain_used_up(count: int) -> str:
    return f"made a call more often than it was recorded: its {count} recording(s) are used up."


def explain_miss(request: Request, candidates: Sequence[Recording], keys: Keys) -> str:
    alike = [each.request for each in candidates if each.request.kind == request.kind][:_MOST_CANDIDATES]
    if not alike:
        call = f"{request.method} {request.path[:_LONGEST_CHANGE]}"
        return f"{_OPENING} This call ({call}) was never recorded."
    asked = keys.matched_part(request)
    differences = {at: list(_differences(keys.matched_part(old), asked, "")) for at, old in enumerate(alike)}
    nearest = min(differences, key=lambda at: _distance(differences[at]))
    lines = [_OPENING]
    for place, old, new in islice(differences[nearest], _MOST_PLACES):
        lead = "The nearest recording differs" if len(lines) == 1 else "and"
        before, after = _excerpts(old, new)
        lines += [f"{lead} in {place.removeprefix('.body').lstrip('.')}:", f"  - {before}", f"  + {after}"]
    return "\n".join(lines + _normaliser_hint(request, alike[nearest], keys))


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


def _normaliser_hint(request: Request, nearest: Request, keys: Keys) -> list[str]:
    def matches(names: Sequence[str]) -> bool:
        trial = Keys([*keys.normalise, *names])
        return trial.of(request) == trial.of(nearest)

    needed = list(NORMALISERS)
    if not matches(needed):
        return []
    for name in reversed(NORMALISERS):
        if matches(fewer := [other for other in needed if other != name]):
            needed = fewer
    setting = canonical([*keys.normalise, *needed])
    return [f"Only a {' and a '.join(needed)} differs. To ignore that, give the suite: normalise = {setting}"]
