"""Small talk, with a calculator: think → act, for two rounds at most, then format."""

from pathlib import Path
from typing import TypedDict

from evalkit import ChatModel
from evalkit.graph import END, START, CompiledGraph, StateGraph
from graphs.language import in_language_of
from graphs.prompts import Prompt
from graphs.supervisor.calculator import calculate

_PROMPT = Prompt.load(Path(__file__).with_name("chat.toml"))
_CALCULATE = "CALCULATE:"
MAX_ROUNDS = 2


class State(TypedDict, total=False):
    input: str
    rounds: int
    thought: str
    results: list[str]
    reply: str
    answer: str


def build(chat: ChatModel) -> CompiledGraph:
    def think(state: State) -> State:
        results = "".join(f"\nResult: {result}" for result in state.get("results", []))
        return {"thought": _PROMPT.ask(chat, state["input"] + results), "rounds": state.get("rounds", 0) + 1}

    builder = StateGraph(State)
    builder.add_node("think", think)
    builder.add_node("act", act)
    builder.add_node("format", format_answer)
    builder.add_edge(START, "think")
    builder.add_edge("think", "act")
    builder.add_conditional_edges("act", after_act, {"think": "think", "format": "format"})
    builder.add_edge("format", END)
    return builder.compile()


def act(state: State) -> State:
    if not state["thought"].startswith(_CALCULATE):
        return {"reply": state["thought"]}
    expression = state["thought"].removeprefix(_CALCULATE).partition("\n")[0].strip()
    try:
        result = f"{expression} = {calculate(expression)}"
    except Exception:  # a tool that fails must not cost the user the whole reply
        result = in_language_of(state["input"], "I cannot calculate that.", "这个我算不出来。")
    return {"results": [*state.get("results", []), result]}


def after_act(state: State) -> str:
    return "format" if "reply" in state or state["rounds"] >= MAX_ROUNDS else "think"


def format_answer(state: State) -> State:
    """Without a reply from the model, the last result stands in, and failing that an apology."""
    apology = in_language_of(state["input"], "Sorry, I cannot reply right now.", "抱歉，我暂时无法回复。")
    return {"answer": state.get("reply") or state.get("results", [apology])[-1]}
