"""One step of a chain of `size` nodes that each add 1, with its share of the run's start and end."""

import sqlite3
from collections.abc import Callable
from itertools import count, pairwise
from typing import Any, TypedDict

from benchmarks.contenders.clock import Rounds, check, timed

_RUNS = 20


class State(TypedDict):
    count: int


def evalkit(size: int) -> Rounds:
    from evalkit.graph import StateGraph

    graph = _chain(StateGraph(State), size).compile()
    return _rounds(size, lambda _: graph.run({"count": 0}).state)


def evalkit_sqlite(size: int) -> Rounds:
    from evalkit.graph import SQLiteCheckpoints, StateGraph

    graph = _chain(StateGraph(State), size).compile(SQLiteCheckpoints("threads.db"))
    return _rounds(size, lambda thread: graph.run({"count": 0}, thread=thread).state)


def langgraph(size: int) -> Rounds:
    """It keeps no trace here, which is its fastest."""
    from langgraph.graph import StateGraph

    graph = _chain(StateGraph(State), size).compile()
    return _rounds(size, lambda _: graph.invoke({"count": 0}))


def langgraph_sqlite(size: int) -> Rounds:
    """As durably as evalkit: each step is on the disk before the next starts."""
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import StateGraph

    database = sqlite3.connect("threads.db", check_same_thread=False)
    database.executescript("PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 128")
    graph = _chain(StateGraph(State), size).compile(SqliteSaver(database))

    def run(thread: str) -> Any:
        return graph.invoke({"count": 0}, {"configurable": {"thread_id": thread}}, durability="sync")

    return _rounds(size, run)


def _chain(builder: Any, size: int) -> Any:
    names = [f"node_{number}" for number in range(size)]
    for name in names:
        builder.add_node(name, lambda state: {"count": state["count"] + 1})
    for source, target in pairwise(["__start__", *names, "__end__"]):
        builder.add_edge(source, target)
    return builder


def _rounds(size: int, run: Callable[[str], Any]) -> Rounds:
    threads = map(str, count())
    while True:
        seconds, states = timed(lambda: [run(next(threads)) for _ in range(_RUNS)])
        check(states, [{"count": size}] * _RUNS)
        yield seconds / _RUNS / size
