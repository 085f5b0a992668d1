"""Writes recordings as a cassette that stock vcrpy plays."""

from collections.abc import Iterable
from typing import Any

import yaml

from evalkit.replay.exchange import Payload, content_of, phrase
from evalkit.replay.recording import Recording


def as_vcr(recordings: Iterable[Recording]) -> str:
    data = {"interactions": [_interaction(each) for each in recordings], "version": 1}
    return yaml.safe_dump(data, allow_unicode=True, sort_keys=False)


def _interaction(recording: Recording) -> dict[str, Any]:
    request, response = recording.request, recording.response
    return {
        "request": {
            "method": request.method,
            "uri": request.base_url + request.path,
            # With this header, vcrpy's body matcher compares JSON as data.
            "headers": {"Content-Type": ["application/json"]} if "body" in request.payload else {},
            "body": _body(request.payload) or None,
        },
        "response": {
            "status": {"code": response.status, "message": phrase(response.status)},
            "headers": {name: [value] for name, value in response.headers.items()},
            "body": {"string": _body(response.payload)},
        },
    }


def _body(payload: Payload) -> str | bytes:
    content = content_of(payload)
    return content if "base64" in payload else content.decode()
