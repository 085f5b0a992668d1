"""Answers from the knowledge base: intent → keyword_search | hybrid_search → rerank → generate."""

from typing import TypedDict

from evalkit import ChatModel, ModelError
from evalkit.graph import END, START, CompiledGraph, StateGraph
from graphs.models import CHAT, EMBEDDINGS
from graphs.rag.documents import load_documents
from graphs.rag.generate import write_answer
from graphs.rag.intent import decide_intent
from graphs.rag.rerank import rerank
from graphs.rag.search import Search, configured_index

PASSAGES = 3


class State(TypedDict, total=False):
    input: str
    intent: str
    decided_by: str
    candidates: dict[str, float]  # scores by id
    docs: list[str]  # ids, best first
    context: list[str]  # the texts that the answer was written from
    answer: str


def build(chat: ChatModel, search: Search) -> CompiledGraph:
    def intent(state: State) -> State:
        kind, decided_by = decide_intent(chat, state["input"])
        return {"intent": kind, "decided_by": decided_by}

    def keyword_search(state: State) -> State:
        return {"candidates": dict(search.keyword(state["input"]))}

    def hybrid_search(state: State) -> State:
        try:
            return {"candidates": dict(search.hybrid(state["input"]))}
        except ModelError:
            return keyword_search(state)

    def keep_best(state: State) -> State:
        return {"docs": rerank(state["input"], state["candidates"], search.documents)}

    def generate(state: State) -> State:
        passages = [search.documents[id] for id in state["docs"][:PASSAGES]]
        return {
            "answer": write_answer(chat, state["input"], passages),
            "context": [passage.text for passage in passages],
        }

    builder = StateGraph(State)
    builder.add_node("intent", intent)
    builder.add_node("keyword_search", keyword_search)
    builder.add_node("hybrid_search", hybrid_search)
    builder.add_node("rerank", keep_best)
    builder.add_node("generate", generate)
    builder.add_edge(START, "intent")
    builder.add_conditional_edges(
        "intent", lambda state: state["intent"], {"keyword": "keyword_search", "hybrid": "hybrid_search"}
    )
    builder.add_edge("keyword_search", "rerank")
    builder.add_edge("hybrid_search", "rerank")
    builder.add_edge("rerank", "generate")
    builder.add_edge("generate", END)
    return builder.compile()


SEARCH = Search(load_documents(), EMBEDDINGS, configured_index)
graph = build(CHAT, SEARCH)
