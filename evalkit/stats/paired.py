"""Did the same cases get worse? Paired, one-sided tests at 5%, for metrics where higher is better."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import ceil, erfc, inf, sqrt
from typing import NamedTuple

from evalkit.stats.intervals import first_true, moments
from evalkit.stats.macro_f1 import F1Table, LabelledCase, effective_size
from evalkit.stats.permutation import sign_flip_test, sign_test, swap_test
from evalkit.stats.resampling import Array, resampled_counts

ALPHA = 0.05
MOST_CASES_NEEDED = 1_000_000  # stands for "more than any gold set"

_Z_ALPHA = 1.6448536269514722  # one-sided 95%
_Z_POWER = 0.8416212335729143  # 80%


class Comparison(NamedTuple):
    p_value: float  # small when the drop is past max_drop
    upper: float  # a one-sided 95% bound: larger drops are ruled out
    detectable: float  # the smallest drop that these cases find with 80% power; at most the whole scale
    cases_needed: int  # about how many in all would settle it, if they moved as these did


def compare_means(
    before: Sequence[float], after: Sequence[float], *, max_drop: float, detect: float
) -> Comparison:
    """Compare two runs' scores, given in the same order, one for each case."""
    drops = [old - new for old, new in zip(before, after, strict=True)]
    values = {*before, *after}
    if values <= {0, 1}:
        return compare_counts(drops.count(1), drops.count(-1), len(drops), max_drop=max_drop, detect=detect)
    least, most = min(values), max(values)
    # A budget has no ends, so the spread of its values stands in for the worst that a case can do.
    scale = 1.0 if least >= 0 and most <= 1 else most - least or abs(most)
    mean, variance = moments([drop / scale for drop in drops])
    change = _graded_change(len(drops), mean, variance, gain=max(map(abs, drops)) / scale)
    p_value = change.p_value(max_drop / scale) if max_drop else sign_flip_test(drops)
    found = change.comparison(p_value, max_drop / scale, detect / scale, len(drops))
    return found._replace(upper=found.upper * scale, detectable=found.detectable * scale)


def compare_counts(worse: int, better: int, cases: int, *, max_drop: float, detect: float) -> Comparison:
    """Compare right-or-wrong scores, from how many cases moved each way."""
    if not cases:
        return Comparison(1.0, 1.0, 1.0, MOST_CASES_NEEDED)
    lost, won = worse / cases, better / cases

    def variance_at(drop: float) -> float:
        # Tango (1998): the likeliest share of gains, if this were the true drop.
        slope = (2 - lost + won) * drop - lost - won
        gains = (sqrt(max(0.0, slope**2 + 8 * won * drop * (1 - drop))) - slope) / 4
        return 2 * gains + drop * (1 - drop)

    change = _Change(cases, lost - won, variance_at)
    p_value = change.p_value(max_drop) if max_drop else sign_test(worse, better)
    return change.comparison(p_value, max_drop, detect, cases)


