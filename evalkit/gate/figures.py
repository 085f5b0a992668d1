"""Combines the scores of many cases into one figure."""

from collections.abc import Sequence
from math import fsum

from evalkit.gate.pairing import Group
from evalkit.gate.verdict import Figure
from evalkit.run import MACRO_F1, TOLERANCE, CaseResult, is_budget
from evalkit.stats.intervals import mean_interval
from evalkit.stats.macro_f1 import LabelledCase, macro_f1, macro_f1_interval


def loss(metric: str, before: float, after: float) -> float:
    """How much worse `after` is. Negative for a gain."""
    return after - before if is_budget(metric) else before - after


def combined(metric: str, results: Sequence[CaseResult], unscored_as: float | None = None) -> float:
    """The mean, or the macro F1. A case without a score counts as `unscored_as`."""
    if metric == MACRO_F1:
        return macro_f1([routes_of(result, bool(unscored_as)) for result in results])
    return fsum(result.scores.get(metric, unscored_as or 0.0) for result in results) / len(results)


def routes_of(result: CaseResult, unscored_is_right: bool) -> LabelledCase:
    if MACRO_F1 in result.scores:
        return result.routes
    return [(label, label if unscored_is_right else None) for label, _ in result.routes]


def comparable(metric: str, group: Group) -> list[tuple[CaseResult, CaseResult]]:
    """The cases that the baseline scored, and that this run measures the same way, scored or not."""
    return [
        (result, old)
        for result, old in group.shared()
        if metric in old.scores
        and (metric in result.scores or metric in result.unscored)
        and result.yardsticks.get(metric) == old.yardsticks.get(metric)
    ]


def figure_for(metric: str, group: Group) -> Figure:
    scored = [result for result in group.cases if metric in result.scores]
    unscored = sum(metric in result.unscored for result in group.cases)
    figure = Figure(metric, group.name, total=len(scored) + unscored, scored=len(scored))
    if not scored:
        return figure
    figure.value = combined(metric, scored)
    if metric == MACRO_F1:
        figure.low, figure.high = macro_f1_interval([result.routes for result in scored])
    else:
        values = [result.scores[metric] for result in scored]
        low, figure.high = mean_interval(values, bounded=not is_budget(metric))
        figure.low = max(low, 0.0) if is_budget(metric) else low
    pairs = [pair for pair in comparable(metric, group) if metric in pair[0].scores]
    if pairs:
        figure.shared = len(pairs)
        figure.paired = combined(metric, [result for result, _ in pairs])
        figure.baseline = combined(metric, [old for _, old in pairs])
        losses = [loss(metric, old.scores[metric], result.scores[metric]) for result, old in pairs]
        figure.worse = sum(each > TOLERANCE for each in losses)
        figure.better = sum(each < -TOLERANCE for each in losses)
    return figure


def number(value: float, other: float | None = None) -> str:
    """Three places, or as many as it takes to tell it from `other` and from zero."""
    places = 1 if abs(value) >= 100 else 3
    for rival in (0.0, other or 0.0):
        while (
            places < 10 and abs(value - rival) > TOLERANCE and f"{value:.{places}f}" == f"{rival:.{places}f}"
        ):
            places += 1
    return f"{value:.{places}f}"
