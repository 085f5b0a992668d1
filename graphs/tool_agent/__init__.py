"""Calls tools until it can answer: supervisor → tool → supervisor … → final_answer."""

import logging
from collections.abc import Sequence
from typing import TypedDict

from evalkit import ChatModel
from evalkit.graph import END, START, CompiledGraph, StateGraph
from graphs import rag
from graphs.language import in_language_of
from graphs.models import CHAT
from graphs.tool_agent.decide import FINAL_ANSWER, Call, Decision, decide
from graphs.tool_agent.tools import Tool, standard_tools

MAX_STEPS = 10
_log = logging.getLogger(__name__)


class State(TypedDict, total=False):
    input: str
    calls: list[Call]  # made so far for this question
    decision: Decision | None
    stopped_by: str | None  # answer, no_decision, repeat or step_limit; None while there is a tool to call
    tools_used: list[str]
    answer: str


def build(chat: ChatModel, tools: Sequence[Tool]) -> CompiledGraph:
    by_name = {tool.__name__: tool for tool in tools}

    def supervisor(state: State) -> State:
        calls = state.get("calls", [])
        decision = decide(chat, state["input"], calls, list(by_name))
        return {"calls": calls, "decision": decision, "stopped_by": _reason_to_stop(decision, calls)}

    def call_tool(state: State) -> State:
        decision = state["decision"]
        assert decision is not None
        try:
            result = by_name[decision["action"]](decision["action_input"])
        except Exception as error:  # its text is for the log, never for the model or the user
            _log.info("%s failed: %r", decision["action"], error)
            result = None
        return {"calls": [*state["calls"], {"decision": decision, "result": result}]}

    builder = StateGraph(State)
    builder.add_node("supervisor", supervisor)
    builder.add_node("tool", call_tool)
    builder.add_node("final_answer", _final_answer)
    builder.add_edge(START, "supervisor")
    builder.add_conditional_edges(
        "supervisor",
        lambda state: "final_answer" if state["stopped_by"] else "tool",
        ["tool", "final_answer"],
    )
    builder.add_edge("tool", "supervisor")
    builder.add_edge("final_answer", END)
    return builder.compile()


def _reason_to_stop(decision: Decision | None, calls: Sequence[Call]) -> str | None:
    if decision is None:
        return "no_decision"
    if decision["action"] == FINAL_ANSWER:
        return "answer"
    # The tools only read, so the same call again would bring nothing new.
    if any(_essence(call["decision"]) == _essence(decision) for call in calls):
        return "repeat"
    return "step_limit" if len(calls) >= MAX_STEPS else None


def _essence(decision: Decision) -> tuple[str, str]:
    return decision["action"], "".join(decision["action_input"].casefold().split())


def _final_answer(state: State) -> State:
    decision, calls = state["decision"], state["calls"]
    if decision and decision["action"] == FINAL_ANSWER:
        answer = decision["action_input"]
    elif results := dict.fromkeys(call["result"] for call in calls if call["result"]):
        opening = in_language_of(state["input"], "Sorry, this is all I could find:", "抱歉，我只查到这些：")
        answer = "\n".join([opening, *results])
    else:
        answer = in_language_of(
            state["input"],
            "Sorry, I could not work that out. Please try again.",
            "抱歉，我没能处理，请再试一次。",
        )
    # The calls are cleared, so that the next question on a thread starts afresh.
    return {"answer": answer, "tools_used": [call["decision"]["action"] for call in calls], "calls": []}


graph = build(CHAT, standard_tools(rag.graph))
