"""Hands a message to one of three subgraphs: route → rag | code_review | chat."""

from typing import TypedDict

from evalkit import ChatModel
from evalkit.graph import END, START, CompiledGraph, StateGraph
from graphs import rag
from graphs.models import CHAT
from graphs.rag.search import Search
from graphs.supervisor import chat as small_talk
from graphs.supervisor import code_review
from graphs.supervisor.route import decide_route


class State(TypedDict, total=False):
    input: str
    route: str
    routed_by: str
    docs: list[str]  # from rag
    context: list[str]  # from rag
    findings: list[str]  # from code_review
    answer: str


def build(chat: ChatModel, search: Search) -> CompiledGraph:
    def route(state: State) -> State:
        chosen, routed_by = decide_route(chat, state["input"])
        return {"route": chosen, "routed_by": routed_by}

    workers = {
        "rag": rag.build(chat, search),
        "code_review": code_review.build(chat),
        "chat": small_talk.build(chat),
    }
    builder = StateGraph(State)
    builder.add_node("route", route)
    builder.add_edge(START, "route")
    builder.add_conditional_edges("route", lambda state: state["route"], {name: name for name in workers})
    for name, worker in workers.items():
        builder.add_node(name, worker)
        builder.add_edge(name, END)
    return builder.compile()


graph = build(CHAT, rag.SEARCH)
