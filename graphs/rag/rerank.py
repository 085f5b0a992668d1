"""Orders a search's candidates by signals that BM25 and embeddings do not see. It calls no model."""

from collections.abc import Mapping, Sequence

from graphs.rag.documents import Document, Hit, best
from graphs.rag.tokens import tokenize

_TITLE_WEIGHT = 0.3
_NEARNESS_WEIGHT = 0.3
_WINDOW = 10  # terms, about one sentence


def rerank(query: str, hits: Sequence[Hit], documents: Mapping[str, Document], limit: int = 10) -> list[Hit]:
    """A hit's score as a share of the best, plus the shares of the query in its title and in one window."""
    wanted = set(tokenize(query))
    top = max((hit.score for hit in hits), default=0) or 1

    def share(terms: Sequence[str]) -> float:
        return len(wanted.intersection(terms)) / (len(wanted) or 1)

    def score(hit: Hit) -> float:
        document = documents[hit.id]
        terms = tokenize(document.text)
        windows = (terms[at : at + _WINDOW] for at, term in enumerate(terms) if term in wanted)
        nearness = max(map(share, windows), default=0)
        return hit.score / top + _TITLE_WEIGHT * share(tokenize(document.title)) + _NEARNESS_WEIGHT * nearness

    return best(((hit.id, score(hit)) for hit in hits), limit)
