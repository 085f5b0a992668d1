"""Keeps credentials out of whatever is stored or shown."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evalkit.plain import canonical
from evalkit.replay.exchange import Request, Response

HIDDEN = "REDACTED"
PLACEHOLDER = "evalkit-replay-needs-no-key"

_NAME = (
    r"(?:[a-z0-9]+[-_]?)??(?:api[-_]?key|access[-_]?key|secret(?:[-_]?key)?|password|authorization|cookie"
    r"|(?:access|refresh|auth|session|api|id)[-_]?token|organi[sz]ation[-_]?id|org[-_]?id)"
)
_SECRET_FIELD = re.compile(_NAME, re.IGNORECASE)
_SECRET_PARAMETER = re.compile(rf"((?:^|[?&])(?:{_NAME}|key|token|sig|signature)=)[^&\s\"']+", re.IGNORECASE)
_SECRET_VARIABLE = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD|ORG_ID|ORGANIZATION|PROJECT_ID)$")
_SECRET_HEADER = re.compile(r"auth|key|token|secret|cookie|organization|project", re.IGNORECASE)
_SECRET_SHAPE = re.compile(r"\b(?:sk-[\w-]{20,}|org-[A-Za-z0-9]{20,}|gh[pousr]_\w{30,}|AIza[\w-]{35})")
_CLUES = ("key", "secret", "passw", "auth", "cookie", 'token"', "token=", "org", "sig", "sk-", "gh", "aiza")
# Anything shorter is a placeholder such as "test" or "ollama", and hiding it would mangle prompts.
_SHORTEST_SECRET = 12


class Secrets:
    """Knows credentials by field name, by shape, and by value: from the environment and from headers."""

    def __init__(self) -> None:
        self._values: frozenset[str] = frozenset()
        for name, value in os.environ.items():
            if _SECRET_VARIABLE.search(name):
                self.learn(value)

    def learn(self, value: str) -> None:
        if len(value) >= _SHORTEST_SECRET and value not in self._values:
            self._values |= {value}

    def learn_headers(self, headers: Any) -> None:
        for name, value in headers.items() if isinstance(headers, Mapping) else headers:
            if _SECRET_HEADER.search(name):
                self.learn(value.removeprefix("Bearer "))

    def clean_request(self, request: Request) -> Request:
        path, payload = self.clean([request.path, request.payload])
        unchanged = path is request.path and payload is request.payload
        return request if unchanged else replace(request, path=path, payload=payload)

    def __len__(self) -> int:
        return len(self._values)

    def clean_response(self, response: Response, request: Request) -> Response:
        return Response(response.status, self.clean(response.payload), self.clean(response.headers))

    def clean(self, data: Any) -> Any:
        """Plain data with its credentials hidden."""
        text = canonical(data)
        lowered = text.lower()
        suspect = any(clue in lowered for clue in _CLUES) or any(value in text for value in self._values)
        return self._clean(data) if suspect else data

    def _clean(self, data: Any, name: str = "") -> Any:
        if isinstance(data, Mapping):
            return {key: item if key == "base64" else self._clean(item, key) for key, item in data.items()}
        if isinstance(data, list):
            return [self._clean(item) for item in data]
        if not isinstance(data, str):
            return data
        if _SECRET_FIELD.fullmatch(name):
            self.learn(data)
            return HIDDEN
        for value in sorted(self._values, key=len, reverse=True):
            data = data.replace(value, HIDDEN)
        return _SECRET_PARAMETER.sub(rf"\1{HIDDEN}", _SECRET_SHAPE.sub(HIDDEN, data))
