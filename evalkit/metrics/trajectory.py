"""The labels `path`, `tools` and `forbidden`: which nodes and tools ran."""

from collections.abc import Iterable
from itertools import combinations
from typing import Any

from evalkit.core.case import Case
from evalkit.core.errors import suggest
from evalkit.core.outcome import MAYBE_RAN, Outcome
from evalkit.core.problems import flaw, quoted
from evalkit.core.run import Score
from evalkit.core.topology import Topology
from evalkit.metrics import paths, tools
from evalkit.metrics.metric import Label, Metric, comparing
from evalkit.metrics.outputs import as_labels, as_steps, as_tool_rounds, as_tools
from evalkit.metrics.values import TEXT, an_object, list_cell, one_or_list, only, some_texts, text

TOOL_KEYS = ("name", "arguments", "args")


def _following(name: str, mode: paths.Mode) -> Metric:
    def score(case: Case, outcome: Outcome) -> Score:
        steps = as_steps(as_labels(outcome.output.get("path")), outcome.trace.root)
        return Score(getattr(paths, mode)(steps, case.expected["path"]))

    def left_path(case: Case, outcome: Outcome, topology: Topology | None) -> bool:
        is_traced = topology is not None and outcome.output.get("path") == outcome.trace.path
        return is_traced and paths.has_left(outcome.trace.root, case.expected["path"], topology, mode)

    return Metric(name, score, "path", ("path",), already_wrong=left_path)


def names_of(node: str) -> set[str]:
    """A node and the subgraphs that it is in, each named with or without those around it."""
    parts = node.split("/")
    return {"/".join(parts[start:end]) for start, end in combinations(range(len(parts) + 1), 2)}


def forbidden_ran(case: Case, outcome: Outcome) -> set[str]:
    """The names that the case forbids, and that ran. After a crash the trace alone shows them."""
    path = [*as_labels(outcome.output.get("path")), *outcome.trace.path]
    path += outcome.trace.inside_recorded_tools
    nodes = {name for node in path for name in names_of(node)}
    called = {call.name for call in (*as_tools(outcome.output.get("tools")), *outcome.trace.tools)}
    return nodes.union(called, outcome.output.get(MAYBE_RAN, ())).intersection(case.expected["forbidden"])


def only_asked(names: Iterable[str], turns: Iterable[tuple[Case, Outcome]]) -> tuple[str, ...]:
    """Those of the names that a model asked for as tools, and that no turn which forbids them ran."""
    asked, ran = set[str](), set[str]()
    for turn, outcome in turns:
        asked.update(tool.name for call in outcome.trace.calls for tool in call.tool_calls)
        ran |= {tool.name for tool in outcome.trace.tools}.intersection(turn.expected.get("forbidden", ()))
    return tuple(name for name in names if name in asked and name not in ran)


def _avoided(case: Case, outcome: Outcome) -> Score:
    if forbidden_ran(case, outcome):
        return Score(0.0)
    if not all(call.name for call in as_tools(outcome.output.get("tools"))):
        return Score(None, 'a call in the target\'s "tools" has no "name"')
    return Score(1.0)


def _tool(value: Any, key: str) -> dict[str, Any]:
    if type(value) is not dict:
        return {"name": text(value, key)}
    for name in value:
        if name not in TOOL_KEYS:
            raise flaw(f"unknown key {quoted(name)} in a tool call", suggest(name[:100], TOOL_KEYS))
    if "name" not in value:
        raise flaw('a tool call has no "name"', 'Write it like {"name": "search", "arguments": {"q": "x"}}.')
    if len(value) == len(TOOL_KEYS):
        raise flaw('a tool call has both "arguments" and "args"', "Keep one of them.")
    call: dict[str, Any] = {"name": text(value["name"], key)}
    if len(value) > 1:
        call["arguments"] = an_object(value.get("arguments", value.get("args")), "arguments", '{"q": "x"}')
    return call


_CALL = only(
    {"name": TEXT, "arguments": {"type": "object"}, "args": {"type": "object"}},
    required=["name"],
    maxProperties=2,
)
PATH = Label(
    "path",
    some_texts,
    one_or_list(TEXT, 1),
    [
        _following("path_match", "in_order"),
        _following("path_match:exact", "exact"),
        _following("path_match:any_order", "any_order"),
    ],
    defaults=["path_match"],
    cell=list_cell,
    names=list,
)
TOOLS = Label(
    "tools",
    lambda value, key: [_tool(call, key) for call in (value if type(value) is list else [value])],
    one_or_list({"anyOf": [TEXT, _CALL]}),
    [
        comparing("tool_match", "tools", as_tools, tools.tool_match),
        comparing("tool_match:ordered", "tools", as_tool_rounds, tools.tool_match_ordered),
        comparing("tool_f1", "tools", as_tools, tools.tool_f1),
    ],
    defaults=["tool_match"],
    cell=list_cell,
    names=lambda calls: [call["name"] for call in calls],
)
FORBIDDEN = Label(
    "forbidden",
    lambda value, key: sorted(set(some_texts(value, key))),
    one_or_list(TEXT, 1),
    [
        Metric(
            "forbidden_avoided",
            _avoided,
            "forbidden",
            ("path", "tools"),
            already_wrong=lambda case, outcome, topology: bool(forbidden_ran(case, outcome)),
        )
    ],
    defaults=["forbidden_avoided"],
    cell=list_cell,
    names=list,
)
