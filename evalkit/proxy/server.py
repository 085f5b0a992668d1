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
from evalkit.proxy.outgoing import Outgoing
from evalkit.proxy.upstream import BASE_PATH, Upstream, refusal
from evalkit.replay.exchange import Request, Response, content_of
from evalkit.replay.live import Send, Unrecordable, has_failed
from evalkit.replay.player import Player

_HOST = "127.0.0.1"
_POLL = 0.02
_SECONDS_TO_FINISH = 30


@dataclass(frozen=True)
class Incoming:
    """One call to the proxy."""

    label: Label | None
    request: Request
    headers: dict[str, str]
    send: Send
    reply: Outgoing

    def play(self, player: Player) -> Response:
        player.shelf.secrets.learn_headers(self.headers.items())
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
        self.replies: set[Outgoing] = set()  # those that are under way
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
        if not all(reply.wait_if_streaming(_SECONDS_TO_FINISH) for reply in list(self.replies)):
            self.problems.add("the proxy stopped before the model had ended a stream, so that is not stored")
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
        reply = Outgoing(self)
        self.server.replies.add(reply)
        try:
            reply.finish(self._response(reply))
        finally:
            self.server.replies.remove(reply)
            reply.ended.set()

    do_GET = do_OPTIONS = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def _response(self, reply: Outgoing) -> Response:
        try:
            content = read_request(self.rfile, self.headers)
        except BadBody as error:
            return self._turn_away(error.status, f"its body {error}")
        if not self.path.startswith("/"):
            return self._turn_away(400, f"it took {self.server.url} for an HTTP proxy, not a base URL")
        try:
            return self.server.answer(self._incoming(content, reply))
        except Exception as error:
            return self._turn_away(500, describe(error))

    def _incoming(self, content: bytes, reply: Outgoing) -> Incoming:
        upstream, headers = self.server.upstream, dict(self.headers)
        request = upstream.request_for(self.command, self.path, content, self.headers.get("content-type", ""))

        def send(asked: Request) -> Response:
            # The player asks for less than the caller did when some of the embeddings are recorded.
            body = content if asked.payload == request.payload else content_of(asked.payload)
            # Once the caller has part of a stream, a second attempt would add another reply to it.
            try:
                response = upstream.send(asked, self.path, headers, body, reply)
            except Exception as error:
                if reply.is_streaming:
                    raise Unrecordable(f"the stream broke off ({describe(error)})") from None
                raise
            if reply.is_streaming and has_failed(asked, response):
                raise Unrecordable(f"the stream ended in an error ({response.summary()})")
            return response

        header = self.headers.get(CASE_HEADER, "").strip(" \t")
        return Incoming(read_label(header) if header else None, request, headers, send, reply)

    def _turn_away(self, status: int, cause: str) -> Response:
        self.server.problems.add(f"the proxy could not take a call: {cause}")
        return refusal(status, "bad_call", cause)

    def log_message(self, format: str, *args: Any) -> None:
        """Silent, since a path may hold a key."""
