"""The rag graph's searches as targets, over documents.jsonl in the working directory."""

from collections.abc import Sequence
from pathlib import Path

from graphs.models import EMBEDDINGS
from graphs.rag.documents import load_documents
from graphs.rag.search import Search

# The model takes 512 tokens. This is 1,200 letters or 400 Chinese characters, which stays below that.
_MOST_BYTES = 1200


class _Openings:
    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        return EMBEDDINGS.embed([text.encode()[:_MOST_BYTES].decode(errors="ignore") for text in texts])


_SEARCH = Search(load_documents(Path("documents.jsonl")), _Openings())


def keyword(query: str) -> dict[str, list[str]]:
    return {"docs": [hit.id for hit in _SEARCH.keyword(query, 10)]}


def hybrid(query: str) -> dict[str, list[str]]:
    return {"docs": [hit.id for hit in _SEARCH.hybrid(query, 10)]}
