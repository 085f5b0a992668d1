"""Retrieval metrics, as trec_eval defines them.

A document is relevant when its grade is above 0, and a topic with no relevant document scores 0.
A repeated document takes up its rank and earns nothing.
"""

from collections.abc import Iterable, Mapping, Sequence
from math import log2


def recall(ranking: Sequence[str], grades: Mapping[str, float], k: int) -> float:
    """Relevant documents in the top k / all relevant documents."""
    relevant = _relevant(grades)
    return len(_found(ranking[:k], grades)) / len(relevant) if relevant else 0.0


def precision(ranking: Sequence[str], grades: Mapping[str, float], k: int) -> float:
    """Relevant documents in the top k / k, even when fewer than k were returned."""
    return len(_found(ranking[:k], grades)) / k


def hit(ranking: Sequence[str], grades: Mapping[str, float], k: int) -> float:
    """1 if the top k hold a relevant document."""
    return float(bool(_found(ranking[:k], grades)))


def ndcg(ranking: Sequence[str], grades: Mapping[str, float], k: int) -> float:
    """The sum of grade / log2(rank + 1) over the top k, divided by that of the best ranking."""
    best = sorted(_relevant(grades).values(), reverse=True)[:k]
    if not best:
        return 0.0
    found = _found(ranking[:k], grades).items()
    return min(1.0, _discounted(found, best[0]) / _discounted(enumerate(best, 1), best[0]))


def reciprocal_rank(ranking: Sequence[str], grades: Mapping[str, float]) -> float:
    """1 / the rank of the first relevant document."""
    found = _found(ranking, grades)
    return 1 / min(found) if found else 0.0


def average_precision(ranking: Sequence[str], grades: Mapping[str, float]) -> float:
    """The sum of the precisions at each relevant document's rank / all relevant documents."""
    relevant = _relevant(grades)
    precisions = (count / rank for count, rank in enumerate(_found(ranking, grades), 1))
    return sum(precisions) / len(relevant) if relevant else 0.0


def _relevant(grades: Mapping[str, float]) -> dict[str, float]:
    return {str(doc): grade for doc, grade in grades.items() if grade > 0}


def _found(ranking: Sequence[str], grades: Mapping[str, float]) -> dict[int, float]:
    """The grade at each rank where a relevant document first appears."""
    unseen = _relevant(grades)
    return {rank: unseen.pop(doc) for rank, doc in enumerate(map(str, ranking), 1) if doc in unseen}


def _discounted(gains: Iterable[tuple[int, float]], top_grade: float) -> float:
    # In units of the top grade, so that huge grades cannot overflow.
    return sum(grade / top_grade / log2(rank + 1) for rank, grade in gains)
