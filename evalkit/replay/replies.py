"""Reads what a model said, and what that cost, out of its response.

Three dialects, each whole or streamed: chat completions, the Responses API and Anthropic's messages.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from evalkit.replay.exchange import Response, data_of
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
    other_calls: tuple[ToolCall, ...] = ()  # to tools that are not function tools, such as the provider's own


def read_reply(response: Response) -> Reply:
    """Whatever the response lacks, or holds in another shape, is left empty."""
    if "events" not in response.payload:
        return _whole(response.body)
    events = [data for data in map(data_of, response.payload["events"]) if isinstance(data, dict)]
    if last := _last(events, dict, "response"):
        return _from_responses(last)
    return _streamed_message(events) if _last(events, dict, "message") else _streamed_chat(events)


def _whole(body: Any) -> Reply:
    if not isinstance(body, dict):
        return Reply()
    if isinstance(body.get("output"), list):
        return _from_responses(body)
    if isinstance(body.get("content"), list):
        return _from_message(body)
    choice = _at(body, dict, "choices", 0) or {}
    message = _at(choice, dict, "message") or {}
    calls, older = message.get("tool_calls"), message.get("function_call")
    return Reply(
        text=_text(message.get("content")) or _text(choice.get("text")) or "",
        tool_calls=tuple(map(_function_call, calls)) if isinstance(calls, list) else (),
        other_calls=(_tool_call(older, "arguments", None),) if older else (),
        finish_reason=_text(choice.get("finish_reason")),
        refusal=_text(message.get("refusal")),
        model=_text(body.get("model")),
        input_tokens=_count(body, "prompt_tokens"),
        output_tokens=_count(body, "completion_tokens"),
    )


def _streamed_chat(events: list[Any]) -> Reply:
    choices = [
        each for event in events for each in _at(event, list, "choices") or () if not _at(each, int, "index")
    ]
    pieces = [piece for choice in choices for piece in _at(choice, list, "delta", "tool_calls") or ()]
    older = [
        {"function": part} for choice in choices if (part := _at(choice, dict, "delta", "function_call"))
    ]
    return replace(
        _whole({"model": _last(events, str, "model"), "usage": _last(events, dict, "usage")}),
        text=_joined(choices, "delta", "content") or _joined(choices, "text"),
        tool_calls=_streamed_calls(pieces),
        other_calls=_streamed_calls(older),
        finish_reason=_last(choices, str, "finish_reason"),
        refusal=_joined(choices, "delta", "refusal") or None,
    )


def _streamed_calls(pieces: list[Any]) -> tuple[ToolCall, ...]:
    calls: list[list[Any]] = []
    latest: dict[int | None, list[Any]] = {}
    for piece in pieces:
        index = _at(piece, int, "index")
        if index not in latest or _begins_another(piece, latest[index][0]):
            calls.append([])
            latest[index] = calls[-1]
        latest[index].append(piece)
    return tuple(
        ToolCall(
            _last(own, str, "function", "name") or "",
            _parsed(_joined(own, "function", "arguments")),
            id=_last(own, str, "id"),
        )
        for own in calls
    )


def _begins_another(piece: Any, first: Any) -> bool:
    """Some services give parallel calls one index, or none."""
    name, call_id = _at(piece, str, "function", "name"), _at(piece, str, "id")
    is_renamed = _at(first, str, "function", "name") not in (None, "", name)
    return bool(name and (is_renamed or (call_id and call_id != _at(first, str, "id"))))


def _from_responses(body: Any) -> Reply:
    items = _at(body, list, "output") or []
    parts = [part for item in _of_type(items, "message") for part in _at(item, list, "content") or ()]
    calls = tuple(
        _tool_call(item, "arguments", _at(item, str, "call_id")) for item in _of_type(items, "function_call")
    )
    cut_short = _at(body, str, "incomplete_details", "reason")
    return Reply(
        text=_joined(parts, "text"),
        tool_calls=calls,
        other_calls=tuple(_other_calls(items, "_call")),
        finish_reason=_FINISH.get(cut_short, cut_short) or ("tool_calls" if calls else "stop"),
        refusal=_joined(parts, "refusal") or None,
        model=_at(body, str, "model"),
        input_tokens=_count(body, "input_tokens"),
        output_tokens=_count(body, "output_tokens"),
    )


def _from_message(body: Any) -> Reply:
    blocks, reason = body["content"], _at(body, str, "stop_reason")
    uncached = _count(body, "input_tokens")  # unlike OpenAI's figure, it leaves out the prompt cache
    cached = sum(_count(body, f"cache_{use}_input_tokens") or 0 for use in ("read", "creation"))
    return Reply(
        text=_joined(blocks, "text"),
        tool_calls=tuple(
            _tool_call(each, "input", _at(each, str, "id")) for each in _of_type(blocks, "tool_use")
        ),
        other_calls=tuple(_other_calls(blocks, "_tool_use")),
        finish_reason=_FINISH.get(reason, reason),
        model=_at(body, str, "model"),
        input_tokens=None if uncached is None else uncached + cached,
        output_tokens=_count(body, "output_tokens"),
    )


def _streamed_message(events: list[Any]) -> Reply:
    events_of_block = defaultdict(list)
    for event in events:
        events_of_block[_at(event, int, "index")].append(event)
    blocks = [
        {**block, "text": _joined(own, "delta", "text"), "input": _joined(own, "delta", "partial_json")}
        for own in events_of_block.values()
        if (block := _last(own, dict, "content_block"))
    ]
    message = _last(events, dict, "message")
    final = {name: count for name, count in (_last(events, dict, "usage") or {}).items() if count is not None}
    usage = {**(_at(message, dict, "usage") or {}), **final}
    reason = _last(events, str, "delta", "stop_reason")
    return _from_message({**message, "content": blocks, "usage": usage, "stop_reason": reason})


_FINISH = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "max_output_tokens": "length",
}


def _other_calls(items: list[Any], ending: str) -> Iterator[ToolCall]:
    """A tool without a name of its own, such as that of a "web_search_call", is named by its type."""
    for item in items:
        kind = _at(item, str, "type") or ""
        if kind.endswith(ending) and kind != "function_call":
            arguments = item.get("arguments") or item.get("input") or item.get("action")
            name = _at(item, str, "name") or kind.removesuffix(ending)
            yield ToolCall(
                name, _parsed(arguments), id=_at(item, str, "id"), hosted=kind != "custom_tool_call"
            )


def _function_call(call: Any) -> ToolCall:
    if custom := _at(call, dict, "custom"):
        return _tool_call(custom, "input", _at(call, str, "id"))
    return _tool_call(_at(call, dict, "function"), "arguments", _at(call, str, "id"))


def _tool_call(call: Any, arguments: str, call_id: str | None) -> ToolCall:
    return ToolCall(_at(call, str, "name") or "", _parsed(_at(call, object, arguments)), id=call_id)


def _parsed(arguments: Any) -> Any:
    """Arguments that are not JSON stay the text that the model wrote."""
    try:
        return json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return arguments


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _count(body: Any, name: str) -> int | None:
    count = _at(body, int, "usage", name)
    return count if type(count) is int and count >= 0 else None


def _of_type(items: Iterable[Any], name: str) -> list[Any]:
    return [item for item in items if _at(item, str, "type") == name]


def _joined(items: Iterable[Any], *path: str) -> str:
    return "".join(_at(item, str, *path) or "" for item in items)


def _last(items: list[Any], kind: type, *path: str) -> Any:
    return next(filter(None, (_at(item, kind, *path) for item in reversed(items))), None)


def _at(data: Any, kind: type, *path: str | int) -> Any:
    try:
        for part in path:
            data = data[part]
    except (LookupError, TypeError):
        return None
    return data if isinstance(data, kind) else None
