"""The interface that each wire format implements, and what several formats have in common."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from evalkit.core.billing import Units
from evalkit.core.plain import digest
from evalkit.core.trace import Prompt, ToolCall
from evalkit.providers.fields import pick
from evalkit.providers.response import Payload, Response, Schemas, data_of

Json = dict[str, Any]
# "other" is a model that reranks, draws or speaks. A "utility" call is free: a moderation, a count, a poll.
Kind = Literal["chat", "embedding", "other", "utility", "http"]

PLACEHOLDER = "evalkit-replay-needs-no-key-0"

_CHOICES = {"none": "none", "required": "any", "any": "any", "function": "named", "tool": "named"}
# Services report these with a 400 as often as with a status of their own.
_NOT_THE_REQUESTS_FAULT = (
    r"(?i)\b(?:billing|insufficient[_ ](?:quota|funds|balance|credit)|credit balance|out of credits|quota\b"
    r"|balance is too low|payment|arrearage|(?:usage|spend(?:ing)?)[_ ]limit|budget[_ ](?:has been )?exceeded"
    r"|rate[_ ]limit|(?:invalid|incorrect|expired)[_ ]api[_ ]key|api[_ ]key[_ ](?:not|is|expired|invalid)"
    r"|(?:your|this) (?:account|organi[sz]ation|subscription)\b|(?:account|organization)_(?:deact|restr)"
    r"|failed_precondition|overloaded|server_error|temporarily unavailable)"
)
_ERROR_FIELDS = ("code", "type", "status", "message", "detail")


@dataclass(frozen=True, slots=True)
class Reply:
    """What a model said, and the tokens that it counted."""

    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: str | None = None  # "length" means that the text was cut short
    refusal: str | None = None
    model: str | None = None
    input_tokens: int | None = None  # with those read from the cache, or written to it
    output_tokens: int | None = None  # with those spent on reasoning
    other_calls: tuple[ToolCall, ...] = ()  # to tools that are not function tools, such as the provider's own
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    units: Units = ()  # whatever else is billed
    service_tier: str | None = None
    created: datetime | None = None
    job: str | None = None  # the id of a reply that is made in the background
    is_pending: bool = False  # a later poll for its `job` has the reply


@dataclass(frozen=True)
class FakeReply:
    """What `stress` has a model say in place of its recorded reply."""

    text: str | None = None
    tool_calls: Sequence[ToolCall] = ()  # arguments that are text stand for what the model wrote
    cut: bool = False  # by the limit on tokens
    refused: bool = False
    id: str = ""
    model: str | None = None


class Provider:
    """One wire format. A subclass sets `endpoint`, and overrides what differs from these defaults."""

    # A regular expression for the end of the URL's path. What precedes it is the base URL.
    endpoint: str
    request_fields: Sequence[
        str
    ] = ()  # where a tool might use the same path, the body must have one of these
    kind: Kind = "chat"
    vendor: str | None = None  # its id in genai-prices, for calls to an address that is not listed there
    key_variables: Sequence[str] = ()  # given a placeholder to replay a call to this endpoint
    service_keys: Sequence[tuple[str, str]] = ()  # likewise, each for URLs that hold its text
    environment: Sequence[str] = ()  # patterns of the variables that Ray's workers are given
    last_event: bytes | None = None  # a pattern that ends a stream, even if the server stays open
    # The fields that differ between two replies that say the same.
    serial_fields: Sequence[str] = ("id", "created", "created_at", "system_fingerprint", "obfuscation")
    # The fields that carry a stream's text in pieces, which are joined to be searched for credentials.
    stream_fields: Sequence[str] = (
        *("content", "delta", "text", "arguments", "partial_json"),
        *("thinking", "reasoning_content", "refusal"),
    )

    def model(self, path: str, body: Json) -> str | None:
        """The model that a request to `endpoint` asks for. None says that the request is not a model's."""
        return body["model"] if isinstance(body.get("model"), str) else None

    def with_model(self, base_url: str, path: str, body: Json, model: str) -> tuple[str, str, Json]:
        """The base URL, path and body of the same request to another model."""
        return base_url, path, {**body, "model": model}

    def claim(self, base_url: str, path: str, body: Any) -> tuple[bool, str | None]:
        """Whether a request to `endpoint` is in this format, and the model that it asks for."""
        if not isinstance(body, dict) or (
            self.request_fields and body.keys().isdisjoint(self.request_fields)
        ):
            return False, None
        model = self.model(path, body)
        return model is not None, model

    def placeholders(self, base_url: str, path: str) -> dict[str, str]:
        """The variables that an SDK needs set, to replay a call that was recorded at this address."""
        names = [name for name, text in self.service_keys if text in base_url + path]
        if self.key_variables and re.search(f"(?:{self.endpoint})$", path.partition("?")[0]):
            names += self.key_variables
        return dict.fromkeys(names, PLACEHOLDER)

    def key_fields(self, base_url: str, path: str) -> Json:
        """What tells two requests apart besides their method, path and body."""
        return {}

    def read_prompt(self, body: Json) -> Prompt:
        return Prompt(last_message=body)

    def read_reply(self, response: Response) -> Reply:
        """It must not raise. What the response lacks, or holds in another shape, is left empty."""
        return Reply()

    def digest(self, response: Response) -> str:
        """A digest of what was said, which stays the same when a reply is recorded again word for word."""

        def said(data: Any) -> Any:
            is_object = isinstance(data, dict)
            return {key: data[key] for key in data if key not in self.serial_fields} if is_object else data

        if "events" in response.payload:
            return digest([said(data_of(event)) or event for event in response.payload["events"]])
        return digest(said(response.body) if isinstance(response.body, dict) else response.payload)

    def error(self, response: Response) -> Any:
        """The error that the response's body reports, or None."""
        return response.error()

    def is_transient(self, response: Response) -> bool:
        """Whether sending the request again may help."""
        if response.status >= 400 and (told := response.headers.get("x-should-retry")) in ("true", "false"):
            return told == "true"
        if re.search("insufficient_quota|billing_(?:not_active|hard_limit)", self._error_text(response)):
            return False  # it comes as a 429, but waiting does not fill an account
        if _is_transient(response.status) or (response.status == 409 and self.kind != "http"):
            return True
        # A stream has sent its 200 by the time that the model is overloaded. So has many a gateway.
        if self.kind == "http" or (error := self.error(response)) is None:
            return False
        code = pick(error, int, "code") if response.status == 200 else None
        return "events" in response.payload or (code is not None and code < 600 and _is_failure(code))

    def is_failure(self, response: Response, model: str | None) -> bool:
        """Whether the response tells of the service or the account, not the request. It is never stored."""
        if _is_failure(response.status) or self.is_transient(response):
            return True
        if self.kind == "http":
            return False
        error, status = self.error(response), response.status
        if status < 400 and error is None:
            return False
        if status < 400:  # a gateway passes the model's own status on as the code
            status = pick(error, int, "code")
        # The base URL is no part of a key, so the 404 of a mistyped one would outlive its correction.
        is_answer = status in (400, 413, 422) or (status == 404 and str(model) in str(error))
        return not is_answer or re.search(_NOT_THE_REQUESTS_FAULT, self._error_text(response)) is not None

    def _error_text(self, response: Response) -> str:
        """The service's own words. An error's other fields may quote the request or the model."""
        if self.kind == "http":
            return ""
        error = self.error(response)
        if error is None and response.status >= 400:
            error = response.body or response.payload.get("text")
        said = [pick(error, str, name) for name in _ERROR_FIELDS] if isinstance(error, dict) else [error]
        return " ".join(each for each in said if isinstance(each, str))

    def write_reply(self, fake: FakeReply, recorded: Response) -> Payload | None:
        """`fake` in this format, streamed if `recorded` is. None if the format cannot say such a thing."""
        return None

    def write_error(self, status: int, message: str, code: str | None = None) -> Payload:
        kind = "rate_limit_error" if status == 429 else "api_error"
        return {"body": {"error": {"type": kind, "message": message, "param": None, "code": code}}}

    def damage(self, body: Json) -> Iterator[tuple[str, str, Json]]:
        """Damaged forms of a reply that only this format has, each after its fault's kind and detail."""
        return iter(())

    def texts(self, body: Json) -> list[Any]:
        """The texts of a batch that is recorded text by text. Such a provider has the next three too."""
        return []

    def with_texts(self, body: Json, texts: Any) -> Json:
        """The request's body for one text, or for a list of them."""
        raise NotImplementedError

    def split(self, response: Response, count: int) -> list[Response] | None:
        """A response for each text. None if it does not answer that many."""
        raise NotImplementedError

    def join(self, responses: Sequence[Response]) -> Response:
        raise NotImplementedError


