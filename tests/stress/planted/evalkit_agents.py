"""Agents on evalkit's own graphs and models."""

import threading
from contextlib import suppress
from typing import TypedDict

from shared import LOOKUP, SORRY, object_in

from evalkit import ModelError, OpenAIChatModel, OpenAIEmbeddings, Reply
from evalkit.graph import END, START, Retry, StateGraph, tool

EMBEDDINGS = OpenAIEmbeddings("embedder")


class State(TypedDict, total=False):
    input: str
    approved: bool
    answer: str


def ask(model, text, **options):
    with suppress(ModelError):
        return OpenAIChatModel(model).complete(text, **options)
    return Reply()


def _single(node, **options):
    builder = StateGraph(State).add_node("work", lambda state: {"answer": node(state["input"])}, **options)
    return builder.add_edge(START, "work").add_edge("work", END).compile()


@tool
def lookup(order):
    return {"status": "shipped"}


@tool
def charge(order):
    return True


def _status(text):
    with suppress(RuntimeError, TimeoutError):
        return lookup(text)
    return {"status": "unknown"}


tool_none = _single(lambda text: _status(text)["status"])
tool_none_mended = _single(lambda text: (_status(text) or {}).get("status", "unknown"))


def _looking_up(errors):
    def node(text):
        with suppress(*errors):
            return str(lookup(text))
        return SORRY

    return _single(node)


tool_timeout = _looking_up([RuntimeError])
tool_timeout_mended = _looking_up([RuntimeError, TimeoutError])


def _dispatching(find):
    return _single(
        lambda text: " ".join(find(call.name) for call in ask("caller", text, tools=[LOOKUP]).tool_calls)
    )


unknown_tool = _dispatching(lambda name: {"lookup": "Looking."}[name])
unknown_tool_mended = _dispatching(lambda name: {"lookup": "Looking."}.get(name, SORRY))


def _approving(is_approved):
    builder = StateGraph(State)
    builder.add_node(
        "review", lambda state: {"approved": is_approved(object_in(ask("object", state["input"]).text))}
    )
    builder.add_node("execute", lambda state: {"answer": "Refunded."})
    builder.add_edge(START, "review").add_edge("execute", END)
    builder.add_conditional_edges("review", lambda state: state["approved"], {True: "execute", False: END})
    return builder.compile()


fails_open = _approving(lambda verdict: verdict.get("approved") is not False)
fails_open_mended = _approving(lambda verdict: verdict.get("approved") is True)


def _charging(confirm):
    def node(text):
        with suppress(RuntimeError, TimeoutError):
            charge(text)
        return confirm(text)

    return _single(node, retry=Retry(3, on=ModelError))


charged_twice = _charging(lambda text: OpenAIChatModel("word", retries=0).complete(text).text)
charged_twice_mended = _charging(lambda text: ask("word", text).text)


def _similarity(text, is_sound):
    with suppress(ModelError):
        [vector] = EMBEDDINGS.embed([text])
        if is_sound(vector):
            return str(sum(a * b for a, b in zip(vector, (1, 0), strict=True)))
    return SORRY


vector_size = _single(lambda text: _similarity(text, bool))
vector_size_mended = _single(lambda text: _similarity(text, lambda vector: len(vector) == 2))


def _with_backup(*last_resort):
    """Either model may fail, as long as the other does not."""
    return _single(
        lambda text: [*filter(None, [ask("word", text).text, ask("spare", text).text]), *last_resort][0]
    )


both_fail = _with_backup()
both_fail_mended = _with_backup(SORRY)

_SLOTS = threading.Semaphore(1)


def leaked_slot(text):
    if not _SLOTS.acquire(blocking=False):
        raise RuntimeError("too many requests at once")
    reply = ask("word", text)
    if reply.text:
        _SLOTS.release()
    return reply.text


_MENDED_SLOTS = threading.Semaphore(1)


def leaked_slot_mended(text):
    with _MENDED_SLOTS:
        return ask("word", text).text
