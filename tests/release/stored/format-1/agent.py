"""An agent that makes every kind of call: a chat, a stream, a tool, and an embedding at import."""

from typing import TypedDict

from openai import OpenAI

from evalkit import ModelError, OpenAIChatModel, OpenAIEmbeddings
from evalkit.graph import START, StateGraph, pause, tool

MODEL = "smollm2-1.7b-instruct"
[TOPIC] = OpenAIEmbeddings("multilingual-minilm-l12", base_url="http://127.0.0.1:8081/v1").embed(["退款"])


class State(TypedDict, total=False):
    input: str
    answer: str


@tool
def pay(approval: str) -> str:
    return f"Paid: {approval}"


def answer(state):
    try:
        return {"answer": OpenAIChatModel(MODEL).complete(state["input"], temperature=0, max_tokens=12).text}
    except ModelError:
        return {"answer": "Please try again."}


def streamed(text):
    messages = [{"role": "user", "content": text}]
    chunks = OpenAI().chat.completions.create(model=MODEL, messages=messages, max_tokens=10, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


builder = StateGraph(State)
builder.add_node("route", lambda state: None)
builder.add_node("refund", lambda state: {"answer": pay(pause("退款？"))})
builder.add_node("chat", answer)
builder.add_edge(START, "route")
builder.add_conditional_edges(
    "route", lambda state: "退款" in state["input"], {True: "refund", False: "chat"}
)
graph = builder.compile()
