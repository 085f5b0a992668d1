"""Short ways to build the graphs that the tests need."""

import operator
from itertools import pairwise
from typing import Annotated, Any, TypedDict

from evalkit.graph import START, StateGraph, pause


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]
    value: Any


def logs(name):
    return lambda state: {"log": [name]}


def asks(question):
    return lambda state: {"log": [pause(question)]}


def raises(error):
    def node(state):
        raise error

    return node


def wire(paths, schema=Log, **actions):
    """A builder from "a>b>c a>d", which starts at its first name. A node with no action logs its name."""
    chains = [path.split(">") for path in paths.split()]
    builder = StateGraph(schema).add_edge(START, chains[0][0])
    for name in dict.fromkeys(name for chain in chains for name in chain):
        builder.add_node(name, actions.get(name, logs(name)))
    for chain in chains:
        for source, target in pairwise(chain):
            builder.add_edge(source, target)
    return builder


def single(action, **options):
    return StateGraph(Log).add_node("only", action, **options).add_edge(START, "only").compile()


def rounds(result):
    return [[step.node for step in steps] for steps in result.trace.root.rounds]
