"""LangGraph agents."""

from contextlib import suppress
from typing import TypedDict

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from shared import ROUTES, SORRY


class State(TypedDict, total=False):
    input: str
    route: str
    answer: str


@tool
def lookup(order: str) -> str:
    """Find an order."""
    return f"{order} is on its way"


WORD = ChatOpenAI(model="word", max_retries=0)
CALLER = ChatOpenAI(model="caller", max_retries=0).bind_tools([lookup])


def _router(choose):
    def classify(state):
        with suppress(Exception):
            return {"route": choose(WORD.invoke(state["input"]).content)}
        return {"route": "tech"}

    builder = StateGraph(State).add_node("classify", classify).add_edge(START, "classify")
    for name in ROUTES:
        builder.add_node(name, lambda state: {"answer": "Done."})
    return builder.add_conditional_edges("classify", lambda state: state["route"], list(ROUTES)).compile()


unknown_route = _router(lambda label: label or "tech")
unknown_route_mended = _router(lambda label: label if label in ROUTES else "tech")


def _react(catches_tools, most_messages):
    def agent(state):
        with suppress(Exception):
            if len(state["messages"]) < most_messages:
                return {"messages": [CALLER.invoke(state["messages"])]}
        return {"messages": [AIMessage(SORRY)]}

    tools = ToolNode([lookup], handle_tool_errors=True) if catches_tools else ToolNode([lookup])
    builder = StateGraph(MessagesState).add_node("agent", agent).add_node("tools", tools)
    builder.add_edge(START, "agent").add_edge("tools", "agent")
    builder.add_conditional_edges("agent", tools_condition, ["tools", END])
    return builder.compile().with_config(recursion_limit=12)


tool_raises = _react(catches_tools=False, most_messages=6)
step_limit = _react(catches_tools=True, most_messages=1000)
tool_raises_mended = step_limit_mended = _react(catches_tools=True, most_messages=6)
