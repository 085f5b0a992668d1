"""The baseline file: a line per case, sorted by id, with no totals or times, so that branches merge.

Each line stands alone. It says which gold set and settings it came from, so a merge cannot hide either.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path
from sys import intern
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from evalkit.core.errors import bad_input
from evalkit.core.files import check_format, parse_json, read_lines, shown, write_rows
from evalkit.core.plain import digest, plain
from evalkit.core.run import (
    ANY_CALL,
    NOTHING,
    CaseResult,
    Kind,
    Origin,
    Run,
    Spent,
    StepDigest,
    error_type,
    kind_of,
)

FORMAT = 2
NEXT_STEP = "Restore the file from version control, or delete it and run `evalkit accept`."

# Which conflict markers may follow each one. Some merges show the common ancestor too.
_AFTER_MARKER = {
    "": ("<<<<<<<",),
    "<<<<<<<": ("|||||||", "======="),
    "|||||||": ("=======",),
    "=======": (">>>>>>>",),
}

_Number = Annotated[float, Meta(ge=-1e300, le=1e300)]
_VARIES = "*"  # in place of a digest

Lines = Callable[[], Iterable[tuple[int, str]]]  # gives a baseline's numbered lines, each time it is called


class _Spent(Struct, omit_defaults=True, forbid_unknown_fields=True):
    tokens: _Number | None = None
    cost: _Number | None = None
    seconds: _Number | None = None


class _Step(Struct, omit_defaults=True, forbid_unknown_fields=True):
    node: str
    next: tuple[str, ...] | None = None
    requests: str | None = None
    replies: str | None = None
    writes: dict[str, str | None] = {}
    crashed: bool = False


class _Line(Struct, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """What a reviewer reads comes first, and the digests last."""

    format: int
    id: str
    scores: dict[str, _Number]
    ending: str | None = None
    output: Any = None
    varies: tuple[str, ...] = ()
    spent: _Spent | None = None
    unscored: dict[str, str] = {}
    error: str | None = None
    forbidden: tuple[str, ...] | None = ()
    only_asked: tuple[str, ...] = ()
    trials: dict[str, tuple[_Number, ...]] = {}
    turns: tuple[dict[str, _Number], ...] = ()
    routes: tuple[tuple[str, str | None], ...] = ()
    tags: tuple[str, ...] = ()
    must_pass: bool = False
    repeat: int | None = None
    goldset: str | None = None
    ad_hoc: bool = False
    settings: dict[str, Any] = {}
    kinds: dict[str, Kind] = {}  # only where a metric's name would suggest another
    calls: dict[str, tuple[str, ...]] = {}
    case: str
    yardsticks: dict[str, str] = {}  # its scorers
    requests: str | None = None
    replies: str | None = None
    verdicts: dict[str, str] = {}
    user: str | None = None
    steps: tuple[_Step, ...] = ()


def write_baseline(run: Run, path: Path) -> None:
    write_rows(path, stored_cases(run))


def side_of_conflict(path: Path) -> list[tuple[int, str]] | None:
    """The numbered lines of our side, if a merge has left the file in conflict."""
    ours, part, conflicts = [], "", 0
    for number, line in read_lines(path, NEXT_STEP) if path.exists() else ():
        if (marker := line[:7]) in _AFTER_MARKER[part]:
            part = "" if marker == ">>>>>>>" else marker
            conflicts += not part
        elif part in ("", "<<<<<<<"):
            ours.append((number, line))
    return ours if conflicts and not part else None


def read_baseline(path: Path, lines: Lines | None = None) -> Run:
    """Read the baseline at `path`, or the one that `lines` gives."""
    read = lines or partial(read_lines, path, NEXT_STEP)
    run, seen = Run(path.stem, read_outputs=partial(_read_outputs, path, read)), set()
    for number, line in read():
        if line.startswith("<<<<<<<") and lines is None and side_of_conflict(path) is not None:
            next_step = "Run `evalkit record` for any missing calls, then `evalkit accept`, which settles it."
            raise bad_input(f"{shown(path)}:{number}", "this is a merge-conflict marker", next_step)
        result = add_case(run, parse_json(line, path, NEXT_STEP, number), path, number)
        if result.id in seen:
            cause = f'case "{result.id}" is here twice, as after a bad merge'
            raise bad_input(f"{shown(path)}:{number}", cause, "Delete the line that is out of date.")
        seen.add(result.id)
    if not seen:
        raise bad_input(shown(path), "the baseline is empty", NEXT_STEP)
    run.cases.sort(key=lambda result: result.id)
    return run


def _read_outputs(path: Path, lines: Lines, cases: Collection[str]) -> dict[str, Any]:
    stored = (parse_json(line, path, NEXT_STEP, number) for number, line in lines())
    return {each["id"]: each.get("output") for each in stored if each["id"] in cases}


def turns_of(output: Any) -> list[dict[str, Any]]:
    """A case's output, turn by turn."""
    return [
        turn if isinstance(turn, dict) else {} for turn in (output if isinstance(output, list) else [output])
    ]


def output_digests(output: Any, varies: Collection[str] = ()) -> str:
    """A digest for each key of an output, as in `answer:1a2b3c4d`, with spaces between."""
    if type(output) is dict and not varies and set(map(type, output.values())) == {str}:
        return _text_digests(tuple(output.items()))
    return _digests(output, varies)


@lru_cache(maxsize=1 << 10)
def _text_digests(output: tuple[tuple[str, str], ...]) -> str:
    """Remembered, since a router gives the same few outputs again and again."""
    return _digests(dict(output), ())


