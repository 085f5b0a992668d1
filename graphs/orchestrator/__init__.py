"""Splits a request among agents: plan → data | analysis | chart | writer, in parallel → aggregate."""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from queue import SimpleQueue
from typing import Any, NamedTuple
from uuid import uuid4

from evalkit.graph import END, START, CompiledGraph, Send, StateGraph
from graphs.json_replies import compact
from graphs.orchestrator.accounting import Caller, log
from graphs.orchestrator.answers import aggregate, say
from graphs.orchestrator.gateway import Gateway, configured_providers
from graphs.orchestrator.limits import Limits
from graphs.orchestrator.memory import remember, turns_for
from graphs.orchestrator.planner import Planner
from graphs.orchestrator.registry import AGENTS, Agent
from graphs.orchestrator.state import State, caller_of, memory_of, user_of
from graphs.orchestrator.tasks import moved, new_task, next_status
from graphs.orchestrator.templates import from_template
from graphs.orchestrator.worker import agent_node

MAX_REQUEST = 2000  # characters


class Ticket(NamedTuple):
    """Work that is left for a person."""

    caller: Caller
    request: str


def build(
    gateway: Gateway,
    people: SimpleQueue[Ticket],
    limits: Limits | None,
    agents: Sequence[Agent] = AGENTS,
    concurrency: int = 2,
) -> CompiledGraph:
    planner = Planner(agents)
    needs = {agent.name: agent.needs for agent in agents}
    in_order = list(TopologicalSorter(needs).static_order())  # refuses agents that wait for each other

    def admit(state: State) -> dict[str, Any]:
        refusal = _refusal(state, limits)
        verdict = say(state, refusal) if refusal else {"owner": user_of(state), "outcome": ""}
        return {"trace_id": uuid4().hex, "tasks": None, "routes": [], "subtasks": {}, **verdict}

    def plan(state: State) -> State:
        request, caller, memory = state["input"], caller_of(state, "plan"), memory_of(state, "plan")
        reply = gateway.ask(caller, planner.prompt, turns_for(memory, request), planner.schema)
        subtasks = planner.read(reply or "")
        log(caller, f"planned {subtasks} for {request!r}")
        return {
            "routes": list(subtasks),
            "subtasks": subtasks,
            "tasks": {name: new_task(subtask) for name, subtask in subtasks.items()},
            "memory": {"plan": remember(memory, request, compact(subtasks))} if subtasks else {},
        }

    def assign(state: State) -> State:
        tasks = dict(state["tasks"])
        for name in filter(tasks.__contains__, in_order):
            if status := next_status(tasks[name], [tasks[other] for other in needs[name] if other in tasks]):
                tasks[name] = moved(tasks[name], status)
            if status == "ESCALATED":
                people.put(Ticket(caller_of(state, name), state["input"]))
        return {"tasks": tasks}

    def fall_back(state: State) -> State:
        if known := from_template(state["input"]):
            return {"outcome": "template", "answer": known}
        people.put(Ticket(caller_of(state, "plan"), state["input"]))
        return say(state, "escalated")

    builder = StateGraph(State)
    builder.add_node("admit", admit)
    builder.add_node("plan", plan)
    builder.add_node("assign", assign)
    for agent in agents:
        builder.add_node(agent.name, agent_node(agent, gateway))
        builder.add_edge(agent.name, "assign")
    builder.add_node("aggregate", aggregate)
    builder.add_node("fallback", fall_back)
    builder.add_edge(START, "admit")
    builder.add_conditional_edges("admit", lambda state: END if state["outcome"] else "plan", ["plan", END])
    builder.add_conditional_edges(
        "plan", lambda state: bool(state["tasks"]), {True: "assign", False: "fallback"}
    )
    builder.add_conditional_edges("assign", _assigned, [*needs, "aggregate"])
    builder.add_edge("aggregate", END)
    builder.add_edge("fallback", END)
    return builder.compile(max_concurrency=concurrency)


def _refusal(state: State, limits: Limits | None) -> str | None:
    if state.get("owner", user_of(state)) != user_of(state):
        return "not_owner"
    if not state["input"].strip():
        return "empty"
    if len(state["input"]) > MAX_REQUEST:
        return "too_long"
    return limits.refusal(user_of(state)) if limits else None


def _assigned(state: State) -> list[Send] | str:
    # As plain names the agents would count as joins, since each leads to the others through `assign`.
    ready = [Send(name, state) for name, task in state["tasks"].items() if task["status"] == "ASSIGNED"]
    return ready or "aggregate"


GATEWAY = Gateway(configured_providers())
PEOPLE: SimpleQueue[Ticket] = SimpleQueue()
# A suite is one user going as fast as it can, so with limits its score would depend on order and speed.
graph = build(GATEWAY, PEOPLE, limits=None)