def compare_macro_f1(
    before_cases: Sequence[LabelledCase],
    after_cases: Sequence[LabelledCase],
    *,
    max_drop: float,
    detect: float,
) -> Comparison:
    """Compare two runs' macro F1. A case is swapped or resampled whole, with all its turns and trials."""
    import numpy as np

    size = effective_size(before_cases)
    if not size:
        return compare_counts(0, 0, 0, max_drop=max_drop, detect=detect)
    groups = Counter(zip(map(tuple, before_cases), map(tuple, after_cases), strict=True))
    kinds = sorted(groups, key=repr)
    counts = np.array([groups[kind] for kind in kinds])
    moved = np.array([old != new for old, new in kinds])
    table = F1Table([old for old, _ in kinds] + [new for _, new in kinds])

    def drops(mixes: Iterable[Array]) -> Array:
        """A mix has two rows: how many cases of each kind stay as they are, and how many are swapped."""
        scores = table.scores(side.ravel() for mix in mixes for side in (mix, mix[::-1]))
        return np.subtract(scores[::2], scores[1::2])

    def unswapped(sample: Array) -> Array:
        return np.array([sample, 0 * sample])

    def swap(row: Array) -> Array:
        swapped = 0 * counts
        swapped[moved] = row
        return np.array([counts - swapped, swapped])

    seen = float(drops([unswapped(counts)])[0])
    variance = float(drops(map(unswapped, resampled_counts(counts.tolist(), most=500))).var())
    change = _graded_change(size, seen, variance * size, gain=1.0)
    if max_drop:
        p_value = change.p_value(max_drop)
    elif moved.any():
        p_value = swap_test(counts[moved].tolist(), lambda rows: drops(map(swap, rows)), seen, 20_000)
    else:
        p_value = 1.0
    return change.comparison(p_value, max_drop, detect, len(before_cases))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given: the i-th smallest of m is multiplied by m - i + 1."""
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(1.0, highest)
    return adjusted


@dataclass(frozen=True)
class _Change:
    """A score test of the mean drop, on a scale where a case moves by at most 1.

    The variance is taken at the drop being tested, not the one seen, so a set in which nothing moved
    still has a bound. Half a case is given away on each side, since few cases move in steps.
    """

    size: float
    mean: float
    variance_at: Callable[[float], float]  # of one case's drop, if the true mean were this
    gain: float = 1.0  # the most that one case is thought to gain

    def p_value(self, max_drop: float) -> float:
        excess = self.mean - max_drop - 0.5 * self.gain / self.size
        error = self._error(max_drop)
        return erfc(excess / error / sqrt(2)) / 2 if error else 1.0

    def comparison(self, p_value: float, max_drop: float, detect: float, cases: int) -> Comparison:
        unseen = 1 - ALPHA ** (1 / self.size)  # the share of cases that a sample this small may miss
        upper = first_true(self._rules_out, self.mean + unseen * (1 - self.mean), 1.0)
        detectable = first_true(lambda drop: self._finds(drop, max_drop), min(max_drop, 1.0), 1.0)
        to_pass = max(detect, max_drop)
        size = min(self._size_to_tell(to_pass, +1), self._size_to_tell(max_drop, -1))
        needed = ceil(min(size * cases / self.size, MOST_CASES_NEEDED))
        return Comparison(p_value, upper, detectable, max(needed, cases + 1))

    def _error(self, drop: float) -> float:
        return sqrt(max(0.0, self.variance_at(min(drop, 1.0))) / self.size)

    def _rules_out(self, drop: float) -> bool:
        return drop - self.mean - 0.5 / self.size >= _Z_ALPHA * self._error(drop)

    def _finds(self, drop: float, max_drop: float) -> bool:
        # The drop comes as whole cases failing, on top of what the change seen leaves unexplained.
        noise = max(0.0, self.variance_at(self.mean) - abs(self.mean) * (1 - abs(self.mean)))
        excess = drop - max_drop
        error = sqrt((noise + drop * (1 - drop) + excess**2) / self.size)
        return excess - 0.5 / self.size >= (_Z_ALPHA + _Z_POWER) * error

    def _size_to_tell(self, limit: float, side: int) -> float:
        """The size that shows, four times in five, that the limit is above (+1) or below (-1) the drop."""
        gap = side * (limit - self.mean)
        if gap < 1e-9:
            return inf
        noise = (_Z_ALPHA * self._error(limit) + _Z_POWER * self._error(self.mean)) * sqrt(self.size)
        return ((noise + sqrt(noise**2 + 2 * gap)) / (2 * gap)) ** 2


def _graded_change(size: float, mean: float, variance: float, gain: float) -> _Change:
    def variance_at(drop: float) -> float:
        # As if the sample had missed cases that lose all, or that gain `gain`, enough to give this mean.
        room = 1 - mean if drop > mean else gain + mean
        shift = abs(drop - mean)
        return (1 - shift / room) * (variance + shift * room) if room > 0 else variance

    return _Change(size, mean, variance_at, gain)
