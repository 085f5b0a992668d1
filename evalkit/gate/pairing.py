"""Pairs a run's cases with the baseline's, and notices when the yardstick has moved."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from evalkit.run import ASKED, RAN, TOOLS_BASIS, CaseResult, Run
from evalkit.settings.gate import GateSettings


def some(names: Collection[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    shown = list(islice(names, most))
    return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if len(names) > len(shown) else "")


def count(number: int, noun: str = "case") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@dataclass
class Group:
    """Cases, each with its baseline or None. Two lists take less memory than a pair for each case."""

    name: str | None
    cases: list[CaseResult]
    before: list[CaseResult | None]

    def __iter__(self) -> Iterator[tuple[CaseResult, CaseResult | None]]:
        return zip(self.cases, self.before, strict=True)

    def shared(self) -> Iterator[tuple[CaseResult, CaseResult]]:
        return ((result, old) for result, old in self if old is not None)


def pair(run: Run, baseline: Run | None) -> tuple[Group, list[str], list[str], list[str]]:
    """All cases as a group, then the ids that are new, changed and gone."""
    unseen = {result.id: result for result in baseline.cases} if baseline else {}
    before: list[CaseResult | None] = []
    new, changed = [], []
    for result in run.cases:
        old = unseen.pop(result.id, None)
        if old is None:
            new.append(result.id)
        elif old.fingerprint != result.fingerprint:
            changed.append(result.id)
            old = None
        before.append(old)
    return (
        Group(None, run.cases, before),
        new if baseline else [],
        changed,
        [] if run.partial else list(unseen),
    )


def has_fresh(replies: str | None, before: str | None) -> bool:
    return replies != before and bool(Counter((replies or "").split()) - Counter((before or "").split()))


def _slices_of(result: CaseResult, wanted: Sequence[str]) -> set[str]:
    names = {*result.tags, *(f"route:{label}" for label, _ in result.routes)}
    return names if "*" in wanted else names.intersection(wanted)


def slices(everything: Group, gate: GateSettings) -> list[Group]:
    """The gated slices, empty ones included."""
    if not gate.slices:
        return []
    groups = {name: Group(name, [], []) for name in gate.slices if name != "*"}
    for result, old in everything:
        for name in _slices_of(result, gate.slices):
            group = groups.get(name) or groups.setdefault(name, Group(name, [], []))
            group.cases.append(result)
            group.before.append(old)
    return [groups[name] for name in sorted(groups)]


def moved_yardsticks(
    everything: Group, run: Run, gate: GateSettings, gated: Collection[str]
) -> dict[str, list[str]]:
    """The ids of the shared cases that are not measured as the baseline measured them, by what moved."""
    moved: dict[str, list[str]] = {}
    for result, old in everything.shared():
        for what in _moves(result, old, run, gate, gated):
            moved.setdefault(what, []).append(result.id)
    return moved


def _moves(
    result: CaseResult, old: CaseResult, run: Run, gate: GateSettings, gated: Collection[str]
) -> Iterator[str]:
    if result.must_pass != old.must_pass:
        yield "must_pass changed"
    if result.tags != old.tags and _slices_of(result, gate.slices) != _slices_of(old, gate.slices):
        yield "a gated tag changed"
    if result.yardsticks != old.yardsticks:
        yield from _other_yardsticks(result, old)
    if result.repeat or old.repeat:
        yield from _other_trials(result, old, gate)
    if result.turns and not (result.error or result.incidents or old.error):
        yield from _other_turns(result, old)
    if result.scores.keys() == old.scores.keys() and not result.unscored and not old.unscored:
        return
    now, then = {*result.scores, *result.unscored}, {*old.scores, *old.unscored}
    # A case that did not finish lists custom metrics that may not apply to it, so it proves nothing new.
    if not (result.error or result.incidents):
        yield from (f"{name} is not in the baseline" for name in sorted(now - then) if name in gated)
    gone = (name for name in sorted(then - now) if not (old.error and name in run.metrics))
    yield from (f"the baseline's {name} is gone" for name in gone if not run.narrowed or name in run.metrics)


def _other_yardsticks(result: CaseResult, old: CaseResult) -> Iterator[str]:
    for name in result.yardsticks.keys() & old.yardsticks.keys():
        now, then = result.yardsticks[name], old.yardsticks[name]
        if name == TOOLS_BASIS:
            if (RAN, ASKED) in zip(then.split(), now.split(), strict=False):
                yield "traced tools ran in the baseline, but now the model asks and none runs"
        elif now != then:
            yield f"the rubric or judge of {name} changed"


def _other_trials(result: CaseResult, old: CaseResult, gate: GateSettings) -> Iterator[str]:
    """Means over different trials show gains that are none, and those would offset a loss."""
    both = sorted(result.scores.keys() & old.scores.keys())
    is_noise = gate.mode == "statistical" and has_fresh(result.replies, old.replies)
    if result.repeat != old.repeat:
        if any(result.scores[name] != old.scores[name] for name in both):
            yield f"repeat is {result.repeat or 1}, but was {old.repeat or 1} in the baseline"
    elif not (result.error or old.error or is_noise):
        for name in both:
            if len(result.trials.get(name, ())) < len(old.trials.get(name, ())):
                yield f"the baseline's {name} is gone from a trial"


def _other_turns(result: CaseResult, old: CaseResult) -> Iterator[str]:
    """A custom metric may stop applying to a turn, and the mean of the others would hide that."""
    gone = {name for now, then in zip(result.turns, old.turns, strict=False) for name in then.keys() - now}
    for name in sorted(gone.intersection(result.scores)):
        yield f"the baseline's {name} is gone from a turn"
