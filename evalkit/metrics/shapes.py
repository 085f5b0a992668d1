"""Reads a target's plain output in the forms that the metrics compare."""

import json
from contextlib import suppress
from typing import Any

from evalkit.plain import canonical
from evalkit.trace import Step, ToolCall


def as_label(value: Any) -> str:
    """7, 7.0 and "7" are one label."""
    if isinstance(value, str):
        return value
    return canonical(int(value) if isinstance(value, float) and value.is_integer() else value)


def as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | dict) else [value]


def as_labels(value: Any) -> list[str]:
    """Ids or names, given bare or as objects with an "id"."""
    return [as_label(item.get("id", item) if isinstance(item, dict) else item) for item in as_list(value)]


def as_text(value: Any) -> str:
    """Text, a message, or the blocks of a message's content."""
    if isinstance(value, list):
        return "\n".join(map(as_text, value))
    if isinstance(value, dict) and (key := next((key for key in ("content", "text") if key in value), None)):
        return as_text(value[key])
    return "" if value is None else as_label(value)


def as_subtasks(value: Any) -> dict[str, str]:
    return {agent: as_text(subtask) for agent, subtask in value.items()} if isinstance(value, dict) else {}


def as_tool_rounds(value: Any) -> list[list[ToolCall]]:
    """Calls in order. An inner list holds calls that were made side by side."""
    items = [value] if isinstance(value, dict) else as_list(value)
    return [[_tool_call(call) for call in (item if isinstance(item, list) else [item])] for item in items]


def as_tools(value: Any) -> list[ToolCall]:
    return [call for calls in as_tool_rounds(value) for call in calls]


def _tool_call(call: Any) -> ToolCall:
    if not isinstance(call, dict):
        return ToolCall(as_label(call), {})
    call = call["function"] if isinstance(call.get("function"), dict) else call
    arguments = call.get("arguments", call.get("args", call.get("input", {})))
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    return ToolCall(as_text(call.get("name")), arguments)


def as_steps(path: list[str], traced: Step) -> Step:
    """The trace's own steps when they are this path, since they know what ran in parallel."""
    if path == [step.node for step in traced.walk()][1:]:
        return traced
    return Step(rounds=[[Step(node, next=[])] for node in path])
