"""An HTTP response, and the payloads in which cassettes store bodies.

A payload has at most one key: "body" for JSON, "events" for a stream, "text", or "base64".
A stream's events are server-sent ones, lines of JSON, or AWS's frames spelled as text.
"""

import base64
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from http import HTTPStatus
from textwrap import shorten
from typing import Any, Self, TypeVar

import msgspec

from evalkit.core.files import is_nested_too_deeply
from evalkit.core.plain import to_json
from evalkit.core.quick_json import encoded, is_as_json_writes
from evalkit.providers import aws_events

Payload = Mapping[str, Any]
_Result = TypeVar("_Result")

MAX_BODY_BYTES = 64_000_000

_EVENT_END = re.compile(r"(?<=\n\n)|(?<=\r\n\r\n)")
# Only headers that change how a reply is read are kept, so cookies and account ids never are.
_KEPT_HEADERS = re.compile(
    r"content-(?:type|range|disposition)|link|location|retry-after(?:-ms)?|etag|last-modified|x-total-count"
    r"|x-should-retry|x-amzn-errortype|x-amzn-bedrock-(?:content-type|[\w-]+-token-count)"
)
_BOUNDARY = re.compile(r'multipart/.*boundary="?([^";\s]+)', re.IGNORECASE)
_EVENT_DATA = re.compile(r"(?:^data: ?|\A(?=\{))(.*?)\r?$", re.MULTILINE)
_JSON_ATOM = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^\s"{}\[\],:]++')
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_REASONS = {each.value: each.phrase for each in HTTPStatus}
_LONGEST_REMEMBERED = 200_000


