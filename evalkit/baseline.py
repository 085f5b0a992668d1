"""The baseline file: a line per case, sorted by id, with no totals or times, so that branches merge."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from sys import intern
from typing import Any

from evalkit.errors import bad_input
from evalkit.files import check_format, parse_json, read_lines, shown, write_whole
from evalkit.plain import to_json
from evalkit.run import CaseResult, Run, StepDigest, error_type

FORMAT = 1
MEND = "Restore the file from version control, or delete it and run `evalkit accept`."
_REQUIRED = frozenset(("format", "id", "case", "scores"))


def write_baseline(run: Run, path: Path) -> None:
    write_whole(path, (to_json(stored_case(result)) + "\n" for result in run.cases))


def read_baseline(path: Path, lines: Iterable[tuple[int, str]] | None = None) -> Run:
    """Read the baseline at `path`, or these numbered lines of it."""
    results: dict[str, CaseResult] = {}
    for number, line in read_lines(path, MEND) if lines is None else lines:
        result = parse_case(parse_json(line, path, MEND, number), path, number)
        if results.setdefault(result.id, result) is not result:
            cause = f'case "{result.id}" is here twice, as after a bad merge'
            raise bad_input(f"{shown(path)}:{number}", cause, "Delete the line that is out of date.")
    if not results:
        raise bad_input(shown(path), "the baseline is empty", MEND)
    cases = sorted(results.values(), key=lambda result: result.id)
    metrics = {name: None for result in cases for name in (*result.scores, *result.unscored)}
    return Run(path.stem, cases, list(metrics))


def stored_case(result: CaseResult) -> dict[str, Any]:
    stored = {"format": FORMAT, "id": result.id, "case": result.fingerprint, "scores": _sorted(result.scores)}
    for name, (store, _) in _OPTIONAL.items():
        if value := getattr(result, name):
            stored[name] = store(value)
    return stored


def _sorted(mapping: Mapping[str, Any]) -> dict[str, Any]:
    return dict(sorted(mapping.items()))


def _stored_step(step: StepDigest) -> dict[str, Any]:
    fields = step._replace(writes=_sorted(step.writes))._asdict()
    return {key: value for key, value in fields.items() if value or value == ()}


def parse_case(stored: Any, path: Path, line: int) -> CaseResult:
    check_format(stored, FORMAT, path, MEND, line)
    try:
        result = CaseResult(_text(stored["id"]), _text(stored["case"]), _scores(stored["scores"]))
        for name in stored.keys() - _REQUIRED:
            if name not in _OPTIONAL:
                raise ValueError(f'unknown key "{name}"')
            setattr(result, name, _OPTIONAL[name][1](stored[name]))
        return result
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise bad_input(f"{shown(path)}:{line}", f"this case's record is damaged ({fault})", MEND) from None


def _routes(stored: Any) -> Any:
    return shared(tuple([(_text(label), _maybe_text(taken)) for label, taken in _list(stored)]))


def _trials(stored: dict[str, Any]) -> dict[str, tuple[float, ...]]:
    return {name: tuple(map(_number, _list(values))) for name, values in stored.items()}


def _step(stored: dict[str, Any]) -> StepDigest:
    return StepDigest(
        intern(stored["node"]),
        tuple(map(_text, _list(stored["next"]))) if "next" in stored else None,
        _maybe_text(stored.get("requests")),
        _maybe_text(stored.get("replies")),
        {intern(key): _maybe_text(value) for key, value in stored.get("writes", {}).items()},
        _typed(stored.get("crashed", False), bool),
    )


@lru_cache(maxsize=1 << 16)
def shared(value: Any) -> Any:
    """One object for equal tuples. Most cases repeat a few, and a million copies would fill the memory."""
    return value


@lru_cache(maxsize=1 << 12)
def shared_scores(scores: tuple[tuple[str, float], ...]) -> Mapping[str, float]:
    return dict(scores)


def _scores(stored: dict[str, Any]) -> Mapping[str, float]:
    return shared_scores(tuple([(name, _number(value)) for name, value in stored.items()]))


def _texts(stored: dict[str, Any]) -> Mapping[str, str]:
    return {name: _text(value) for name, value in stored.items()}


def _number(value: Any) -> float:
    if type(value) not in (int, float) or not math.isfinite(value):
        raise TypeError(f"{value!r:.40} is not a finite number")
    return float(value)


def _typed(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError(f"{value!r:.40} should be of type {kind.__name__}")
    return value


def _text(value: Any) -> Any:
    return _typed(value, str)


def _maybe_text(value: Any) -> Any:
    return None if value is None else _typed(value, str)


def _list(value: Any) -> Any:
    return _typed(value, list)


# The keys that are left out when empty, each with how it is stored and how it is read.
_OPTIONAL: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "tags": (sorted, lambda tags: shared(tuple(map(_text, _list(tags))))),
    "must_pass": (bool, lambda flag: _typed(flag, bool)),
    "unscored": (_sorted, _texts),
    # The type alone: the message may hold a path or an address, which would differ between machines.
    "error": (error_type, _text),
    "routes": (tuple, _routes),
    "repeat": (int, lambda number: _typed(number, int)),
    "trials": (_sorted, _trials),
    "turns": (lambda turns: list(map(_sorted, turns)), lambda turns: tuple(map(_scores, _list(turns)))),
    "yardsticks": (_sorted, _texts),
    "replies": (str, _text),
    "verdicts": (_sorted, _texts),
    "steps": (lambda steps: list(map(_stored_step, steps)), lambda steps: tuple(map(_step, _list(steps)))),
}
