"""What the nodes share."""

import operator
from typing import Annotated, TypedDict

from graphs.orchestrator.accounting import Caller
from graphs.orchestrator.memory import Memory, blank
from graphs.orchestrator.tasks import Task, merge_tasks


class State(TypedDict, total=False):
    input: str
    user: str
    conversation: str  # a name for the ledger: give the thread's
    owner: str  # the user who began the thread
    trace_id: str
    routes: list[str]
    subtasks: dict[str, str]
    tasks: Annotated[dict[str, Task], merge_tasks]  # by agent
    memory: Annotated[dict[str, Memory], operator.or_]  # by agent
    outcome: str  # done, partial, failed, template or escalated, or why the request was refused
    answer: str


def user_of(state: State) -> str:
    return state.get("user", "anonymous")


def caller_of(state: State, agent: str) -> Caller:
    return Caller(state["trace_id"], user_of(state), state.get("conversation", ""), agent)


def memory_of(state: State, agent: str) -> Memory:
    return state["memory"].get(agent) or blank()
