"""Runs a task, after approval if it is risky: classify → confirm → execute | pending | reject."""

import time
from collections.abc import Callable

from evalkit.graph import END, START, CompiledGraph, StateGraph
from graphs.confirmation.nodes import Nodes, State
from graphs.confirmation.workspace import Workspace


def build(workspace: Workspace, clock: Callable[[], float] = time.time) -> CompiledGraph:
    nodes = Nodes(workspace, clock)
    builder = StateGraph(State)
    builder.add_node("classify", nodes.classify)
    builder.add_node("confirm", nodes.confirm)
    builder.add_node("pending", nodes.pending)
    builder.add_node("reject", nodes.reject)
    builder.add_node("execute", nodes.execute)
    builder.add_node("reconcile", nodes.reconcile)
    builder.add_node("uncertain", nodes.uncertain)
    builder.add_edge(START, "classify")
    builder.add_conditional_edges(
        "classify", lambda state: state["risk"], {"LOW": "execute", "HIGH": "confirm"}
    )
    builder.add_conditional_edges(
        "confirm",
        lambda state: state["approval"],
        {"APPROVED": "execute", "MISSING": "pending", "REJECTED": "reject"},
    )
    builder.add_edge("pending", "confirm")
    builder.add_edge("reject", END)
    builder.add_conditional_edges(
        "execute", lambda state: state["status"], {"EXECUTED": END, "EXECUTION_UNCERTAIN": "reconcile"}
    )
    builder.add_conditional_edges(
        "reconcile", lambda state: state["status"], {"EXECUTED": END, "EXECUTION_UNCERTAIN": "uncertain"}
    )
    builder.add_edge("uncertain", "reconcile")
    # Each refused answer and each look for a receipt takes two steps, and both loops wait at a pause.
    return builder.compile(step_limit=10_000)


graph = build(Workspace())
