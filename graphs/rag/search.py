"""Keyword and hybrid search over any list of documents. Neither needs a chat model."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from threading import Lock
from typing import TYPE_CHECKING, Protocol, TypeVar

from evalkit import ModelError
from graphs.rag.documents import Document, Hit, best

if TYPE_CHECKING:
    from graphs.rag.indexes import KeywordIndex

T = TypeVar("T")
CANDIDATES = 20
# Rank fusion's customary 60 suits lists of a thousand. In lists of twenty it would put
# a document that is last in both above one that is first in either.
_RANK_OFFSET = 5


class Embeddings(Protocol):
    def embed(self, texts: Sequence[str]) -> list[list[float]]: ...


class VectorIndex(Protocol):
    def search(self, vector: Sequence[float], limit: int) -> list[Hit]:
        """The nearest documents by cosine similarity, in the order that `best` gives."""


def numpy_index(ids: Sequence[str], vectors: Sequence[Sequence[float]]) -> VectorIndex:
    from graphs.rag.indexes import NumpyVectorIndex

    return NumpyVectorIndex(ids, vectors)


def configured_index(ids: Sequence[str], vectors: Sequence[Sequence[float]]) -> VectorIndex:
    """On PostgreSQL if RAG_POSTGRES_URL names a database, and otherwise in memory."""
    if url := os.environ.get("RAG_POSTGRES_URL"):
        from graphs.rag.pgvector import PgVectorIndex

        return PgVectorIndex(url, ids, vectors)
    return numpy_index(ids, vectors)


class Search:
    """Each index is built, and numpy imported, by the first query that needs it."""

    def __init__(
        self,
        documents: Iterable[Document],
        embeddings: Embeddings | None = None,
        vector_index: Callable[[Sequence[str], Sequence[Sequence[float]]], VectorIndex] = numpy_index,
    ) -> None:
        self.documents: dict[str, Document] = {}
        for document in documents:
            if document.id in self.documents:
                raise ValueError(f"Two documents have the id {document.id!r}. Give each its own.")
            self.documents[document.id] = document
        self._embeddings = embeddings
        self._vector_size = 0  # of the documents, once they are embedded
        self._keyword_index = _once(self._index_terms)
        self._vector_index = _once(lambda: vector_index(list(self.documents), self._embed_documents()))

    def keyword(self, query: str, limit: int = CANDIDATES) -> list[Hit]:
        """The documents that share a term with the query, by BM25."""
        return self._keyword_index().search(query, limit)

    def hybrid(self, query: str, limit: int = CANDIDATES) -> list[Hit]:
        """BM25 and embeddings, fused by reciprocal rank. Raises ModelError if the embedding model fails."""
        if not query.strip() or not self.documents:
            return []
        depth = max(limit, CANDIDATES)
        index, [vector] = self._vector_index(), self._embed([query])
        if len(vector) != self._vector_size:
            raise ModelError(f"The query's vector has {len(vector)} numbers, not {self._vector_size}.")
        similar = index.search(vector, depth)
        fused: dict[str, float] = defaultdict(float)
        for hits in (self.keyword(query, depth), similar):
            for rank, hit in enumerate(hits, start=1):
                fused[hit.id] += 1 / (_RANK_OFFSET + rank)
        return best(fused.items(), limit)

    def _index_terms(self) -> "KeywordIndex":
        from graphs.rag.indexes import KeywordIndex

        return KeywordIndex(list(self.documents.values()))

    def _embed_documents(self) -> list[list[float]]:
        vectors = self._embed([document.full_text for document in self.documents.values()])
        self._vector_size = len(vectors[0])
        return vectors

    def _embed(self, texts: Sequence[str]) -> list[list[float]]:
        if self._embeddings is None:
            raise TypeError("Hybrid search needs a model: pass Search(documents, embeddings).")
        return self._embeddings.embed(texts)


def _once(build: Callable[[], T]) -> Callable[[], T]:
    """Threads that arrive together wait for one build. A build that failed is tried again by the next."""
    lock, cached = Lock(), cache(build)

    def get() -> T:
        with lock:
            return cached()

    return get