class Schemas(list[Any]):
    """A request's tools as they were parsed. Calls share them, and so what is worked out from them."""

    def __init__(self, tools: Iterable[Any]) -> None:
        super().__init__(tools)
        self._known: dict[Callable[..., Any], Any] = {}

    def once(self, function: Callable[[list[Any]], _Result]) -> _Result:
        if function not in self._known:
            self._known[function] = function(self)
        result: _Result = self._known[function]
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy may be changed, so it is a plain list."""
        return list, ([*self],)


def payload_of(content: bytes, content_type: str = "", *, is_request: bool = False) -> Payload:
    if not content:
        return {}
    if boundary := _BOUNDARY.match(content_type) if is_request else None:
        content = content.replace(b"--" + boundary[1].encode(), b"--boundary")  # it is random
    try:
        text = content.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(content).decode()}
    if "ndjson" in content_type and not is_request:
        return {"events": _LINE.findall(text)}
    if "event-stream" in content_type:
        return {"events": [event for event in _EVENT_END.split(text) if event]}
    body = (is_request and '"tools"' in text and _parsed_with_tools(content)) or parsed(text)
    return {"text": text} if body is None else {"body": body}


def _parsed_with_tools(content: bytes) -> dict[str, Any] | None:
    """What `parsed` gives for a request that offers tools, and otherwise None.

    Their schemas are most of each request and the same in all, so they are parsed once, and shared.
    """
    try:
        fields = _decode_fields(content)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    if not 0 < len(tools := fields.get("tools", b"")) <= _LONGEST_REMEMBERED:
        return None
    held, rest = _parsed_once(bytes(tools)), parsed(msgspec.json.encode(fields | {"tools": None}).decode())
    return None if held is None or rest is None else rest | {"tools": held}


@lru_cache(maxsize=32)
def _parsed_once(content: bytes) -> "Schemas | None":
    held = parsed(f"[{content.decode()}]")  # as deep as they are in the request
    return Schemas(held[0]) if held and isinstance(held[0], list) else None


def parsed(text: str) -> Any:
    """An object or array that a cassette can hold as JSON, or else None."""
    if not text.lstrip().startswith(("{", "[")) or is_nested_too_deeply(f"[[[[{text}"):
        return None
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, ValueError):
        pass  # it is twice as quick as `json`, but refuses a lone surrogate
    try:
        return _decode(text)
    except ValueError:
        return None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


_decode = json.JSONDecoder(parse_constant=_finite, parse_float=_finite).decode
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def data_of(event: str) -> Any:
    """The JSON that one event of a stream carries, or None."""
    return parsed("\n".join(_EVENT_DATA.findall(event)))


def with_data(event: str, data: Any) -> str:
    first, *rest = _EVENT_DATA.finditer(event)
    return event[: first.start(1)] + _compact(data).decode() + event[[first, *rest][-1].end(1) :]


def respelled(text: str, data: Any, changed: Any) -> str:
    """The JSON `text`, which holds `data`, with the values of `changed`. The rest keeps its spelling."""
    old, new = (_JSON_ATOM.findall(_compact(each).decode()) for each in (data, changed))
    if not len(old) == len(new) == len(_JSON_ATOM.findall(text)):  # an object has a key twice
        return _compact(changed).decode()
    atoms = (None if before == after else after for before, after in zip(old, new, strict=True))
    return _JSON_ATOM.sub(lambda found: next(atoms) or found[0], text)


def typed_events(events: Iterable[dict[str, Any]]) -> Payload:
    """An event stream in which each event is named by its `type`."""
    return {"events": [f"event: {each['type']}\ndata: {to_json(each)}\n\n" for each in events]}


def _compact(data: Any) -> bytes:
    if is_as_json_writes(text := encoded(data)):
        return text
    # A lone surrogate becomes the escape that JSON reads back as the same character.
    return _encode(data).encode(errors="backslashreplace")


def content_of(payload: Payload) -> bytes:
    if "base64" in payload:
        return base64.b64decode(payload["base64"])
    if "body" in payload:
        return _compact(payload["body"])
    text: str = payload.get("text") or "".join(payload.get("events", ()))
    return text.encode()


def reason_of(status: int) -> str:
    return _REASONS.get(status, "")


@dataclass(slots=True)
class Response:
    status: int
    payload: Payload = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=lambda: {"content-type": "application/json"})
    cut_off: bool = False  # the connection breaks after the payload; never stored
    _sent: bytes = field(default=b"", init=False, compare=False, repr=False)  # JSON or AWS's frames, as sent

    def __post_init__(self) -> None:
        is_binary = "events" not in self.payload and self._has_aws_frames
        if is_binary and (events := aws_events.decode(frames := content_of(self.payload))):
            self.payload, self._sent = {"events": events}, frames

    @classmethod
    def from_http(cls, status: int, headers: Mapping[str, str], content: bytes) -> Self:
        """`content` is already decompressed."""
        kept = {
            name.lower(): value for name, value in headers.items() if _KEPT_HEADERS.fullmatch(name.lower())
        }
        response = cls(status, payload_of(content, kept.get("content-type", "")), kept)
        if "body" in response.payload:
            response._sent = content
        return response

    def verbatim(self) -> "Response":
        """With its JSON as text if it would not be written back byte for byte."""
        if "body" in self.payload and self._sent not in (b"", content_of(self.payload)):
            return replace(self, payload={"text": self._sent.decode()})
        return self

    @property
    def body(self) -> Any:
        return parsed(self.payload["text"]) if "text" in self.payload else self.payload.get("body")

    @property
    def reason(self) -> str:
        return reason_of(self.status)

    @property
    def _has_aws_frames(self) -> bool:
        return self.headers.get("content-type", "").startswith(aws_events.CONTENT_TYPE)

    def chunks(self) -> list[bytes]:
        """The body as it goes on the wire: an event at a time, or whole."""
        events = self.payload.get("events")
        if self._sent or not events:
            return [self._sent or content_of(self.payload)]
        return list(map(aws_events.encode if self._has_aws_frames else str.encode, events))

    def undecoded(self) -> "Response":
        """With AWS's frames as bytes."""
        return Response(self.status, payload_of(b"".join(self.chunks()))) if self._has_aws_frames else self

    def events(self) -> list[dict[str, Any]]:
        """The JSON objects that an event stream carries."""
        return [data for data in map(data_of, self.payload.get("events", ())) if isinstance(data, dict)]

    def error(self, *types: str) -> Any:
        """The error that the body reports, or a stream at its end. An event of one of `types` is one too."""
        last = [data_of(event) for event in self.payload.get("events", ())[-2:]]
        last += self.body[-1:] if isinstance(self.body, list) else [self.body]
        for data in (each for each in last if isinstance(each, dict)):
            if data.get("error") or data.get("type") in ("error", *types):
                return data.get("error") or data
        return None

    def summary(self) -> str:
        """The status, and the start of what the service said."""
        error = self.error() or [self.body, *self.events()[-1:]][-1]
        message = error.get("message") if isinstance(error, dict) else None
        said = str(message or content_of(self.payload).decode(errors="replace"))
        # By whole words, since half a credential could not be recognised and hidden.
        return shorten(
            f"HTTP {self.status} {said[:5000]}",
            320,
            placeholder=" ...",
            break_on_hyphens=False,
            break_long_words=False,
        )
