"""A process for the tests to kill and race: python -m tests.graph.worker ADDRESS FOLDER ACTION [ARGUMENT]."""

import json
import os
import signal
import sys
import time
from contextlib import suppress
from importlib import import_module
from itertools import count
from pathlib import Path

from evalkit.graph import RedisCheckpoints, Send, SQLiteCheckpoints, ThreadError
from tests.graph.shapes import asks, wire


def open_store(address, **options):
    if address.startswith("redis://"):
        url, prefix = address.split("#")
        return RedisCheckpoints(url, prefix=prefix, **options)
    return SQLiteCheckpoints(address, **options)


def preload(library):
    """For a fork server, which by now has imported all else."""
    with suppress(ImportError):
        import_module(library)


def effect(folder, name):
    with (folder / "effects").open("a") as file:
        file.write(f"{name}\n")
    return {"log": [name]}


def effects(folder):
    return (folder / "effects").read_text().split() if (folder / "effects").exists() else []


def errands(store, folder):
    """A fan-out, a subgraph beside it and a join, run one at a time so that each kill is repeatable."""

    def does(name):
        return lambda state: effect(folder, name)

    inner = wire("x>y", x=does("x"), y=does("y")).compile()
    builder = wire("a>sub>z", a=does("a"), sub=inner, z=does("z"))
    builder.add_node("each", lambda name: effect(folder, name)).add_edge("each", "z")
    builder.add_conditional_edges("a", lambda state: [Send("each", "p"), Send("each", "q")], ["each"])
    return builder.compile(store, max_concurrency=1)


def approval(store, folder):
    def pay(state):
        update = effect(folder, "paid")
        while (folder / "hold").exists():
            time.sleep(0.005)
        return update

    inner = wire("check>ask", ask=asks("pay?")).compile()
    return wire("first>inner>pay", inner=inner, pay=pay).compile(store)


def die_after_write(store, number):
    write, writes = store.write, count(1)

    def fatal(*arguments, **options):
        write(*arguments, **options)
        if next(writes) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    store.write = fatal


def main(address, folder, action, argument):
    store, folder = open_store(address), Path(folder)
    if action == "die":
        die_after_write(store, int(argument))
        return errands(store, folder).invoke({}, thread=folder.name)
    graph = approval(store, folder)
    print("ready", flush=True)
    answer = sys.stdin.readline().strip()
    try:
        result = graph.resume("t", {argument: answer})
    except ThreadError:
        return "lost"
    return {"log": result.state["log"], "path": result.trace.path}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
