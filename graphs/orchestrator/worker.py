"""An agent at work: the model turns its subtask into arguments, and its tool turns those into a result."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypedDict

from pydantic import TypeAdapter

from evalkit.graph import START, StateGraph
from graphs.json_replies import compact, objects_in
from graphs.orchestrator.accounting import Caller, log
from graphs.orchestrator.gateway import Gateway
from graphs.orchestrator.memory import Memory, remember, turns_for
from graphs.orchestrator.registry import Agent
from graphs.orchestrator.state import State, caller_of, memory_of
from graphs.orchestrator.tasks import moved
from graphs.orchestrator.tools import NeedsHelp


class Job(TypedDict, total=False):
    """All that an agent sees: neither the user's request nor another agent's memory."""

    caller: Caller
    brief: str  # the results that it needs, then its subtask
    memory: Memory
    result: str


def agent_node(agent: Agent, gateway: Gateway) -> Callable[[State], State]:
    def work(job: Job) -> Job:
        tool, turns = _validating(agent.tool), turns_for(job["memory"], job["brief"])
        reply = gateway.ask(job["caller"], agent.prompt, turns, tool.json_schema())
        if reply is None:
            if agent.template and (known := agent.template(job["brief"])):
                return {"result": known}
            raise NeedsHelp("no provider answered")
        arguments = next(objects_in(reply), {})
        result = tool.validate_python(arguments)
        if not result:
            raise ValueError("the tool returned nothing")
        return {"result": result, "memory": remember(job["memory"], job["brief"], compact(arguments))}

    # A timeout ends the graph that it occurs in, so the work has a graph of its own.
    builder = StateGraph(Job)
    builder.add_node("work", work, timeout=agent.timeout)
    builder.add_edge(START, "work")
    timed = builder.compile()

    def run_task(state: State) -> State:
        tasks, caller = state["tasks"], caller_of(state, agent.name)
        task = moved(tasks[agent.name], "RUNNING")
        brief = "\n".join(
            [*(tasks[name]["result"] for name in agent.needs if name in tasks), task["subtask"]]
        )
        try:
            job = timed.invoke({"caller": caller, "brief": brief, "memory": memory_of(state, agent.name)})
        except Exception as error:  # whatever went wrong, the other agents' results stand
            log(caller, f"gave up: {error!r}")
            return {
                "tasks": {agent.name: moved(task, "NEED_HELP" if isinstance(error, NeedsHelp) else "FAILED")}
            }
        return {
            "tasks": {agent.name: moved(task, "DONE", job["result"])},
            "memory": {agent.name: job["memory"]},
        }

    return run_task


@cache
def _validating(tool: Any) -> TypeAdapter[str]:
    """Given a function, pydantic checks the arguments against its signature and then calls it."""
    return TypeAdapter(tool)
