"""A request and its response, in the form that cassettes store.

A payload has at most one key: "body" for JSON, "events" for an event stream, "text", or "base64".
"""

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from evalkit.files import is_nested_too_deeply
from evalkit.plain import digest

Payload = Mapping[str, Any]

# What stands before one of these is the base URL, which is no part of a call's key.
_MODEL_ENDPOINT = re.compile(
    r"/(?:chat/completions|completions|embeddings|moderations|responses(?:/[\w/-]+)?|messages(?:/count_tokens)?)$"
)
_SERIAL_FIELDS = ("id", "created", "created_at", "system_fingerprint")
_EVENT_END = re.compile(r"(?<=\n\n)|(?<=\r\n\r\n)")
# Only headers that change how a reply is read are kept, so cookies and account ids never are.
_KEPT_HEADERS = ("content-type", "link", "location", "retry-after", "retry-after-ms")


def payload_of(content: bytes, content_type: str = "") -> Payload:
    if not content:
        return {}
    try:
        text = content.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(content).decode()}
    if "event-stream" in content_type:
        return {"events": [event for event in _EVENT_END.split(text) if event]}
    if text.lstrip().startswith(("{", "[")) and not is_nested_too_deeply(f"[[[[{text}"):
        try:
            # int() refuses NaN and Infinity, which a cassette could not hold as JSON.
            return {"body": json.loads(text, parse_constant=int)}
        except ValueError:
            pass
    return {"text": text}


def content_of(payload: Payload) -> bytes:
    if "base64" in payload:
        return base64.b64decode(payload["base64"])
    if "body" in payload:
        return json.dumps(payload["body"], separators=(",", ":")).encode()
    text: str = payload.get("text") or "".join(payload.get("events", ()))
    return text.encode()


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str  # below the base URL, with its query
    payload: Payload = field(default_factory=dict)
    base_url: str = ""

    @classmethod
    def from_http(cls, method: str, url: str, content: bytes = b"", content_type: str = "") -> Self:
        parts = urlsplit(url)
        payload = payload_of(content, content_type)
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

    @classmethod
    def from_http(cls, status: int, headers: Mapping[str, str], content: bytes) -> Self:
        """`content` is already decompressed."""
        kept = {name.lower(): value for name, value in headers.items() if name.lower() in _KEPT_HEADERS}
        return cls(status, payload_of(content, kept.get("content-type", "")), kept)

    @property
    def body(self) -> Any:
        return self.payload.get("body")

    def digest(self) -> str:
        """Stands for what was said. A reply that is recorded again, word for word, keeps it."""
        if not isinstance(self.body, dict):
            return digest(self.payload)
        return digest({key: value for key, value in self.body.items() if key not in _SERIAL_FIELDS})

    def summary(self) -> str:
        """The status, and the start of what the service said."""
        error = self.body.get("error") if isinstance(self.body, dict) else None
        message = error.get("message") if isinstance(error, dict) else None
        said = str(message or content_of(self.payload).decode(errors="replace"))
        return f"HTTP {self.status} {' '.join(said.split())[:300]}".rstrip()
