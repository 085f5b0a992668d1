"""What the five subgraphs have in common: steps in a row, any of which may reply or fall back."""

import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from evalkit.graph import END, START, CompiledGraph, StateGraph
from graphs.support.tools import MissingArgument, ToolFailed

_REPLIES = tomllib.loads(Path(__file__).with_name("replies.toml").read_text(encoding="utf-8"))
_WITHDRAWS = re.compile(
    r"\b(never ?mind|forget (it|that)|cancel (that|(the|my|this) (refund|request)))\b"
    r"|\b(don['’]?t|do not|no longer) (want|need)\b.{0,20}\brefund\b"
    r"|^\W*(no|stop|cancel|no,? thanks)\W*$|算了|不用了|不退了|取消(退款|申请)",
    re.ASCII | re.IGNORECASE,
)

Update = dict[str, Any]
Step = Callable[[Any], Update]


class Visible(TypedDict, total=False):
    """All that a subgraph hands back, unless it collects facts."""

    answer: str
    status: str
    awaiting: str


class DeskState(Visible, total=False):
    input: str
    language: str
    say: dict[str, Any]  # the reply's name and values, once a step has settled on one
    failed: bool


class Branch(NamedTuple):
    """Steps that are taken in place of the usual ones, if `applies` to the state."""

    applies: Callable[[Any], bool]
    steps: Mapping[str, Step]


def say(name: str, status: str, **values: Any) -> Update:
    return {"say": {"name": name, "status": status, "awaiting": "", "values": values}}


def ask(fact: str, name: str = "", **values: Any) -> Update:
    return {"say": {"name": name or fact, "status": "waiting", "awaiting": fact, "values": values}}


def withdraws(state: DeskState) -> bool:
    """Whether the user gives up on the question that is open."""
    return bool(state.get("awaiting") and _WITHDRAWS.search(state["input"]))


def build_desk(
    state_type: type, visible: type, steps: Mapping[str, Step], branch: Branch | None = None
) -> CompiledGraph:
    builder = StateGraph(state_type, output_schema=visible)
    first = _add_row(builder, steps)
    if branch is None:
        builder.add_edge(START, first)
    else:
        builder.add_conditional_edges(
            START, branch.applies, {True: _add_row(builder, branch.steps), False: first}
        )
    for name, node in (("reply", _reply), ("fallback", _fallback)):
        builder.add_node(name, node)
        builder.add_edge(name, END)
    return builder.compile()


def _add_row(builder: StateGraph, steps: Mapping[str, Step]) -> str:
    names = list(steps)
    for name, following in zip(names, [*names[1:], "reply"], strict=True):
        builder.add_node(name, _guarded(steps[name]))
        builder.add_conditional_edges(name, _way_on, {"on": following, "say": "reply", "failed": "fallback"})
    return names[0]


def _guarded(step: Step) -> Step:
    def guarded(state: Mapping[str, Any]) -> Update:
        try:
            return step(state)
        except MissingArgument as missing:
            return ask(missing.name, **state.get("facts", {}))
        except ToolFailed:
            return {"failed": True}

    return guarded


def _way_on(state: DeskState) -> str:
    return "failed" if state.get("failed") else "say" if "say" in state else "on"


def _reply(state: DeskState) -> Visible:
    reply = state["say"]
    answer = _REPLIES[state["language"]][reply["name"]].format_map(reply["values"])
    return {"answer": answer, "status": reply["status"], "awaiting": reply["awaiting"]}


def _fallback(state: DeskState) -> Visible:
    return {"answer": _REPLIES[state["language"]]["fallback"], "status": "failed", "awaiting": ""}
