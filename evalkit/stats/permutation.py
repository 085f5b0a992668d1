"""One-sided p-values for the claim that a case's two results could as well have been swapped."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import product
from math import comb, exp, fsum, lgamma, log, prod

from evalkit.stats.resampling import Array, seeded

_MOST_ENUMERATED = 4096
_ENOUGH_HITS = 400  # by then the p-value is known to a twentieth of itself
_FEWEST_PERMUTATIONS = 2000
_DRAWS = 30_000_000  # about a second's worth
_DRAWS_AT_ONCE = 1_000_000
_ROUNDING = 1e-10


def sign_test(worse: int, better: int) -> float:
    """The chance of at least `worse` heads in `worse + better` tosses: McNemar's exact test."""
    if worse == 0:
        return 1.0
    tosses = worse + better
    whole = lgamma(tosses + 1) - tosses * log(2)
    chances = (exp(whole - lgamma(tails + 1) - lgamma(tosses - tails + 1)) for tails in range(better + 1))
    return min(1.0, fsum(chances))


def sign_flip_test(drops: Sequence[float]) -> float:
    """The chance of so large a total drop if each case's change were as likely to go either way."""
    sizes = Counter(abs(drop) for drop in drops if drop)
    if len(sizes) <= 1:
        return sign_test(sum(drop > 0 for drop in drops), sum(drop < 0 for drop in drops))
    import numpy as np

    unit = max(sizes)
    total = fsum(drops) / unit
    # Hoeffding's bound is never below the exact p-value, and it reaches further down than sampling can.
    bound = exp(-(max(0.0, total) ** 2) / (2 * fsum((drop / unit) ** 2 for drop in drops)))
    if bound < 1e-6:
        return bound
    counts = [sizes[size] for size in sorted(sizes)]
    weights = np.array(sorted(sizes)) / unit
    whole = weights @ counts
    return min(
        bound, swap_test(counts, lambda rows: whole - 2 * (rows * weights).sum(axis=1), total, 100_000)
    )


def swap_test(counts: Sequence[int], statistic: Callable[[Array], Array], seen: float, most: int) -> float:
    """The share of swaps whose statistic is at least the one seen.

    There are `counts` cases of each kind. `statistic` gets rows that say how many of each are swapped.
    A few rows are all tried; otherwise at most `most` are drawn, and fewer once the answer is plain.
    """
    import numpy as np

    seen -= _ROUNDING * max(1.0, abs(seen))
    if len(counts) < _MOST_ENUMERATED.bit_length() and prod(n + 1 for n in counts) <= _MOST_ENUMERATED:
        rows = np.array(list(product(*(range(count + 1) for count in counts))))
        ways = sum(prod(map(comb, counts, row)) for row in rows[statistic(rows) >= seen].tolist())
        return ways / (1 << sum(counts))
    random, sizes = seeded(), np.array(counts)
    several = sizes > 1
    batch = max(1, min(1000, _DRAWS_AT_ONCE // len(counts)))
    most = max(_FEWEST_PERMUTATIONS, min(most, _DRAWS // len(counts)))
    hits = tried = 1  # the order that was seen is one of them
    while tried <= most and hits < _ENOUGH_HITS:
        rows = random.integers(0, 2, (batch, len(counts)))  # far quicker than binomials of one toss
        rows[:, several] = random.binomial(sizes[several], 0.5, (batch, several.sum()))
        hits += int((statistic(rows) >= seen).sum())
        tried += batch
    return hits / tried
