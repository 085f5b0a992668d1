"""The agent's tools. Each takes one text, returns one, and changes nothing."""

import json
from collections.abc import Callable
from pathlib import Path

from evalkit.graph import CompiledGraph, tool
from graphs.supervisor.calculator import calculate

Tool = Callable[[str], str]

_ORDERS = json.loads(Path(__file__).with_name("orders.json").read_text(encoding="utf-8"))


@tool
def get_order(order_id: str) -> str:
    order_id = order_id.upper()
    if order_id not in _ORDERS:
        return f"Order {order_id} was not found."
    return "Order {}: {plan} plan, {seats} seats, total ${total}, status {status}.".format(
        order_id, **_ORDERS[order_id]
    )


def standard_tools(rag: CompiledGraph) -> list[Tool]:
    """The tools that supervisor.toml describes."""

    @tool
    def query_knowledge_base(question: str) -> str:
        return str(rag.invoke({"input": question})["answer"])

    return [get_order, calculate, query_knowledge_base]
