"""Reads HTTP bodies, within limits."""

import re
from collections.abc import Iterator
from email.message import Message
from gzip import GzipFile
from http.client import HTTPResponse, IncompleteRead
from io import BufferedIOBase

from evalkit.replay.exchange import MAX_BODY_BYTES

_LONGEST_LINE = 1024
_LONGEST_PART = 65_536
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]+)[ \t]*(?:;.*)?\r?\n")


class BadBody(Exception):
    """The text completes "the body ..."."""

    def __init__(self, text: str, status: int = 400) -> None:
        super().__init__(text)
        self.status = status


def read_request(stream: BufferedIOBase, headers: Message) -> bytes:
    if "chunked" in headers.get("transfer-encoding", "").lower():
        return _read_chunks(stream)
    length = headers.get("content-length", "0").strip()
    if not re.fullmatch(r"[0-9]{1,20}", length):
        raise BadBody("has a Content-Length that is not a number")
    return _read_exactly(stream, int(length), 0)


def parts_of(response: HTTPResponse) -> Iterator[bytes]:
    """The body, decompressed, as it comes."""
    is_packed = response.headers.get("content-encoding") == "gzip"
    stream: BufferedIOBase = GzipFile(fileobj=response) if is_packed else response
    while part := stream.read1(_LONGEST_PART):
        yield part
    if response.length:
        raise IncompleteRead(b"", response.length)


def _read_chunks(stream: BufferedIOBase) -> bytes:
    content = bytearray()
    while found := _CHUNK_SIZE.fullmatch(stream.readline(_LONGEST_LINE)):
        size = int(found[1], 16)
        if not size:
            while stream.readline(_LONGEST_LINE).strip():  # trailers
                pass
            return bytes(content)
        content += _read_exactly(stream, size, len(content))
        if stream.readline(_LONGEST_LINE).strip():
            break
    raise BadBody("has a broken chunk")


def _read_exactly(stream: BufferedIOBase, size: int, already: int) -> bytes:
    if already + size > MAX_BODY_BYTES:
        raise BadBody(f"is over the limit of {MAX_BODY_BYTES:,} bytes", 413)
    content = stream.read(size)
    if len(content) < size:
        raise BadBody("was cut short")
    return content
