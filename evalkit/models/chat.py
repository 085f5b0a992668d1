"""The one interface that graphs ask a model through."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from evalkit.errors import ModelError
from evalkit.plain import plain
from evalkit.replay.exchange import Request, Response
from evalkit.replay.live import retry_after
from evalkit.replay.replies import Reply, read_reply
from evalkit.trace import Call, current_step

__all__ = ["ChatModel", "Reply"]

Messages = str | Sequence[Mapping[str, Any]]


class ChatModel(ABC):
    name: str

    def complete(
        self,
        messages: Messages,
        *,
        tools: Sequence[Mapping[str, Any]] = (),
        schema: Mapping[str, Any] | type | None = None,
        extra_headers: Mapping[str, str] | None = None,
        **sampling: Any,
    ) -> Reply:
        """Ask the model, or raise ModelError.

        `messages` and `tools` are in the OpenAI API's form, and text stands for one user message.
        `schema` is a JSON Schema or a pydantic class. `sampling`, such as temperature, is sent as it is.
        """
        body = {"model": self.name, "messages": _listed(messages), **sampling}
        if tools:
            body["tools"] = [
                tool if "type" in tool else {"type": "function", "function": tool} for tool in tools
            ]
        if schema is not None:
            body["response_format"] = _response_format(schema)
        request = Request("POST", "/chat/completions", {"body": plain(body)})
        return self._answer(request, extra_headers)

    async def acomplete(self, messages: Messages, **options: Any) -> Reply:
        """`complete` for async code."""
        import asyncio

        return await asyncio.to_thread(self.complete, messages, **options)

    @abstractmethod
    def _answer(self, request: Request, headers: Mapping[str, str] | None) -> Reply: ...


def _listed(messages: Messages) -> Sequence[Mapping[str, Any]]:
    return [{"role": "user", "content": messages}] if isinstance(messages, str) else messages


def _response_format(schema: Any) -> dict[str, Any]:
    schema = schema if isinstance(schema, Mapping) else schema.model_json_schema()
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


def checked(response: Response, model: str) -> Response:
    if response.status >= 300:
        raise ModelError(
            f"{model}: {response.summary()}", status=response.status, retry_after=retry_after(response)
        )
    return response


def reply_from(response: Response, model: str) -> Reply:
    body = checked(response, model).body
    if not isinstance(body, dict) or not body.get("choices"):
        raise ModelError(
            f"{model}: the response holds no reply ({response.summary()})", status=response.status
        )
    return read_reply(response)


def trace_unplayed(request: Request, reply: Reply, latency: float | None = None) -> None:
    """Enter a call that went through no cassette player. Only a live one has a latency."""
    step = current_step.get()
    if step is None:
        return
    call = Call(request.kind, "replayed" if latency is None else "live", step.node or None, latency=latency)
    call.model, call.request, call.reply = reply.model or request.model, request.body, reply.text
    call.input_tokens, call.output_tokens, call.tool_calls = (
        reply.input_tokens,
        reply.output_tokens,
        reply.tool_calls,
    )
    step.add_call(call)
