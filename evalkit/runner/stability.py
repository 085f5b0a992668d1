"""Before a run becomes the baseline: replay it again, and leave out what differs by chance."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from evalkit.core.baseline import turns_of
from evalkit.core.plain import canonical
from evalkit.core.run import CaseResult, Run, StepDigest
from evalkit.runner.cases import run_cases
from evalkit.runner.isolation import in_new_process
from evalkit.runner.suite import LoadedSuite
from evalkit.settings.site import Site

_MOST_PROBED = 20
_PROBES = 2

_Load = Callable[[], AbstractContextManager[LoadedSuite]]
_Place = tuple[int, str]  # a turn, and a key of its output


class _Seen(NamedTuple):
    """What two replays of a case are compared by."""

    scores: Mapping[str, float]
    steps: tuple[StepDigest, ...]
    output: Any


@dataclass
class _Unsteady:
    writes: set[tuple[str, str]] = field(default_factory=set)  # by node and key, in all cases
    outputs: dict[str, set[_Place]] = field(default_factory=dict)  # by case
    keys: set[str] = field(default_factory=set)  # of outputs, in all cases
    scores: list[str] = field(default_factory=list)  # the cases that were scored differently


def steady(run: Run, load: _Load, site: Site, *, apart: bool) -> None:
    """With `apart` the replay is in a new process, which also shows ids made on import, and a set's order."""
    if any(any(map(str.isdigit, canonical(result.output))) for result in run.cases):
        ended = int(time.time())  # an output may hold the time, to the second
    else:
        ended = 0
    job = partial(_replay, load, _seen(run), ended + 1)
    found = in_new_process(job) if apart else job()
    if found is None:
        raise site.error("its second replay ended the process", "Run `evalkit score` twice to see why.")
    for result in run.cases:
        result.steps = tuple(_without(step, found.writes) for step in result.steps)
        if found.keys or result.id in found.outputs:
            places = _places(result.output).keys()
            result.output = _steady_output(result.output, found.outputs.get(result.id, set()), found.keys)
            result.varies = tuple(sorted({key for _, key in places - _places(result.output).keys()}))
    if flaky := found.scores:
        run.warnings.append(f"a second replay scored {len(flaky)} case(s) differently, such as {flaky[0]}")


def _seen(run: Run) -> dict[str, _Seen]:
    return {result.id: _Seen(result.scores, result.steps, result.output) for result in run.cases}


def _replay(load: _Load, first: Mapping[str, _Seen], after: float) -> _Unsteady:
    found = _Unsteady()

    def keep_once(result: CaseResult, _: object) -> None:
        if (old := first.get(result.id)) and old.output == result.output:
            result.output = old.output

    with load() as loaded:
        time.sleep(min(1.0, max(0.0, after - time.time())))
        second = _seen(run_cases(loaded, watch=keep_once))
        for case, result in (item for item in second.items() if item[0] in first):
            found.scores += [case] * (result.scores != first[case].scores)
            # A coarse clock or a small random number may repeat in any one case, so this holds for all.
            found.writes.update(_differing_writes(first[case], result))
            if places := _differing_outputs(first[case], result):
                found.outputs[case] = places
        probed = set(islice(found.outputs, _MOST_PROBED))
        runs = [first, second]
        for _ in range(_PROBES if probed else 0):
            again = run_cases(loaded, (case for case in loaded.goldset if case.id in probed))
            runs.append(_seen(again))
    # An id never comes twice, so a case that gave the same output twice holds none. A value that does come
    # twice may have done so in those cases too.
    for case in probed:
        values = [_places(each[case].output) for each in runs]
        found.keys |= {
            at[1] for at in found.outputs[case] if len({each.get(at) for each in values}) < len(runs)
        }
    return found


def _differing_writes(first: _Seen, second: _Seen) -> Iterator[tuple[str, str]]:
    for one, other in zip(first.steps, second.steps, strict=False):
        if one.node == other.node:
            yield from (
                (one.node, key) for key, value in one.writes.items() if other.writes.get(key) != value
            )


def _differing_outputs(first: _Seen, second: _Seen) -> set[_Place]:
    if first.output == second.output:
        return set()
    return {place for place, _ in _places(first.output).items() ^ _places(second.output).items()}


def _places(output: Any) -> dict[_Place, str]:
    turns = enumerate(turns_of(output))
    return {(at, key): canonical(value) for at, turn in turns for key, value in turn.items()}


def _steady_output(output: Any, places: set[_Place], keys: set[str]) -> Any:
    turns = [
        {key: value for key, value in turn.items() if key not in keys and (at, key) not in places}
        for at, turn in enumerate(turns_of(output))
    ]
    return turns if isinstance(output, list) else turns[0] or None


def _without(step: StepDigest, unsteady: set[tuple[str, str]]) -> StepDigest:
    writes = {key: None if (step.node, key) in unsteady else value for key, value in step.writes.items()}
    return step._replace(writes=writes)