def _is_transient(status: int) -> bool:
    return status in (408, 429) or status >= 500


def _is_failure(status: int) -> bool:
    return _is_transient(status) or status in (401, 402, 403, 407)


def tool_call(name: str | None, arguments: Any, id: str | None = None, *, hosted: bool = False) -> ToolCall:
    """Arguments that are text are parsed as JSON. If they are not JSON they stay as the model wrote them."""
    try:
        parsed = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        parsed = arguments
    return ToolCall(name or "", parsed, id=id, hosted=hosted)


def arguments_text(call: ToolCall) -> str:
    given = call.arguments
    return given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)


def chat_prompt(body: Json, messages_field: str, system_field: str = "system") -> Prompt:
    """Read a request that spells its messages, `tools` and `tool_choice` as OpenAI or Anthropic does."""
    given = body.get(messages_field, body)
    *earlier, last = given if isinstance(given, list) and given else [given]
    system = [body[system_field]] if body.get(system_field) else []
    system += [each for each in earlier if pick(each, str, "role") in ("system", "developer")]
    offered = pick(body, list, "tools") or []
    tools = [*offered.once(_tool_names)] if isinstance(offered, Schemas) else _tool_names(offered)
    choice = pick(body, str, "tool_choice") or pick(body, str, "tool_choice", "type")
    return Prompt(system, last, tools, _CHOICES.get(choice, "auto"))


def _tool_names(tools: list[Any]) -> list[str]:
    return list(map(_tool_name, tools))


def _tool_name(tool: Any) -> str:
    """A built-in tool has only a type. Chat completions keep a tool's name under its type."""
    if not isinstance(tool, dict):
        return "function"
    kind = given if isinstance(given := tool.get("type"), str) and given else "function"
    for holder in (tool, tool.get(kind)):
        if isinstance(holder, dict) and isinstance(name := holder.get("name"), str) and name:
            return name
    return kind
