"""95% intervals for a mean, in linear time and without numpy."""

from collections.abc import Callable, Sequence
from math import fsum, pi, sqrt, tan
from typing import NamedTuple

Interval = tuple[float, float]

Z95 = 1.959963984540054  # the normal quantile that leaves 2.5% in each tail


class Estimate(NamedTuple):
    """A figure and its 95% interval. Where the data cannot give one, the interval is the whole scale."""

    value: float | None
    low: float
    high: float


def mean_interval(values: Sequence[float], *, bounded: bool = True) -> Interval:
    """Wilson's interval for values of 0 and 1, and its extension to all scores from 0 to 1.

    Other values get Student's interval, widened on the side of a long tail. So do values that are no
    scores and only happen to be small, such as costs: pass `bounded=False` for those.
    """
    if not values:
        return 0.0, 1.0
    n, least, most = len(values), min(values), max(values)
    if bounded and least >= 0 and most <= 1:
        return score_interval(*moments(values), n, 0.0, 1.0)
    if least == most:
        return float(least), float(most)
    unit = max(-least, most)  # so that squares neither overflow nor vanish
    mean, variance = moments([value / unit for value in values])
    low, high = score_interval(mean, variance, n, least / unit, most / unit)
    margin = _student_quantile(n - 1) * sqrt(variance / (n - 1))
    low, high = min(low, mean - margin) * unit, max(high, mean + margin) * unit
    return max(low, 0.0) if least >= 0 else low, high


def wilson(share: float, n: float) -> Interval:
    """Wilson's interval for a share of n."""
    return score_interval(share, share * (1 - share), n, 0.0, 1.0) if n else (0.0, 1.0)


def moments(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and the mean squared distance from it."""
    mean = fsum(values) / len(values)
    return mean, fsum((value - mean) ** 2 for value in values) / len(values)


def score_interval(mean: float, variance: float, n: float, least: float, most: float) -> Interval:
    """Wilson's interval, extended to any values on a scale from `least` to `most`."""
    low, high = mean - _reach(mean - least, variance, n), mean + _reach(most - mean, variance, n)
    return max(least, low), min(most, high)


def first_true(test: Callable[[float], bool], low: float, high: float) -> float:
    """Where, from low to high, a test turns true for good. It is `high` if the test never does."""
    if test(low):
        return low
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (low, middle) if test(middle) else (middle, high)
    return high


def _reach(room: float, variance: float, n: float) -> float:
    """How far the true mean may lie towards an end of the scale that is `room` away.

    Suppose that the sample missed some cases at that end. Mixing in enough to move the mean by d makes
    the variance (1 - d / room) (variance + d room). The reach is the d that is Z95 standard errors long.
    """
    if room <= 0:
        return 0.0
    weight = Z95**2 / n
    slope = weight * (room - variance / room)
    return (slope + sqrt(slope**2 + 4 * (1 + weight) * weight * variance)) / (2 * (1 + weight))


def _student_quantile(freedom: int) -> float:
    """The 97.5% point: exact for 1 and 2 degrees of freedom, then Abramowitz and Stegun's 26.7.5."""
    if freedom <= 2:
        return tan(0.475 * pi) if freedom == 1 else 0.95 / sqrt(2 * 0.975 * 0.025)
    z = Z95
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return fsum(term / freedom**power for power, term in enumerate(terms))
