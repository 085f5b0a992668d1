import asyncio
from uuid import uuid4

import pytest

from evalkit.graph import MemoryCheckpoints
from tests.graph.worker import open_store
from tests.services import redis_url  # noqa: F401


@pytest.fixture(params=["run", "arun"])
def run(request):
    """Runs a graph without an event loop, and on the caller's."""
    if request.param == "run":
        return lambda graph, state, **options: graph.run(state, **options)
    return lambda graph, state, **options: asyncio.run(graph.arun(state, **options))


def address_of(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "threads.db")
    return f"{request.getfixturevalue('redis_url')}#{uuid4().hex}"


@pytest.fixture(params=["sqlite", "redis"])
def address(request, tmp_path):
    """Of an empty store that processes can share."""
    return address_of(request, tmp_path)


@pytest.fixture(params=["memory", "sqlite", "redis"])
def new_store(request, tmp_path):
    if request.param == "memory":
        return MemoryCheckpoints
    return lambda **options: open_store(address_of(request, tmp_path), **options)


@pytest.fixture
def store(new_store):
    return new_store()
