"""Keyword beside hybrid search, with no chat model."""

import socket
from collections.abc import Iterator
from urllib.parse import urlsplit

from benchmarks.public_data.datasets import Collection
from benchmarks.public_data.figures import figures
from benchmarks.workspace import ENVIRONMENT, Workspace

_METRICS = ["recall@1", "recall@5", "mrr", "ndcg@10"]
_SUITE = """
[suites.{search}]
goldset = "queries.jsonl"
target = "benchmarks.public_data.searches:{search}"
metrics = {metrics}
timeout = 300  # the first query builds the index
"""


def whole(space: Workspace, collection: Collection) -> Iterator[str]:
    _write(space, collection)
    yield _score(space, collection, "keyword")


def sampled(space: Workspace, collection: Collection) -> Iterator[str]:
    sample = collection.sample(documents=120, queries=40, seed=0)
    _write(space, sample)
    yield _score(space, sample, "keyword")
    server = urlsplit(ENVIRONMENT.get("EMBEDDING_BASE_URL") or "http://127.0.0.1:8081/v1")
    try:
        port = server.port or (443 if server.scheme == "https" else 80)
        socket.create_connection((server.hostname, port), timeout=5).close()
    except OSError:
        yield f"hybrid is skipped: no embedding server answers at {server.netloc}. Set EMBEDDING_BASE_URL."
        return
    space.evalkit("record", "hybrid", "--jobs", "1")
    yield _score(space, sample, "hybrid")


def _write(space: Workspace, collection: Collection) -> None:
    space.write_rows("documents.jsonl", (each._asdict() for each in collection.documents))
    cases = ({"id": id, "input": text, "expected": {"docs": docs}} for id, text, docs in collection.queries)
    space.write_rows("queries.jsonl", cases)
    suites = (_SUITE.format(search=search, metrics=_METRICS) for search in ("keyword", "hybrid"))
    space.write("evalkit.toml", "".join(suites))


def _score(space: Workspace, collection: Collection, search: str) -> str:
    [suite] = space.evalkit("score", search)["suites"]
    if suite["errors"]:
        raise RuntimeError(f"{search} search crashed on {suite['errors']} queries")
    size = f"{len(collection.documents):,} documents, {suite['cases']:,} queries"
    return f"{search}, {size}: {figures(suite['metrics'])}"
