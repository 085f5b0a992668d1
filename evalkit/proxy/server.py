"""Takes calls over HTTP, and hands each to a player."""

import errno
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from evalkit.errors import CassetteMiss, bad_input, describe
from evalkit.proxy.bodies import BadBody, read_request
from evalkit.proxy.header import CASE_HEADER, Label, read_label
from evalkit.proxy.upstream import BASE_PATH, Upstream, refusal
from evalkit.replay.exchange import Request, Response, content_of
from evalkit.replay.player import Player

_HOST = "127.0.0.1"
_POLL = 0.02


@dataclass(frozen=True)
class Incoming:
    """One call to the proxy."""

    label: Label | None
    request: Request
    headers: dict[str, str]
    send: Callable[[Request], Response]

    def play(self, player: Player) -> Response:
        player.shelf.secrets.learn_headers(self.headers)
        try:
            return player.play(self.request, self.send)
        except CassetteMiss as miss:
            return refusal(400, "cassette_miss", player.shelf.secrets.clean(str(miss)))
        except Exception as error:
            if not player.incidents:  # the player notes a failed live call, so this is something else
                raise
            return refusal(502, "upstream_failed", player.shelf.secrets.clean(describe(error)))


class Proxy(ThreadingTCPServer):
    """Serves from the moment it is made. Port 0 takes a free one."""

    daemon_threads = True
    request_queue_size = 1024
    allow_reuse_address = os.name != "nt"  # on Windows it would share a port that is in use

    def __init__(self, port: int, upstream: Upstream, answer: Callable[[Incoming], Response]) -> None:
        self.upstream = upstream
        self.answer = answer
        self.problems: set[str] = set()  # calls that were turned away, which the caller may have hidden
        try:
            super().__init__((_HOST, port), _Handler)
        except OSError as error:
            in_use = error.errno == errno.EADDRINUSE
            cause = "the port is in use" if in_use else f"the proxy cannot listen ({error.strerror})"
            next_step = "Stop whatever holds it, such as `evalkit proxy`, or choose another port."
            raise bad_input(f"{_HOST}:{port}", cause, next_step) from None
        self.url = f"http://{_HOST}:{self.server_address[1]}{BASE_PATH}"
        threading.Thread(target=self.serve_forever, args=(_POLL,), name="evalkit-proxy", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Proxy
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 60

    def handle(self) -> None:
        with suppress(OSError):  # the caller hung up
            super().handle()

    def _serve(self) -> None:
        try:
            content = read_request(self.rfile, self.headers)
        except BadBody as error:
            self._reply(self._turn_away(error.status, f"its body {error}"))
            return
        if not self.path.startswith("/"):
            self._reply(self._turn_away(400, f"it took {self.server.url} for an HTTP proxy, not a base URL"))
            return
        try:
            response = self.server.answer(self._incoming(content))
        except Exception as error:
            response = self._turn_away(500, describe(error))
        self._reply(response)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def _incoming(self, content: bytes) -> Incoming:
        upstream, headers = self.server.upstream, dict(self.headers)
        request = upstream.request_for(self.command, self.path, content, self.headers.get("content-type", ""))

        def send(asked: Request) -> Response:
            # The player asks for less than the caller did when some of the embeddings are recorded.
            body = content if asked.payload == request.payload else content_of(asked.payload)
            return upstream.send(self.command, self.path, headers, body)

        header = self.headers.get(CASE_HEADER, "").strip(" \t")
        return Incoming(read_label(header) if header else None, request, headers, send)

    def _turn_away(self, status: int, cause: str) -> Response:
        self.server.problems.add(f"the proxy could not take a call: {cause}")
        return refusal(status, "bad_call", cause)

    def _reply(self, response: Response) -> None:
        self.send_response(response.status)
        for name, value in response.headers.items():
            self.send_header(name, " ".join(value.splitlines()))
        # A connection that the caller kept would outlive this proxy, and miss the next one on its port.
        self.send_header("connection", "close")
        if "events" in response.payload and self.request_version == "HTTP/1.1":
            self.send_header("transfer-encoding", "chunked")
            events = [*filter(None, map(str.encode, response.payload["events"])), b""]
            parts = [b"%x\r\n%b\r\n" % (len(event), event) for event in events]
        else:
            parts = [content_of(response.payload)]
            self.send_header("content-length", str(len(parts[0])))
        self.end_headers()
        for part in parts:
            self.wfile.write(part)

    def log_message(self, format: str, *args: Any) -> None:
        """Silent, since a path may hold a key."""
