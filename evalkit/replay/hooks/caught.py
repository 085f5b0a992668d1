"""One caught HTTP call: the part that is the same for every library."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from evalkit.errors import CassetteMiss
from evalkit.replay.download import Download
from evalkit.replay.exchange import MAX_BODY_BYTES, Request, Response, content_of
from evalkit.replay.live import Send
from evalkit.replay.player import Player

Headers = list[tuple[str, str]]

# A model may think for longer than a case is allowed to compute.
_TIMEOUTS_PER_REPLY = 10
_OF_THE_WIRE = ("content-length", "content-encoding", "transfer-encoding", "connection")
_IF_ENDLESS = "Raise `timeout`, or name the host of an endless stream in `allow_hosts`"


class Caught:
    def __init__(self, player: Player, method: str, url: str, headers: Headers, body: bytes) -> None:
        """The headers' names are in lower case."""
        named = dict(headers)
        self._player = player
        self._url = url
        self._from_sdk = "x-stainless-lang" in named
        self._live_headers: Headers = []
        self._size = len(body)
        self.request = Request.from_http(method, url, body, named.get("content-type", ""))
        self._asks_model = self.request.model is not None  # through any API, such as Ollama's own
        self.most_seconds = player.shelf.timeout * (_TIMEOUTS_PER_REPLY if self._asks_model else 1)
        player.shelf.secrets.learn_headers(headers, url)

    @property
    def is_allowed(self) -> bool:
        """A model is never let through: allowing a database on localhost must not make a replay live."""
        if self._asks_model:
            return False
        url = urlsplit(self._url)
        port = url.port or (443 if url.scheme == "https" else 80)
        return self._player.shelf.hosts.allow(url.hostname or "", port)

    def play(self, send: Send) -> Response:
        try:
            if self._size > MAX_BODY_BYTES:
                limit = f"over the limit of {MAX_BODY_BYTES:,} bytes"
                text = f"sent a request that is {limit}. Name its host in `allow_hosts`."
                self._player.note("refused", text)
                raise CassetteMiss(f"The code {text}")
            return self._player.play(self.request, send)
        except CassetteMiss as miss:
            if not self._from_sdk:
                raise
            # These SDKs take any exception for a network fault, and would back off and try again.
            error = {
                "error": {
                    "type": "evalkit_cassette_miss",
                    "message": self._player.shelf.secrets.clean(str(miss)),
                }
            }
            headers = {"content-type": "application/json", "x-should-retry": "false"}
            return Response(400, {"body": error}, headers)

    def download(self, status: int, headers: Iterable[tuple[str, str]]) -> Download:
        self._live_headers = [(name.lower(), value) for name, value in headers]
        self._player.shelf.secrets.learn_headers(self._live_headers)
        is_chat = self.request.kind == "chat"
        return Download(status, dict(self._live_headers), self.most_seconds, is_chat, _IF_ENDLESS)

    def on_the_wire(self, response: Response) -> tuple[Headers, list[bytes]]:
        """A live answer keeps the headers that are never stored, since a login needs its cookie."""
        events = response.payload.get("events")
        chunks = [event.encode() for event in events] if events else [content_of(response.payload)]
        headers = list(response.headers.items())
        for name, value in self._live_headers:
            if name not in _OF_THE_WIRE and name not in response.headers:
                headers.append((name, value))
        if not events and not response.cut_off:
            headers.append(("content-length", str(len(chunks[0]))))
        return headers, chunks
