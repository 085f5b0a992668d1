"""The vector index on PostgreSQL with pgvector. It needs psycopg."""

import hashlib
import json
from collections.abc import Sequence

import psycopg

from graphs.rag.documents import Hit, best

_SET_UP = """
SELECT pg_advisory_xact_lock(hashtext('rag_vectors')); -- IF NOT EXISTS alone fails when two instances race
CREATE EXTENSION IF NOT EXISTS vector;
CREATE TABLE IF NOT EXISTS rag_vectors (
    corpus text, id text, embedding vector NOT NULL, PRIMARY KEY (corpus, id)
);
"""
_INSERT = "INSERT INTO rag_vectors VALUES (%s, %s, %s::vector) ON CONFLICT DO NOTHING"
# An exact scan, ordered as `best` orders. A zero vector's distance is NaN, and its similarity 0 as in numpy.
_NEAREST = """
SELECT id, round(coalesce(1 - nullif(embedding <=> %s::vector, 'NaN'), 0)::numeric, 6)::float8 AS score
FROM rag_vectors WHERE corpus = %s ORDER BY score DESC, id COLLATE "C" LIMIT %s
"""


class PgVectorIndex:
    """Rows are stored under a digest of the corpus, so instances with other documents or models never mix."""

    def __init__(self, url: str, ids: Sequence[str], vectors: Sequence[Sequence[float]]) -> None:
        rows = [(id, _literal(vector)) for id, vector in zip(ids, vectors, strict=True)]
        self._url = url
        self._corpus = hashlib.sha256(json.dumps(rows).encode()).hexdigest()
        with psycopg.connect(url) as database, database.cursor() as cursor:
            cursor.execute(_SET_UP)
            cursor.executemany(_INSERT, [(self._corpus, *row) for row in rows])

    def search(self, vector: Sequence[float], limit: int) -> list[Hit]:
        with psycopg.connect(self._url) as database:
            return best(database.execute(_NEAREST, (_literal(vector), self._corpus, limit)), limit)


def _literal(vector: Sequence[float]) -> str:
    return json.dumps([float(number) for number in vector])
