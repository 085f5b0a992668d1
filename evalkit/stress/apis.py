"""Puts a reply into the form of the API that was called, streamed if the recorded one was."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from evalkit.plain import to_json
from evalkit.replay.exchange import Request, Response
from evalkit.stress.damage import Said, written_arguments

_Json = dict[str, Any]


class Api(NamedTuple):
    body: Callable[[Said], _Json]
    events: Callable[[_Json], Iterator[_Json]]  # that body as a stream


def api_of(request: Request) -> Api | None:
    return _APIS.get(request.path.partition("?")[0]) if request.kind == "chat" else None


def respond(api: Api, said: Said, request: Request, recorded: Response, serial: int) -> Response | None:
    """None where the API cannot say such a thing. `serial` keeps the ids of one run apart."""
    streamed = "events" in recorded.payload
    if api.body is _message and not _fits_message(said):
        return None
    calls = [replace(call, id=call.id or f"call_{serial}_{at}") for at, call in enumerate(said.tool_calls)]
    said = replace(said, tool_calls=calls)
    body = {"id": f"stress_{serial}", "model": request.model, **api.body(said)}
    if not streamed:
        return Response(
            200, {"body": _whole_inputs(body) if api.body is _message else body}, recorded.headers
        )
    if api.body is _completion:
        events = [*(f"data: {to_json(each)}\n\n" for each in api.events(body)), "data: [DONE]\n\n"]
    else:
        events = [f"event: {each['type']}\ndata: {to_json(each)}\n\n" for each in api.events(body)]
    return Response(200, {"events": events}, recorded.headers)


def refused(request: Request, status: int, message: str) -> Response:
    """An error of the service, in the form that the service gives it."""
    headers = {"content-type": "application/json", **({"retry-after": "1"} if status == 429 else {})}
    error: _Json = {"type": "rate_limit_error" if status == 429 else "api_error", "message": message}
    if status == 502:
        return Response(502, {"text": "<html><h1>502 Bad Gateway</h1></html>"}, {"content-type": "text/html"})
    if api_of(request) is _APIS["/messages"]:
        return Response(status, {"body": {"type": "error", "error": error}}, headers)
    return Response(status, {"body": {"error": {**error, "param": None, "code": None}}}, headers)


def _completion(said: Said) -> _Json:
    message: _Json = {"role": "assistant", "content": said.text}
    if said.refused:
        message |= {"content": None, "refusal": said.text}
    if said.tool_calls:
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": written_arguments(call)},
            }
            for call in said.tool_calls
        ]
    finish = "length" if said.cut else "tool_calls" if said.tool_calls else "stop"
    return {
        "object": "chat.completion",
        "created": 1,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }


def _completion_events(body: _Json) -> Iterator[_Json]:
    [choice] = body["choices"]
    delta = dict(choice["message"])
    if "tool_calls" in delta:
        delta["tool_calls"] = [{"index": at, **call} for at, call in enumerate(delta["tool_calls"])]
    chunk = {**body, "object": "chat.completion.chunk"}
    yield {**chunk, "usage": None, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}


def _response(said: Said) -> _Json:
    status = "incomplete" if said.cut else "completed"
    part: _Json = {"type": "output_text", "text": said.text, "annotations": []}
    if said.refused:
        part = {"type": "refusal", "refusal": said.text}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": status, "content": [part]}
    calls = [
        {
            "type": "function_call",
            "id": f"fc_{call.id}",
            "call_id": call.id,
            "name": call.name,
            "arguments": written_arguments(call),
            "status": status,
        }
        for call in said.tool_calls
    ]
    return {
        "object": "response",
        "created_at": 1,
        "status": status,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if said.cut else None,
        "output": calls if said.text is None else [message, *calls],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": 1,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": 1,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": 2,
        },
    }


def _response_events(body: _Json) -> Iterator[_Json]:
    events: list[tuple[str, _Json]] = [
        ("created", {"response": {**body, "status": "in_progress", "output": []}})
    ]
    for at, item in enumerate(body["output"]):
        events += [(name, {"output_index": at, **fields}) for name, fields in _item_events(item)]
    events.append((body["status"], {"response": body}))
    for number, (name, fields) in enumerate(events):
        yield {"type": f"response.{name}", "sequence_number": number, **fields}


def _item_events(item: _Json) -> Iterator[tuple[str, _Json]]:
    where = {"item_id": item["id"]}
    if item["type"] == "function_call":
        yield "output_item.added", {"item": {**item, "arguments": ""}}
        yield "function_call_arguments.delta", {**where, "delta": item["arguments"]}
        yield "function_call_arguments.done", {**where, "name": item["name"], "arguments": item["arguments"]}
    else:
        [part], where = item["content"], {**where, "content_index": 0}
        key, extra = ("refusal", {}) if "refusal" in part else ("text", dict[str, Any](logprobs=[]))
        yield "output_item.added", {"item": {**item, "content": []}}
        yield "content_part.added", {**where, "part": {**part, key: ""}}
        yield f"{part['type']}.delta", {**where, **extra, "delta": part[key]}
        yield f"{part['type']}.done", {**where, **extra, key: part[key]}
        yield "content_part.done", {**where, "part": part}
    yield "output_item.done", {"item": item}


def _fits_message(said: Said) -> bool:
    """Anthropic's tool inputs are objects, unless the limit on tokens cuts one."""
    return said.cut or all(isinstance(call.arguments, dict) for call in said.tool_calls)


def _message(said: Said) -> _Json:
    text = [] if said.text is None else [{"type": "text", "text": said.text}]
    uses = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call in said.tool_calls
    ]
    stop = "max_tokens" if said.cut else "refusal" if said.refused else "tool_use" if uses else "end_turn"
    return {
        "type": "message",
        "role": "assistant",
        "content": [*text, *uses],
        "stop_reason": stop,
        "stop_sequence": None,
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


def _whole_inputs(body: _Json) -> _Json:
    blocks = [
        {**each, "input": {}} if isinstance(each.get("input"), str) else each for each in body["content"]
    ]
    return {**body, "content": blocks}


def _message_events(body: _Json) -> Iterator[_Json]:
    yield {"type": "message_start", "message": {**body, "content": [], "stop_reason": None}}
    for at, block in enumerate(body["content"]):
        if block["type"] == "text":
            start, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            written = block["input"] if isinstance(block["input"], str) else to_json(block["input"])
            start, delta = {**block, "input": {}}, {"type": "input_json_delta", "partial_json": written}
        yield {"type": "content_block_start", "index": at, "content_block": start}
        yield {"type": "content_block_delta", "index": at, "delta": delta}
        yield {"type": "content_block_stop", "index": at}
    stop = {"stop_reason": body["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 1}}
    yield {"type": "message_stop"}


_APIS = {
    "/chat/completions": Api(_completion, _completion_events),
    "/responses": Api(_response, _response_events),
    "/messages": Api(_message, _message_events),
}
