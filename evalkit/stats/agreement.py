"""How well a judge agrees with labels, with 95% intervals."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import groupby
from math import fsum, sqrt
from typing import TypeVar

from evalkit.stats.intervals import Estimate, score_interval, wilson
from evalkit.stats.resampling import percentiles, resampled_counts

Row = TypeVar("Row")
_Cell = tuple[Hashable, Hashable]

_UNDEFINED = Estimate(None, -1.0, 1.0)


def cohen_kappa(labels: Sequence[Hashable], verdicts: Sequence[Hashable]) -> Estimate:
    """(agreement - chance) / (1 - chance). It has no value when both sides always say one same thing.

    The interval is a seeded bootstrap, never narrower than Wilson's interval for the agreement allows.
    """
    table = Counter(zip(labels, verdicts, strict=True))
    cells = sorted(table, key=repr)
    agreement, chance = _agreement_and_chance(table.items())
    if chance == 1:
        return _UNDEFINED
    samples = resampled_counts([table[cell] for cell in cells], most=1000)
    shares = (_agreement_and_chance(zip(cells, counts.tolist(), strict=True)) for counts in samples)
    low, high = percentiles([_kappa(*share) for share in shares if share[1] < 1])
    least, most = (_kappa(share, chance) for share in wilson(agreement, len(labels)))
    return Estimate(_kappa(agreement, chance), max(-1.0, min(low, least)), max(high, most))


def kendall_tau(labels: Sequence[float], scores: Sequence[float]) -> Estimate:
    """Tau-b: (concordant - discordant pairs) / √(pairs untied in labels × pairs untied in scores).

    It has no value when either side is constant. The interval rests on each row's influence on tau.
    """
    rows = list(zip(labels, scores, strict=True))
    n, label_ties, score_ties = len(rows), Counter(labels), Counter(scores)
    if len(label_ties) < 2 or len(score_ties) < 2:
        return _UNDEFINED
    untied_labels = n * n - sum(count**2 for count in label_ties.values())
    untied_scores = n * n - sum(count**2 for count in score_ties.values())
    earlier, later = _concordance(rows), _concordance([(-x, -y) for x, y in rows])
    pairs = sqrt(untied_labels * untied_scores)
    tau = max(-1.0, min(1.0, 2 * sum(earlier[row] for row in rows) / pairs))

    def influence(x: float, y: float) -> float:
        untied = (n - label_ties[x]) / untied_labels + (n - score_ties[y]) / untied_scores
        return 2 * (earlier[x, y] + later[-x, -y]) / pairs - tau * untied

    variance = n * fsum(influence(x, y) ** 2 for x, y in rows)
    return Estimate(tau, *score_interval(tau, variance, n, -1.0, 1.0))


def bootstrap(rows: Sequence[Row], figure: Callable[[Sequence[Row]], float | None]) -> Estimate | None:
    """Any figure of the rows, with a seeded percentile interval, or None where the figure is None.

    Equal rows give an interval of no width, so prefer `mean_interval` for a plain share.
    """
    import numpy as np

    value = figure(rows) if rows else None
    if value is None:
        return None
    values = [value]
    for counts in resampled_counts([1] * len(rows), most=1000):
        resampled = figure([rows[index] for index in np.repeat(np.arange(len(rows)), counts).tolist()])
        if resampled is not None:
            values.append(resampled)
    low, high = percentiles(values)
    return Estimate(value, min(low, value), max(high, value))


def _kappa(agreement: float, chance: float) -> float:
    return (agreement - chance) / (1 - chance)


def _agreement_and_chance(cells: Iterable[tuple[_Cell, int]]) -> tuple[float, float]:
    labels: Counter[Hashable] = Counter()
    verdicts: Counter[Hashable] = Counter()
    same = 0
    for (label, verdict), count in cells:
        labels[label] += count
        verdicts[verdict] += count
        same += count * (label == verdict)
    n = labels.total()
    return (same / n, sum(count * verdicts[label] for label, count in labels.items()) / n**2) if n else (1, 1)


def _concordance(rows: Sequence[tuple[float, float]]) -> dict[tuple[float, float], int]:
    """For each row, among those with a smaller x: how many have a smaller y, less how many a larger."""
    rank = {y: number for number, y in enumerate(sorted({y for _, y in rows}), 1)}
    tree = [0] * (len(rank) + 1)  # a Fenwick tree of the ranks seen so far

    def seen_up_to(at: int) -> int:
        count = 0
        while at:
            count, at = count + tree[at], at & (at - 1)
        return count

    balance, seen = {}, 0
    for _, group in groupby(sorted(Counter(rows).items()), key=lambda item: item[0][0]):
        tied = list(group)
        for (x, y), _count in tied:
            balance[x, y] = seen_up_to(rank[y] - 1) - (seen - seen_up_to(rank[y]))
        for (_x, y), count in tied:
            at, seen = rank[y], seen + count
            while at < len(tree):
                tree[at] += count
                at += at & -at
    return balance
