"""Holds each figure to the gate's limits. A failure must stand even if the unscored cases were perfect."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evalkit.gate.figures import combined, comparable, loss, number
from evalkit.gate.pairing import Group, count, some
from evalkit.gate.verdict import Figure
from evalkit.run import MACRO_F1, TOLERANCE, CaseResult, is_budget
from evalkit.settings.gate import GateSettings


def allowed_loss(metric: str, gate: GateSettings) -> float | None:
    """None for a budget that has no `max_rise`."""
    if is_budget(metric):
        return gate.max_rise.get(metric)
    return gate.max_drop.get(metric, 0.0) if isinstance(gate.max_drop, dict) else gate.max_drop


def is_gated(metric: str, gate: GateSettings) -> bool:
    return allowed_loss(metric, gate) is not None or metric in gate.max


def allowed_unscored(metric: str, gate: GateSettings) -> float:
    """The share of cases. A budget is allowed none, since an unknown amount would pass as zero."""
    return 0.0 if is_budget(metric) else gate.max_unscored


def passes(metric: str, value: float, gate: GateSettings) -> bool:
    if is_budget(metric):
        return metric not in gate.pass_at or value <= gate.pass_at[metric] + TOLERANCE
    return value >= gate.pass_at.get(metric, 1.0) - TOLERANCE


@dataclass
class Check:
    """One figure, with all that the gate needs in order to decide on it."""

    figure: Figure
    group: Group
    gate: GateSettings
    excused: bool  # whether its unscored cases are within max_unscored

    @property
    def perfect(self) -> float:
        metric = self.figure.metric
        if is_budget(metric):
            return 0.0
        # A custom metric may score above 1.
        results = (*self.group.cases, *filter(None, self.group.before))
        return max(1.0, max(result.scores.get(metric, 1.0) for result in results))

    def pairs(self) -> list[tuple[CaseResult, CaseResult]]:
        metric = self.figure.metric
        pairs = comparable(metric, self.group)
        return [pair for pair in pairs if metric in pair[0].scores] if self.excused else pairs

    def broken_bounds(self) -> Iterator[str]:
        """`min` and `max`, which need no baseline."""
        figure, metric = self.figure, self.figure.metric
        limit = (self.gate.max if is_budget(metric) else self.gate.min).get(metric)
        if limit is None or not figure.total:
            return
        applies = [each for each in self.group.cases if metric in each.scores or metric in each.unscored]
        value = combined(metric, applies, 0.0 if self.excused else self.perfect)
        if loss(metric, limit, value) > TOLERANCE:
            side = "over its max" if is_budget(metric) else "under its min"
            yield f"{figure.title} is {self._at_best()}{number(value, limit)}, {side} of {limit:g}"

    def strict_loss(self, pairs: Sequence[tuple[CaseResult, CaseResult]], among: str = "") -> Iterator[str]:
        metric = self.figure.metric
        allowed = allowed_loss(metric, self.gate)
        if allowed is None or not pairs:
            return
        before = combined(metric, [old for _, old in pairs])
        after = combined(metric, [result for result, _ in pairs], self.perfect)
        if loss(metric, before, after) > allowed + TOLERANCE:
            scope = f" among the {count(len(pairs))} {among}" if among else ""
            if metric == MACRO_F1 and not self.figure.worse:
                rerouted = [result.id for result, old in pairs if result.routes != old.routes]
                scope += f", by other wrong routes for {some(rerouted)}"
            yield self.movement(before, after) + scope

    def movement(self, before: float, after: float) -> str:
        verb = "rose" if is_budget(self.figure.metric) else "fell"
        was, now = number(before, after), number(after, before)
        return f"{self.figure.title} {verb} from {was} to {self._at_best()}{now}"

    def _at_best(self) -> str:
        return "" if self.excused or self.figure.scored == self.figure.total else "at best "
