"""A request and its response, in the form that cassettes store.

A payload has at most one key: "body" for JSON, "events" for an event stream, "text", or "base64".
"""

import base64
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from textwrap import shorten
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from evalkit.files import is_nested_too_deeply
from evalkit.plain import digest

Payload = Mapping[str, Any]

MAX_BODY_BYTES = 64_000_000

# What stands before one of these is the base URL, which is no part of a call's key.
_MODEL_ENDPOINT = re.compile(
    r"/(?:chat/completions|completions|embeddings|moderations|responses(?:/[\w/-]+)?|messages(?:/count_tokens)?)$"
)
_SERIAL_FIELDS = ("id", "created", "created_at", "system_fingerprint", "obfuscation")
_EVENT_END = re.compile(r"(?<=\n\n)|(?<=\r\n\r\n)")
# Only headers that change how a reply is read are kept, so cookies and account ids never are.
_KEPT_HEADERS = re.compile(
    r"content-(?:type|range|disposition)|link|location|retry-after(?:-ms)?|etag|last-modified|x-total-count"
)
_BOUNDARY = re.compile(r'multipart/.*boundary="?([^";\s]+)', re.IGNORECASE)
_EVENT_DATA = re.compile(r"^data: ?(.*?)\r?$", re.MULTILINE)


def payload_of(content: bytes, content_type: str = "", *, is_request: bool = False) -> Payload:
    if not content:
        return {}
    if boundary := _BOUNDARY.match(content_type) if is_request else None:
        content = content.replace(b"--" + boundary[1].encode(), b"--boundary")  # it is random
    try:
        text = content.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(content).decode()}
    if "event-stream" in content_type:
        return {"events": [event for event in _EVENT_END.split(text) if event]}
    body = _parsed(text)
    return {"text": text} if body is None else {"body": body}


def _parsed(text: str) -> Any:
    """An object or array that a cassette can hold as JSON, or else None."""
    if not text.lstrip().startswith(("{", "[")) or is_nested_too_deeply(f"[[[[{text}"):
        return None
    try:
        return json.loads(text, parse_constant=_finite, parse_float=_finite)
    except ValueError:
        return None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def data_of(event: str) -> Any:
    """The JSON that one event of a stream carries, or None."""
    return _parsed("\n".join(_EVENT_DATA.findall(event)))


def with_data(event: str, data: Any) -> str:
    first, *rest = _EVENT_DATA.finditer(event)
    return event[: first.start(1)] + _compact(data) + event[[first, *rest][-1].end(1) :]


def _compact(data: Any) -> str:
    # A lone surrogate becomes the escape that JSON reads back as the same character.
    return (
        json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace").decode()
    )


def content_of(payload: Payload) -> bytes:
    if "base64" in payload:
        return base64.b64decode(payload["base64"])
    if "body" in payload:
        return _compact(payload["body"]).encode()
    text: str = payload.get("text") or "".join(payload.get("events", ()))
    return text.encode()


def phrase(status: int) -> str:
    return next((each.phrase for each in HTTPStatus if each == status), "")


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str  # below the base URL, with its query
    payload: Payload = field(default_factory=dict)
    base_url: str = ""

    @classmethod
    def from_http(cls, method: str, url: str, content: bytes = b"", content_type: str = "") -> Self:
        parts = urlsplit(url)
        payload = payload_of(content, content_type, is_request=True)
        endpoint = _MODEL_ENDPOINT.search(parts.path) if _names_model(payload) else None
        start = endpoint.start() if endpoint else 0
        path = (parts.path[start:] or "/") + (f"?{parts.query}" if parts.query else "")
        host = parts.netloc.rpartition("@")[2]
        return cls(method.upper(), path, payload, f"{parts.scheme}://{host}{parts.path[:start]}")

    @property
    def body(self) -> Any:
        return self.payload.get("body")

    @property
    def model(self) -> str | None:
        return self.body["model"] if _names_model(self.payload) else None

    @property
    def kind(self) -> Literal["chat", "embedding", "http"]:
        endpoint = self.path.partition("?")[0]
        if self.model is None or not _MODEL_ENDPOINT.fullmatch(endpoint):
            return "http"
        return "embedding" if endpoint == "/embeddings" else "chat"


def _names_model(payload: Payload) -> bool:
    body = payload.get("body")
    return isinstance(body, dict) and isinstance(body.get("model"), str)


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    payload: Payload = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=lambda: {"content-type": "application/json"})
    cut_off: bool = False  # the connection breaks after the payload; never stored

    @classmethod
    def from_http(cls, status: int, headers: Mapping[str, str], content: bytes) -> Self:
        """`content` is already decompressed."""
        kept = {
            name.lower(): value for name, value in headers.items() if _KEPT_HEADERS.fullmatch(name.lower())
        }
        return cls(status, payload_of(content, kept.get("content-type", "")), kept)

    @property
    def body(self) -> Any:
        return self.payload.get("body")

    def digest(self) -> str:
        """Stands for what was said. A reply that is recorded again, word for word, keeps it."""
        if "events" in self.payload:
            return digest([_unserial(data_of(event)) or event for event in self.payload["events"]])
        return digest(_unserial(self.body) if isinstance(self.body, dict) else self.payload)

    def error(self) -> Any:
        """What the body reports as an error, or a stream at its end."""
        last = [data_of(event) for event in self.payload.get("events", ())[-2:]]
        for data in (each for each in [self.body, *last] if isinstance(each, dict)):
            if data.get("error") or data.get("type") in ("error", "response.failed"):
                return data.get("error") or data
        return None

    def summary(self) -> str:
        """The status, and the start of what the service said."""
        error = self.error()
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


def _unserial(data: Any) -> Any:
    return {key: data[key] for key in data if key not in _SERIAL_FIELDS} if isinstance(data, dict) else data