def _digests(output: Any, varies: Collection[str]) -> str:
    turns = turns_of(output)
    marks = {key: digest([turn.get(key) for turn in turns], 4) for key in {key for t in turns for key in t}}
    marks |= dict.fromkeys(varies, _VARIES)
    return intern(" ".join(f"{key}:{mark}" for key, mark in sorted(marks.items())))


def changed_keys(result: CaseResult, old: CaseResult) -> set[str]:
    """The keys in which two outputs are known to differ."""
    if result.output_digests is None or old.output_digests in (None, result.output_digests):
        return set()
    now, then = (set((each.output_digests or "").split()) for each in (result, old))
    keys = {mark.rpartition(":")[0] for mark in now ^ then}
    return {key for key in keys if f"{key}:{_VARIES}" not in now | then}


def stored_cases(run: Run) -> Iterator[dict[str, Any]]:
    """The line of each case, in the run's order."""
    kinds = {name: kind for name, kind in sorted(run.metrics.items()) if kind is not kind_of(name)}
    goldset, ad_hoc, settings = run.origins[0] if run.origins else (None, False, NOTHING)
    settings, is_live = _sorted(settings), bool(run.count_calls("live"))
    for result in run.cases:
        line = _line(result)
        line.kinds, line.goldset, line.ad_hoc, line.settings = kinds, goldset, ad_hoc, settings
        if line.spent and is_live:  # it would differ each time, as a recorded one does not
            line.spent.seconds = None
        yield msgspec.to_builtins(line, enc_hook=plain)  # it refuses a subclass of str, such as numpy's


def _line(result: CaseResult) -> _Line:
    return _Line(
        format=FORMAT,
        id=result.id,
        scores=_sorted(result.scores),
        ending=result.ending,
        output=result.output,
        varies=result.varies,
        spent=result.spent and _Spent(*result.spent),
        unscored=_sorted(result.unscored),
        # The type alone: the message may hold a path or an address, which would differ between machines.
        error=result.error and error_type(result.error),
        forbidden=result.forbidden,
        only_asked=result.only_asked,
        trials=_sorted(result.trials),
        turns=tuple(map(_sorted, result.turns)),
        routes=result.routes,
        tags=tuple(sorted(result.tags)),
        must_pass=result.must_pass,
        repeat=result.repeat,
        calls={node: tuple(kind for each, kind in result.calls if each == node) for node, _ in result.calls},
        case=result.fingerprint,
        yardsticks=_sorted(result.scorers),
        requests=result.requests,
        replies=result.replies,
        verdicts=_sorted(result.verdicts),
        user=result.user,
        steps=tuple(map(_stored_step, result.steps)),
    )


def _stored_step(step: StepDigest) -> _Step:
    return _Step(step.node, step.next, step.requests, step.replies, _sorted(step.writes), step.crashed)


def add_case(run: Run, stored: Any, path: Path, number: int) -> CaseResult:
    """Add a stored line to the run. Of its output only digests are kept in memory."""
    check_format(stored, FORMAT, path, NEXT_STEP, number)
    try:
        line = msgspec.convert(stored, _Line)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise bad_input(
            f"{shown(path)}:{number}", f"this case's record is damaged ({error})", NEXT_STEP
        ) from None
    if line.format == 1:
        _upgrade(line)
        run.outdated.add(line.id)
    if (
        line.goldset is not None
        and (origin := Origin(line.goldset, line.ad_hoc, line.settings)) not in run.origins
    ):
        run.origins.append(origin)
    for name in (*line.scores, *line.unscored):
        if name not in run.metrics:
            run.metrics[name] = kind_of(name)
    run.metrics.update(line.kinds)
    run.cases.append(_result(line))
    return run.cases[-1]


def _upgrade(line: _Line) -> None:
    """Format 1 tells neither which forbidden names ran, nor a model's reply from a tool's."""
    line.forbidden = () if line.scores.get("forbidden_avoided") == 1 else None
    callers = [step.node for step in line.steps if step.replies] if line.steps else [""] * bool(line.replies)
    line.calls = dict.fromkeys(sorted(callers), (ANY_CALL,))


def _result(line: _Line) -> CaseResult:
    return CaseResult(
        line.id,
        line.case,
        shared_scores(tuple(line.scores.items())),
        tags=shared(line.tags),
        must_pass=line.must_pass,
        unscored=line.unscored or NOTHING,
        error=line.error,
        forbidden=line.forbidden,
        only_asked=line.only_asked,
        routes=shared(line.routes),
        repeat=line.repeat,
        trials=line.trials or NOTHING,
        turns=line.turns,
        calls=shared(tuple([(node, kind) for node, kinds in line.calls.items() for kind in kinds])),
        output_digests=output_digests(line.output, line.varies) if line.format > 1 else None,
        spent=Spent(*msgspec.structs.astuple(line.spent)) if line.spent else None,
        requests=line.requests,
        replies=line.replies,
        verdicts=line.verdicts or NOTHING,
        user=line.user,
        ending=line.ending,
        steps=tuple(map(_step, line.steps)),
        scorers=line.yardsticks or NOTHING,
    )


def _step(step: _Step) -> StepDigest:
    writes = {intern(key): value for key, value in step.writes.items()}
    return StepDigest(intern(step.node), step.next, step.requests, step.replies, writes, step.crashed)


def _sorted(mapping: Mapping[str, Any]) -> dict[str, Any]:
    return dict(sorted(mapping.items())) if mapping else {}


@lru_cache(maxsize=1 << 16)
def shared(value: Any) -> Any:
    """One object for equal tuples. Most cases repeat a few, and a million copies would fill the memory."""
    return value


@lru_cache(maxsize=1 << 12)
def shared_scores(scores: tuple[tuple[str, float], ...]) -> Mapping[str, float]:
    return dict(scores)
