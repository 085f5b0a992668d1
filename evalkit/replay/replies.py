"""Reads what a model said, and what that cost, out of its response."""

import json
from dataclasses import dataclass
from typing import Any

from evalkit.replay.exchange import Response
from evalkit.trace import ToolCall


@dataclass(frozen=True, slots=True)
class Reply:
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: str | None = None  # "length" means that the text was cut short
    refusal: str | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


def read_reply(response: Response) -> Reply:
    """Whatever the response lacks, or holds in another shape, is left empty."""
    body = response.body
    choice = _at(body, dict, "choices", 0)
    return Reply(
        text=_at(choice, str, "message", "content") or "",
        tool_calls=tuple(_tool_call(call) for call in _at(choice, list, "message", "tool_calls") or ()),
        finish_reason=_at(choice, str, "finish_reason"),
        refusal=_at(choice, str, "message", "refusal"),
        model=_at(body, str, "model"),
        input_tokens=_at(body, int, "usage", "prompt_tokens"),
        output_tokens=_at(body, int, "usage", "completion_tokens"),
    )


def _tool_call(call: Any) -> ToolCall:
    arguments = _at(call, object, "function", "arguments")
    return ToolCall(_at(call, str, "function", "name") or "", _parsed(arguments), id=_at(call, str, "id"))


def _parsed(arguments: Any) -> Any:
    """Arguments that are not JSON stay the text that the model wrote."""
    try:
        return json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return arguments


def _at(data: Any, kind: type, *path: str | int) -> Any:
    try:
        for part in path:
            data = data[part]
    except (LookupError, TypeError):
        return None
    return data if isinstance(data, kind) else None
