"""Writes the reply to one call. A live stream goes out as it comes, before the player has stored it."""

import threading
from http.server import BaseHTTPRequestHandler

from evalkit.replay.exchange import Response, content_of


class Outgoing:
    def __init__(self, handler: BaseHTTPRequestHandler) -> None:
        self.is_streaming = False
        self.ended = threading.Event()
        self._handler = handler
        self._takes_chunks = handler.request_version == "HTTP/1.1"
        self._caller_left = False

    def pass_on(self, head: Response, part: bytes) -> None:
        """A caller that hangs up does not stop the recording, since its replay needs the whole stream."""
        if self._caller_left or not self._takes_chunks:
            return
        is_first, self.is_streaming = not self.is_streaming, True
        try:
            if is_first:
                self._begin(head, None)
            self._chunk(part)
        except OSError:
            self._caller_left = True

    def finish(self, response: Response) -> None:
        if self.is_streaming:
            if response.status == 200 and not self._caller_left:
                self._chunk(b"")
        elif "events" in response.payload and self._takes_chunks:
            self._begin(response, None)
            for event in filter(None, response.payload["events"]):
                self._chunk(event.encode())
            if not response.cut_off:
                self._chunk(b"")
        else:
            content = content_of(response.payload)
            self._begin(response, len(content) + response.cut_off)
            self._handler.wfile.write(content)

    def wait_if_streaming(self, seconds: float | None = None) -> bool:
        """The caller may have heard enough, and gone on, before its call is stored. False on a timeout."""
        return not self.is_streaming or self.ended.wait(seconds)

    def _begin(self, response: Response, length: int | None) -> None:
        handler = self._handler
        handler.send_response(response.status)
        for name, value in response.headers.items():
            handler.send_header(name, " ".join(value.splitlines()))
        # A connection that the caller kept would outlive this proxy, and miss the next one on its port.
        handler.close_connection = True
        if not response.cut_off:  # Node's fetch takes a close that was announced for the body's end
            handler.send_header("connection", "close")
        if length is None:
            handler.send_header("transfer-encoding", "chunked")
        else:
            handler.send_header("content-length", str(length))
        handler.end_headers()

    def _chunk(self, part: bytes) -> None:
        self._handler.wfile.write(b"%x\r\n%b\r\n" % (len(part), part))
