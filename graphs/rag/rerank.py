"""Orders a search's candidates by signals that BM25 and embeddings do not see. It calls no model."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from graphs.rag.documents import Document, best
from graphs.rag.tokens import tokenize

_KEPT = 10
_TITLE_WEIGHT = 0.3
_NEARNESS_WEIGHT = 0.3
_WINDOW = 10  # terms, about one sentence
_terms = lru_cache(maxsize=4096)(tokenize)  # many queries find the same documents


def rerank(query: str, candidates: Mapping[str, float], documents: Mapping[str, Document]) -> list[str]:
    """Adds to each score, as a share of the best, how much of the query is in the title and in one window."""
    wanted = set(tokenize(query))
    top = max(candidates.values(), default=0) or 1

    def share(terms: Sequence[str]) -> float:
        return len(wanted.intersection(terms)) / (len(wanted) or 1)

    def bonus(document: Document) -> float:
        terms = _terms(document.text)
        windows = (terms[at : at + _WINDOW] for at, term in enumerate(terms) if term in wanted)
        nearness = max(map(share, windows), default=0)
        return _TITLE_WEIGHT * share(_terms(document.title)) + _NEARNESS_WEIGHT * nearness

    scores = ((id, score / top + bonus(documents[id])) for id, score in candidates.items())
    return [hit.id for hit in best(scores, _KEPT)]
