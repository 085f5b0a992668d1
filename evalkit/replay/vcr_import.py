"""Turns vcrpy cassettes into recordings."""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError

from evalkit.errors import EvalkitError, bad_input, raise_together
from evalkit.files import shown
from evalkit.plain import canonical
from evalkit.replay import embeddings, vcr_files
from evalkit.replay.cassette import Cassette
from evalkit.replay.entries import recording_of
from evalkit.replay.exchange import MAX_BODY_BYTES, Request, Response
from evalkit.replay.live import has_failed
from evalkit.replay.recording import Recording
from evalkit.replay.secrets import Secrets

_GZIP_MARK = b"\x1f\x8b"


class _Message(BaseModel):
    headers: dict[str, Any] | None = None
    parsed_body: Any = None  # pydantic-ai's dialect

    def pairs(self) -> list[tuple[str, str]]:
        listed = {
            name: each if isinstance(each, list) else [each] for name, each in (self.headers or {}).items()
        }
        return [
            (name.lower(), value.decode("latin-1") if isinstance(value, bytes) else str(value))
            for name, values in listed.items()
            for value in values
        ]

    def bytes_of(self, body: str | bytes | None) -> bytes:
        if self.parsed_body is not None:
            return json.dumps(self.parsed_body).encode()
        return body.encode() if isinstance(body, str) else body or b""


class _Request(_Message):
    method: Annotated[str, Field(pattern=r"^[A-Za-z]+$")]
    uri: Annotated[str, Field(pattern=r"^https?://\S+$")]
    body: str | bytes | None = None


class _Body(BaseModel):
    string: str | bytes | None


class _Response(_Message):
    # Early versions of vcrpy stored httpx's responses as `status_code` and `content`.
    status: int = Field(
        ge=100, le=599, validation_alias=AliasChoices(AliasPath("status", "code"), "status_code")
    )
    body: _Body | None = None
    content: str | bytes | None = None


class _Interaction(BaseModel):
    request: _Request
    response: _Response


class _File(BaseModel):
    interactions: list[_Interaction]


class _Exchange(NamedTuple):
    request: Request
    response: Response


@dataclass
class Imported:
    added: int = 0
    present: int = 0
    failures: int = 0  # such as a 429, which are never stored
    conflicts: int = 0


def import_files(paths: Sequence[Path], cassette: Cassette, secrets: Secrets) -> Imported:
    """All the files or none. A request that the cassette can already answer keeps its recordings."""
    exchanges: list[_Exchange] = []
    problems: list[EvalkitError] = []
    for path in paths:
        try:
            exchanges += _read(path, secrets)
        except EvalkitError as error:
            problems.append(error)
    raise_together(problems)
    kept = [each for each in exchanges if not has_failed(*each)]
    for exchange in kept:  # to learn the tokens that later calls hold, before any is stored
        _hidden(exchange, secrets)
    recordings = [_hidden(part, secrets) for exchange in kept for part in _per_text(exchange)]
    result = Imported(failures=len(exchanges) - len(kept))
    known = [cassette.find(cassette.keys.of(each.request))[:] for each in recordings]
    for recording, old in zip(recordings, known, strict=True):
        if not old:
            cassette.add(recording)
            result.added += 1
        elif any(canonical(each.response.payload) == canonical(recording.response.payload) for each in old):
            result.present += 1
        else:
            result.conflicts += 1
    cassette.save()
    return result


def _hidden(exchange: _Exchange, secrets: Secrets) -> Recording:
    request = secrets.clean_request(exchange.request)
    return recording_of(request, secrets.clean_response(exchange.response, request))


def _per_text(exchange: _Exchange) -> list[_Exchange]:
    texts = embeddings.texts_of(exchange.request)
    answers = embeddings.split(exchange.response, len(texts)) if texts else None
    if answers is None:
        return [exchange]
    requests = (embeddings.asking_for(exchange.request, text) for text in texts)
    return [_Exchange(*pair) for pair in zip(requests, answers, strict=True)]


def _read(path: Path, secrets: Secrets) -> Iterator[_Exchange]:
    data = vcr_files.load(path)
    if not isinstance(data, dict) or not data.get("interactions"):
        raise bad_input(shown(path), "this is not a vcrpy cassette with `interactions`", vcr_files.MEND)
    try:
        interactions = _File.model_validate(data).interactions
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"][:4])
        cause = f"the cassette is damaged at {place.lstrip('.')} ({first['msg'].lower()})"
        raise bad_input(shown(path), cause, vcr_files.MEND) from None
    for number, interaction in enumerate(interactions):
        try:
            yield _exchange(interaction.request, interaction.response, secrets)
        except (ValueError, TypeError, zlib.error) as error:
            cause = f"interactions[{number}] cannot be read ({secrets.clean(str(error))})"
            raise bad_input(shown(path), cause, vcr_files.MEND) from None


def _exchange(asked: _Request, answered: _Response, secrets: Secrets) -> _Exchange:
    if "body" not in asked.model_fields_set and asked.parsed_body is None and asked.method.upper() == "POST":
        raise ValueError("its request has no body")
    if not {"body", "content", "parsed_body"} & answered.model_fields_set:
        raise ValueError("its response has no body")
    secrets.learn_headers([*asked.pairs(), *answered.pairs()], asked.uri)
    content_type = dict(asked.pairs()).get("content-type", "")
    request = Request.from_http(asked.method, asked.uri, asked.bytes_of(asked.body), content_type)
    headers = dict(answered.pairs())
    stored = answered.body.string if answered.body else answered.content
    content = _decompressed(answered.bytes_of(stored), headers, isinstance(stored, bytes))
    if "content-type" not in headers:  # some projects drop every header
        is_stream = content.startswith((b"data:", b"event:"))
        if is_stream or content.lstrip().startswith((b"{", b"[")):
            headers["content-type"] = "text/event-stream" if is_stream else "application/json"
    return _Exchange(request, Response.from_http(answered.status, headers, content))


def _decompressed(content: bytes, headers: Mapping[str, str], is_binary: bool) -> bytes:
    """vcrpy may have decompressed a body to text and kept its header, or dropped the header alone."""
    encoding = headers.get(
        "content-encoding", "" if headers or not content.startswith(_GZIP_MARK) else "gzip"
    )
    if is_binary and content and encoding.lower() not in ("", "identity") and content[:1] not in b"{[":
        if encoding.lower() not in ("gzip", "deflate"):
            raise ValueError(
                f"it is compressed with {encoding}; record it with decode_compressed_response=True"
            )
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        content = inflater.decompress(content, MAX_BODY_BYTES + 1)
        if not inflater.eof and len(content) <= MAX_BODY_BYTES:
            raise ValueError("its compressed body is cut short")
    if len(content) > MAX_BODY_BYTES:
        raise ValueError(f"its body is over the limit of {MAX_BODY_BYTES:,} bytes")
    return content
