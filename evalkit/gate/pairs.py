"""Pairs a run's cases with the baseline's."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from msgspec import Struct

from evalkit.core.run import CACHED_CALL, MACRO_F1, TOLERANCE, CaseResult, Run
from evalkit.core.trace import USER

Pair = tuple[CaseResult, CaseResult]  # a case, and the same case in the baseline


def some(names: Collection[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    shown = list(islice(names, most))
    return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if len(names) > len(shown) else "")


def count(number: int, noun: str = "case") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Group(Struct):
    """Cases, each with its baseline or None. Two lists take less memory than a pair for each case."""

    name: str | None
    cases: list[CaseResult]
    before: list[CaseResult | None]
    outdated: Collection[str] = set()  # ids that an earlier release scored

    def __iter__(self) -> Iterator[tuple[CaseResult, CaseResult | None]]:
        return zip(self.cases, self.before, strict=True)

    def shared(self) -> Iterator[Pair]:
        return ((result, old) for result, old in self if old is not None)

    def comparable(self, metric: str) -> Iterator[Pair]:
        """The cases that the baseline scored, and that this run measures the same way, scored or not."""
        return (
            (result, old)
            for result, old in self
            if old is not None
            and metric in old.scores
            and (metric in result.scores or metric in result.unscored)
            and (result.scorers == old.scorers or _has_same_scorers(result, old, metric))
            and not (self.outdated and self.was_rescored(metric, result, old))
        )

    def was_rescored(self, metric: str, result: CaseResult, old: CaseResult) -> bool:
        """Whether the score moved, and a change in how evalkit scores may be the cause."""
        if old.id not in self.outdated or metric not in old.scores:
            return False
        if metric == MACRO_F1 and {label for label, _ in result.routes} != {label for label, _ in old.routes}:
            return True  # each spelling of a label used to be a class
        if metric not in result.revised:
            return False
        now, then = ([each.scores, *each.turns] for each in (result, old))
        pairs = (
            (one[metric], other[metric])
            for one, other in zip(now, then, strict=False)
            if metric in one and metric in other
        )
        moved = any(abs(one - other) > TOLERANCE for one, other in pairs)
        return moved or result.trials.get(metric) != old.trials.get(metric)


def _has_same_scorers(result: CaseResult, old: CaseResult, metric: str) -> bool:
    return all(result.scorers.get(name) == old.scorers.get(name) for name in (metric, USER))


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
        Group(None, run.cases, before, baseline.outdated if baseline else ()),
        new if baseline else [],
        changed,
        [] if run.partial else list(unseen),
    )


def is_fresh(result: CaseResult, old: CaseResult, metric: str) -> bool:
    """Whether the score rests on a reply that the baseline never got: a model's, a judge's or a user's."""
    if any(kind == CACHED_CALL for _, kind in old.calls):
        return False  # the baseline did not see its replies, so none is known to be new
    verdicts = result.verdicts.get(metric), old.verdicts.get(metric)
    return _has_more(result.replies, old.replies) or _has_more(*verdicts) or _has_more(result.user, old.user)


def _has_more(replies: str | None, before: str | None) -> bool:
    return replies != before and bool(Counter((replies or "").split()) - Counter((before or "").split()))


def slices_of(result: CaseResult, wanted: Sequence[str]) -> set[str]:
    names = {*result.tags, *(f"route:{label}" for label, _ in result.routes)}
    return names if "*" in wanted else names.intersection(wanted)


def slices(everything: Group, wanted: Sequence[str]) -> list[Group]:
    """The slices with these names, empty ones included, or with "*" all."""
    groups = {name: Group(name, [], [], everything.outdated) for name in wanted if name != "*"}
    for result, old in everything if wanted else ():
        for name in slices_of(result, wanted):
            group = groups.get(name) or groups.setdefault(name, Group(name, [], [], everything.outdated))
            group.cases.append(result)
            group.before.append(old)
    return [groups[name] for name in sorted(groups)]


def newly_forbidden(result: CaseResult, old: CaseResult | None) -> list[str]:
    """The forbidden names that ran now and not before, or that are seen to run and were only asked for.

    A tool that is imported behind its guard scores 0 on the request, and so no lower once it does run.
    """
    before = set(old.forbidden or ()) - set(old.only_asked).difference(result.only_asked) if old else ()
    return [name for name in result.forbidden or () if name not in before]
