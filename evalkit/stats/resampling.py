"""Seeded resampling. Equal cases are drawn as counts, so the work depends on the kinds, not the cases."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from evalkit.stats.intervals import Interval

if TYPE_CHECKING:
    from numpy.random import Generator
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[Any]"

_MOST_RESAMPLES = 2000
_FEWEST_RESAMPLES = 200
_DRAWS = 10_000_000  # about a second's worth


def seeded() -> "Generator":
    import numpy as np

    return np.random.default_rng(0)


def resampled_counts(counts: Sequence[int], most: int = _MOST_RESAMPLES) -> "Iterator[Array]":
    """How many cases of each kind are in each bootstrap sample."""
    import numpy as np

    random, total = seeded(), sum(counts)
    shares = np.array(counts) / total
    for _ in range(max(_FEWEST_RESAMPLES, min(most, _DRAWS // len(counts)))):
        yield random.multinomial(total, shares)


def percentiles(values: "Sequence[float] | Array") -> Interval:
    """The middle 95%."""
    import numpy as np

    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)
