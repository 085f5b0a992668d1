"""The two indexes in memory: BM25 over terms, and cosine similarity over vectors."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np
from numpy.typing import NDArray

from graphs.rag.documents import Document, Hit, best
from graphs.rag.tokens import tokenize

K1 = 1.2
B = 0.75


class KeywordIndex:
    """BM25 with each term's weight in each document worked out beforehand, so that a query only adds."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self._ids = [document.id for document in documents]
        self._numbers: dict[str, int] = defaultdict(count().__next__)
        texts = [[self._numbers[term] for term in tokenize(each.full_text)] for each in documents]
        size = len(texts)
        lengths = np.array([len(text) for text in texts], dtype=np.int64)
        terms = np.fromiter((term for text in texts for term in text), dtype=np.int64)
        # One number for each pair of term and document: sorting those groups the documents by term.
        pairs, repeats = np.unique(terms * size + np.repeat(np.arange(size), lengths), return_counts=True)
        terms, self._rows = np.divmod(pairs, size)
        holders = np.bincount(terms)
        self._starts = np.concatenate([[0], np.cumsum(holders)])
        # Lucene's form. Without the 1 that log1p adds, a term in half the documents would weigh nothing.
        rarity = np.log1p((size - holders + 0.5) / (holders + 0.5))
        relative_length = lengths[self._rows] * size / lengths.sum()
        self._weights = rarity[terms] * repeats * (K1 + 1) / (repeats + K1 * (1 - B + B * relative_length))

    def search(self, query: str, limit: int) -> list[Hit]:
        scores = np.zeros(len(self._ids))
        for term in tokenize(query):
            if (number := self._numbers.get(term)) is not None:
                postings = slice(self._starts[number], self._starts[number + 1])
                scores[self._rows[postings]] += self._weights[postings]
        return _top(self._ids, scores, np.flatnonzero(scores), limit)


class NumpyVectorIndex:
    def __init__(self, ids: Sequence[str], vectors: Sequence[Sequence[float]]) -> None:
        self._ids = ids
        self._vectors = _unit(vectors)

    def search(self, vector: Sequence[float], limit: int) -> list[Hit]:
        return _top(self._ids, self._vectors @ _unit(vector), np.arange(len(self._ids)), limit)


def _unit(vectors: Sequence[float] | Sequence[Sequence[float]]) -> NDArray[np.float64]:
    array = np.asarray(vectors, dtype=np.float64)
    lengths = np.linalg.norm(array, axis=-1, keepdims=True)
    return array / np.where(lengths, lengths, 1)


def _top(ids: Sequence[str], scores: NDArray[np.float64], rows: NDArray[np.intp], limit: int) -> list[Hit]:
    if len(rows) > limit > 0:
        # All that might round to a tie with the last place stay in, for `best` to settle by id.
        rows = rows[scores[rows] >= np.partition(scores[rows], -limit)[-limit] - 1e-6]
    return best(((ids[row], float(scores[row])) for row in rows), limit)
