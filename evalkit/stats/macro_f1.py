"""Macro F1 over the expected labels, where a case may hold several turns or trials."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from math import fsum

from evalkit.stats.intervals import Interval, wilson
from evalkit.stats.resampling import Array, percentiles, resampled_counts

Pair = tuple[str, str | None]  # the expected label, and the one given if any
LabelledCase = Sequence[Pair]

_PAIRS_AT_ONCE = 100_000


def macro_f1(cases: Sequence[LabelledCase]) -> float:
    """The mean, over the expected labels, of 2 × right / (times expected + times given)."""
    pairs = [pair for case in cases for pair in case]
    expected = Counter(label for label, _ in pairs)
    given = Counter(got for _, got in pairs)
    right = Counter(label for label, got in pairs if label == got)
    scores = [2 * right[label] / (count + given[label]) for label, count in expected.items()]
    return fsum(scores) / len(scores) if scores else 0.0


def macro_f1_interval(cases: Sequence[LabelledCase]) -> Interval:
    """A seeded bootstrap over whole cases, and never narrower than Wilson's interval.

    The bootstrap alone would have no width when every case is right.
    """
    groups = sorted(Counter(tuple(case) for case in cases if case).items(), key=repr)
    if not groups:
        return 0.0, 1.0
    table = F1Table([case for case, _ in groups])
    counts = [count for _, count in groups]
    low, high = percentiles(table.scores(resampled_counts(counts)))
    least, most = wilson(macro_f1(cases), effective_size(cases))
    return min(low, least), max(high, most)


def effective_size(cases: Sequence[LabelledCase]) -> float:
    """How many cases with balanced labels would tell as much. A rare label weighs as much as any."""
    sizes = Counter(label for case in cases for label in {label for label, _ in case}).values()
    return min(len(cases), len(sizes) ** 2 / fsum(1 / size for size in sizes)) if sizes else 0.0


class F1Table:
    """Kinds of cases, laid out so that the macro F1 of any mix of them is quick to find."""

    def __init__(self, kinds: Sequence[LabelledCase]) -> None:
        import numpy as np

        labels = sorted({label for case in kinds for label, _ in case})
        numbers: dict[str | None, int] = {label: number for number, label in enumerate(labels)}
        self._other = len(labels)  # stands for no label, and for those that no case expects
        rows = [
            (kind, numbers[label], numbers.get(got, self._other))
            for kind, case in enumerate(kinds)
            for label, got in case
        ]
        self._kind, self._expected, self._given = np.array(rows, dtype=np.intp).reshape(-1, 3).T.copy()
        self._right = np.where(self._expected == self._given, self._expected, self._other)

    def scores(self, mixes: Iterable[Array]) -> list[float]:
        """The macro F1 of each mix, which says how many cases there are of each kind."""
        mixes, found = iter(mixes), []
        while batch := list(islice(mixes, 1 + _PAIRS_AT_ONCE // len(self._kind))):
            found += self._score_batch(batch)
        return found

    def _score_batch(self, mixes: list[Array]) -> list[float]:
        import numpy as np

        weights = np.array(mixes, dtype=float)[:, self._kind].ravel()
        width = self._other + 1
        starts = width * np.arange(len(mixes))[:, None]
        expected, given, right = (
            np.bincount((starts + column).ravel(), weights, width * len(mixes)).reshape(-1, width)[:, :-1]
            for column in (self._expected, self._given, self._right)
        )
        total = (2 * right / np.maximum(1, expected + given)).sum(axis=1)
        return list((total / np.maximum(1, (expected > 0).sum(axis=1))).tolist())
