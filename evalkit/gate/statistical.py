"""Statistical mode: tells a real drop from the noise of a fresh sample."""

from collections.abc import Iterator, Sequence

from evalkit.gate.figures import combined, number, routes_of
from evalkit.gate.limits import Check, allowed_loss
from evalkit.gate.pairing import count, has_fresh
from evalkit.gate.verdict import Reason
from evalkit.run import MACRO_F1, CaseResult, is_budget
from evalkit.stats.paired import ALPHA, MOST_CASES_NEEDED, Comparison, compare_macro_f1, compare_means, holm

_Pairs = Sequence[tuple[CaseResult, CaseResult]]


def judge_statistically(checks: Sequence[Check], hidden_model: bool) -> Iterator[tuple[Check, Reason]]:
    tested = [(check, check.pairs()) for check in checks]
    tested = [
        (c, pairs) for c, pairs in tested if pairs and allowed_loss(c.figure.metric, c.gate) is not None
    ]
    comparisons = [_compare(check, pairs) for check, pairs in tested]
    corrected = holm([comparison.p_value for comparison in comparisons])
    for (check, pairs), comparison, p_value in zip(tested, comparisons, corrected, strict=True):
        check.figure.comparison = comparison._replace(p_value=p_value)
        if not hidden_model:
            yield from ((check, Reason("fail", text)) for text in _losses_by_code(check, pairs))
        if p_value <= ALPHA:
            before = combined(check.figure.metric, [old for _, old in pairs])
            after = combined(check.figure.metric, [result for result, _ in pairs], check.perfect)
            yield check, Reason("fail", f"{check.movement(before, after)} (p = {p_value:.2g})")
        elif check.figure.worse and comparison.upper >= _detect(check):
            yield check, Reason("inconclusive", _cannot_tell(check, comparison, p_value))


def _losses_by_code(check: Check, pairs: _Pairs) -> Iterator[str]:
    """No fresh sample can explain these. They are two groups, so that neither hides the other's loss."""
    metric = check.figure.metric
    replayed = [
        (result, old)
        for result, old in pairs
        if not has_fresh(result.replies, old.replies)
        and not has_fresh(result.verdicts.get(metric), old.verdicts.get(metric))
    ]
    same = [(result, old) for result, old in replayed if result.replies == old.replies]
    yield from check.strict_loss(same, "whose model replies did not change")
    fewer = [(result, old) for result, old in replayed if result.replies != old.replies]
    yield from check.strict_loss(fewer, "that no longer got a model's reply")


def _detect(check: Check) -> float:
    """An allowed drop need not be ruled out. For a budget, `detect` is a share of the baseline."""
    figure = check.figure
    scale = (figure.baseline or 1.0) if is_budget(figure.metric) else 1.0
    return max(check.gate.detect * scale, allowed_loss(figure.metric, check.gate) or 0.0)


def _compare(check: Check, pairs: _Pairs) -> Comparison:
    metric = check.figure.metric
    limits = {"max_drop": allowed_loss(metric, check.gate) or 0.0, "detect": _detect(check)}
    if metric == MACRO_F1:
        taken = [routes_of(result, unscored_is_right=True) for result, _ in pairs]
        return compare_macro_f1([old.routes for _, old in pairs], taken, **limits)
    sign, perfect = -1 if is_budget(metric) else 1, check.perfect
    before = [sign * old.scores[metric] for _, old in pairs]
    return compare_means(before, [sign * result.scores.get(metric, perfect) for result, _ in pairs], **limits)


def _cannot_tell(check: Check, comparison: Comparison, p_value: float) -> str:
    figure = check.figure
    needed = comparison.cases_needed
    settle = f"about {count(needed)}" if needed < MOST_CASES_NEEDED else "no gold set of a usual size"
    return (
        f"{figure.title} may have got worse "
        f"({figure.worse} worse, {figure.better} better, p = {p_value:.2g}). "
        f"These {count(figure.shared)} can detect a drop of {number(comparison.detectable)}; "
        f"{settle} would settle it"
    )
