"""One keyword query for the best ten of `size` made-up documents, once the index is built."""

import random
from collections.abc import Callable
from itertools import accumulate

from benchmarks.contenders.clock import Rounds, check, timed
from graphs.rag.documents import Document
from graphs.rag.indexes import K1, B
from graphs.rag.search import Search

_WORDS = [f"w{number}" for number in range(30_000)]
_WORDS_A_DOCUMENT = 60
_WORDS_A_QUERY = 8
_QUERIES = 10


def evalkit(size: int) -> Rounds:
    texts = _texts(size)
    search = Search(Document(str(number), "", " ".join(text)) for number, text in enumerate(texts))
    search.keyword(_WORDS[0])  # builds the index
    return _rounds(texts, lambda words: [int(hit.id) for hit in search.keyword(" ".join(words), 10)])


def rank_bm25(size: int) -> Rounds:
    from rank_bm25 import BM25Okapi

    texts = _texts(size)
    index = BM25Okapi(texts, k1=K1, b=B)
    return _rounds(texts, lambda words: index.get_scores(words).argpartition(-10)[-10:].tolist())


def _texts(size: int) -> list[list[str]]:
    """Words are as frequent as Zipf's law has them."""
    chance = random.Random(0)
    weights = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))
    return [chance.choices(_WORDS, cum_weights=weights, k=_WORDS_A_DOCUMENT) for _ in range(size)]


def _rounds(texts: list[list[str]], best_ten: Callable[[list[str]], list[int]]) -> Rounds:
    """Each query is a document's opening and its two rarest words, so that it must be among those found."""
    sources = range(_QUERIES)
    queries = [
        text[: _WORDS_A_QUERY - 2] + sorted(text, key=lambda word: int(word[1:]))[-2:]
        for text in texts[:_QUERIES]
    ]
    while True:
        seconds, found = timed(lambda: [best_ten(query) for query in queries])
        check([source for source in sources if source in found[source]], list(sources))
        yield seconds / _QUERIES
