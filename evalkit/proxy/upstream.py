"""The real model, to which the proxy forwards what it may not replay."""

import os
import socket
from collections.abc import Mapping
from dataclasses import replace
from http.client import HTTPResponse
from ipaddress import ip_address
from urllib import request as urllib_request
from urllib.parse import SplitResult, urlsplit

from evalkit.errors import bad_input
from evalkit.proxy.bodies import parts_of
from evalkit.proxy.header import CASE_HEADER
from evalkit.proxy.outgoing import Outgoing
from evalkit.replay.download import Download
from evalkit.replay.exchange import Request, Response, content_of
from evalkit.replay.player import unplayed

BASE_PATH = "/v1"
_OPENAI = "https://api.openai.com/v1"
_SECONDS_TO_ANSWER = 600
_NOT_FORWARDED = {
    *("connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer", "upgrade"),
    *("accept-encoding", "content-length", "expect", "host", "transfer-encoding", CASE_HEADER.lower()),
}


def parse_url(url: str, place: object) -> SplitResult:
    try:
        parts = urlsplit(url)
        usable = (
            parts.scheme in ("http", "https") and (parts.hostname or "").encode("idna") and parts.port != 0
        )
    except ValueError:
        usable = False
    if not usable:
        raise bad_input(place, "this is not a usable URL", "Write it like http://127.0.0.1:8000/path.")
    if parts.username is not None:
        raise bad_input(place, "the URL holds a user name or password", "Take it out.")
    return parts


def refusal(status: int, code: str, message: str) -> Response:
    """An error in OpenAI's shape, which tells an SDK not to try again."""
    body = {"error": {"message": f"evalkit: {message}", "type": "evalkit_error", "param": None, "code": code}}
    return Response(status, {"body": body}, {"content-type": "application/json", "x-should-retry": "false"})


class _AsItComes(urllib_request.HTTPErrorProcessor):
    """An error is an answer like any other, and following a redirect would take the key to another host."""

    def http_response(self, request: urllib_request.Request, response: HTTPResponse) -> HTTPResponse:
        return response

    https_response = http_response


class Upstream:
    def __init__(self, url: str | None) -> None:
        """Without `url` it is OPENAI_BASE_URL, and without that OpenAI."""
        self._source = "upstream" if url else "OPENAI_BASE_URL"
        self.url = (url or os.environ.get("OPENAI_BASE_URL") or _OPENAI).rstrip("/")
        self._parts = parse_url(self.url, self._source)

    def check_is_not(self, port: int) -> None:
        if self._parts.port == port and _is_this_machine(self._parts.hostname or ""):
            next_step = "Name the real model's base URL with the setting `upstream`."
            raise bad_input(self._source, f"{self.url} is the proxy itself", next_step)

    def request_for(self, method: str, path: str, content: bytes, content_type: str) -> Request:
        """As it would be stored had it been made in this process. Its key does not depend on the upstream."""
        request = Request.from_http(method, f"http://proxy{path}", content, content_type)
        shape = {"model": request.model} if request.model is not None else None
        real = Request.from_http(method, self._url_of(path), content_of({"body": shape}))
        return replace(request, base_url=real.base_url)

    def send(
        self, asked: Request, path: str, headers: Mapping[str, str], content: bytes, reply: Outgoing
    ) -> Response:
        """The whole response. If it is an event stream, `reply` is given each part as it comes."""
        passed = {name: value for name, value in headers.items() if name.lower() not in _NOT_FORWARDED}
        request = urllib_request.Request(self._url_of(path), content or None, passed, method=asked.method)
        opener = urllib_request.build_opener(_AsItComes)
        with unplayed(), opener.open(request, timeout=_SECONDS_TO_ANSWER) as answer:
            is_chat = asked.kind == "chat"
            download = Download(answer.status, answer.headers, _SECONDS_TO_ANSWER, is_chat, "Ask for less")
            head = download.response()
            is_stream = head.status == 200 and "event-stream" in head.headers.get("content-type", "")
            for part in parts_of(answer):
                if is_stream:
                    reply.pass_on(head, part)
                if not download.add(part):
                    break
        return download.response()

    def _url_of(self, path: str) -> str:
        return self.url + (path.removeprefix(BASE_PATH) if path.startswith(f"{BASE_PATH}/") else path)


def _is_this_machine(host: str) -> bool:
    try:
        with unplayed():
            addresses = [ip_address(found[4][0]) for found in socket.getaddrinfo(host, None)]
    except OSError:
        return False
    return any(address.is_loopback or address.is_unspecified for address in addresses)
