"""Gathers a live body, within limits."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from evalkit.replay.exchange import MAX_BODY_BYTES, Response
from evalkit.replay.live import Unrecordable

# Some servers keep the connection open after a model's last event.
_LAST_EVENT = re.compile(rb'(?:^|\n)data: ?(?:\[DONE\]|\{"type": ?"message_stop" *\})\r?\n\r?\n')


@dataclass
class Download:
    status: int
    headers: Mapping[str, str]
    most_seconds: float  # for the whole body, so that a stream without an end does not hang the run
    is_chat: bool = False
    if_endless: str = ""  # the next step
    _started: float = field(default_factory=time.monotonic)
    _content: bytearray = field(default_factory=bytearray)

    def add(self, chunk: bytes) -> bool:
        """Whether more is to come."""
        self._content += chunk
        if len(self._content) > MAX_BODY_BYTES:
            raise Unrecordable(f"the response is over the limit of {MAX_BODY_BYTES:,} bytes")
        if self.is_chat and _LAST_EVENT.search(self._content[-len(chunk) - 64 :]):
            return False
        if time.monotonic() - self._started > self.most_seconds:
            cause = f"the response had not ended after {self.most_seconds:g} seconds"
            raise Unrecordable(f"{cause}. {self.if_endless}")
        return True

    def response(self) -> Response:
        return Response.from_http(self.status, self.headers, bytes(self._content))
