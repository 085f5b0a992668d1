"""A judged pass rate, corrected for the errors that the judge made in a calibration."""

from math import hypot
from typing import NamedTuple

from evalkit.stats.intervals import Estimate, first_true, wilson


class JudgeCounts(NamedTuple):
    """A calibration. Positive means that the judge passed the answer."""

    true_positives: int
    false_negatives: int
    true_negatives: int
    false_positives: int


class _Rate(NamedTuple):
    value: float
    below: float  # the distances to the ends of its interval
    above: float


def beats_chance(counts: JudgeCounts) -> bool:
    """Whether the judge is shown to pass good answers more often than bad ones (Newcombe's interval)."""
    good, bad = _pass_rates(counts)
    return good.value - bad.value > hypot(good.below, bad.above)


def corrected_pass_rate(passes: int, judged: int, counts: JudgeCounts) -> Estimate:
    """(judged rate - false-positive rate) / (true-positive rate - false-positive rate), within 0 to 1.

    The interval holds each true rate that fits all three measured rates, given their Wilson intervals.
    A judge that is not shown to beat chance tells nothing: there is no value, and the interval is 0 to 1.
    """
    if not judged or not beats_chance(counts):
        return Estimate(None, 0.0, 1.0)
    good, bad = _pass_rates(counts)
    seen = _rate(passes, judged)
    value = min(1.0, max(0.0, (seen.value - bad.value) / (good.value - bad.value)))

    def gap(rate: float) -> float:
        return abs(rate - value) * (good.value - bad.value)

    def fits_from_below(rate: float) -> bool:
        return gap(rate) <= hypot(seen.below, rate * good.above, (1 - rate) * bad.above)

    def too_high(rate: float) -> bool:
        return gap(rate) > hypot(seen.above, rate * good.below, (1 - rate) * bad.below)

    return Estimate(value, first_true(fits_from_below, 0.0, value), first_true(too_high, value, 1.0))


def _pass_rates(counts: JudgeCounts) -> tuple[_Rate, _Rate]:
    """How often the judge passes a good answer, and a bad one."""
    return (
        _rate(counts.true_positives, counts.true_positives + counts.false_negatives),
        _rate(counts.false_positives, counts.false_positives + counts.true_negatives),
    )


def _rate(count: int, total: int) -> _Rate:
    value = count / total if total else 0.0
    low, high = wilson(value, total)
    return _Rate(value, value - low, high - value)
