"""Customer support over many turns: intent → billing | feature | account | refund | human → respond."""

import time
from typing import Any

from evalkit import ChatModel
from evalkit.graph import END, START, CompiledGraph, StateGraph
from graphs import rag
from graphs.language import in_language_of
from graphs.models import CHAT
from graphs.rag.search import Search
from graphs.support import account, billing, feature, human, refund
from graphs.support.backend import Backend, Clock
from graphs.support.facts import Facts, hide_pins
from graphs.support.intent import continues, decide_intent
from graphs.support.memory import Memory, Turn, is_new, remember
from graphs.support.tools import Tools


class State(Memory, total=False):
    input: str
    message_id: str  # the web app's, to recognise a message that is sent again
    intent: str
    confidence: float | None  # the model's, if it gave one
    decided_by: str
    language: str
    facts: Facts
    awaiting: str  # the fact that the last answer asked for
    status: str
    answer: str
    routed_at: float


_BLANK: State = {"facts": {}, "history": [], "summary": {}, "turns": 0, "settled": 0, "flagged": False}


def build(chat: ChatModel, search: Search, backend: Backend, clock: Clock = time.time) -> CompiledGraph:
    def intent(state: State) -> State:
        message, starts = hide_pins(state["input"]), is_new(state, clock())
        if not starts and continues(state["input"], state["awaiting"]):
            return {"decided_by": "context", "confidence": None, "routed_at": clock()}
        chosen, confidence, decided_by = decide_intent(chat, message)
        return (_BLANK if starts else State()) | {
            "intent": chosen,
            "confidence": confidence,
            "decided_by": decided_by,
            "language": in_language_of(message, "en", "zh"),
            "awaiting": "",
            "routed_at": clock(),
        }

    def respond(state: State) -> dict[str, Any]:
        message = hide_pins(state["input"])
        turn: Turn = {
            "message": message,
            "answer": state["answer"],
            "intent": state["intent"],
            "status": state["status"],
        }
        return {"input": message, **remember(state, turn, clock())}

    tools = Tools(backend, clock)
    desks = {
        "billing": billing.build(tools, search),
        "feature": feature.build(search),
        "account": account.build(tools, search),
        "refund": refund.build(tools, chat),
        "human": human.build(tools),
    }
    builder = StateGraph(State)
    builder.add_node("intent", intent)
    builder.add_edge(START, "intent")
    builder.add_conditional_edges("intent", lambda state: state["intent"], list(desks))
    for name, desk in desks.items():
        builder.add_node(name, desk)
        builder.add_edge(name, "respond")
    builder.add_node("respond", respond)
    builder.add_edge("respond", END)
    return builder.compile()


graph = build(CHAT, rag.SEARCH, Backend())
