"""The live network: the hosts that may be reached unrecorded, and sending with limits and retries."""

import os
import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from evalkit.core.errors import CassetteMiss, EvalkitError
from evalkit.core.plain import to_json
from evalkit.providers.request import Request
from evalkit.providers.response import Response
from evalkit.replay.tools import RecordedTools

if TYPE_CHECKING:
    from evalkit.replay.swap import Swap

Send = Callable[[Request], Response]

# A model may think for longer than a case is allowed to compute.
TIMEOUTS_PER_REPLY = 10

_FIRST_WAIT = 0.5
_LONGEST_WAIT = 120.0  # as in the OpenAI SDK, which gives up when asked to wait for longer
_MOST_SILENCES = 3
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# Hosts that serve models and little else.
_MODEL_HOSTS = re.compile(
    r"""(.+\.)?(
        api\.(openai|anthropic|groq|deepseek|cohere|voyageai|deepinfra)\.com | openrouter\.ai
      | api\.(mistral|cohere|together|fireworks|x|perplexity|cerebras|sambanova|moonshot)\.ai
      | api\.together\.xyz | (router|api-inference|endpoints)\.huggingface\.(co|cloud)
      | (openai|(services|inference|models)\.ai)\.azure\.com | dashscope(-\w+)?\.aliyuncs\.com
      | (generativelanguage|([\w-]+-)?aiplatform(\.\w+\.rep)?)\.googleapis\.com
      | bedrock-(agent-runtime|runtime|mantle)(-fips)?\.[\w.-]+\.(amazonaws\.com|api\.aws)
    )\.?""",
    re.VERBOSE,
)
_BASE_URL_VARIABLE = re.compile(
    r"""(OPENAI|AZURE_OPENAI|ANTHROPIC|(GOOGLE_)?(GEMINI|VERTEX)|OLLAMA|GROQ|MISTRAL|CO|COHERE|DEEPSEEK|XAI
        |OPENROUTER|TOGETHER|FIREWORKS|LITELLM_PROXY|HOSTED_VLLM)_(BASE_URL|API_BASE|API_URL|ENDPOINT)
      | AZURE_API_BASE | OLLAMA_HOST | AWS_ENDPOINT_URL_BEDROCK_RUNTIME""",
    re.VERBOSE,
)
_OLLAMA_PORT = 11434


class Unrecordable(EvalkitError):
    """A live call failed in a way that trying again would not help."""


class Withheld(CassetteMiss):
    """A limit kept a request from being sent. The text says which."""


class TimedOut(Exception):
    """A fault from `stress`: the service took too long. A transport raises its library's own error for it."""


class Dropped(Exception):
    """A fault from `stress`: the connection closed before any answer."""


class Limiter:
    """Holds live requests, retries too, to limits on their rate and cost. This one sets none."""

    def enter(self, request: Request) -> None:
        """Wait for the request's turn, or raise Withheld."""

    def leave(self, request: Request, response: Response | None) -> None:
        """`response` is None if none came."""


class Hosts:
    """The hosts that may be reached unrecorded: names, addresses or sockets' paths, with `*` and `:port`.

    A model's is never among them. `recorded_models` gives the base URLs that the cassettes show.
    """

    def __init__(
        self, allowed: Sequence[str] = (), recorded_models: Callable[[], Iterable[str]] = tuple
    ) -> None:
        self.unlisted: set[tuple[str, int | None]] = set()  # reached while recording, and refused in replay
        self._allowed = [_split(entry.lower()) for entry in allowed]
        self._names: dict[str, set[str]] = {address: set(_LOOPBACK) for address in _LOOPBACK}
        self._read_recorded = recorded_models
        self._called: set[str] = set()

    def allow(self, host: str, port: int | None = None) -> bool:
        """Whether a connection that no hook can read may go to this port. With no `port`, a look-up."""
        if not self._is_listed(host, port):
            return False
        # Another port of a team's own host may be open, and so its name may be looked up.
        return not (self._is_providers(host) if port is None else self.serves_model(host, port))

    def allow_request(self, url: str) -> bool:
        """Whether a request in no model's dialect may pass. It may share a port with a model, not a path."""
        host, port, path = _place(url)
        if not self._is_listed(host, port) or self._is_providers(host):
            return False
        return not any(base and f"{path}/".startswith(f"{base}/") for base in self._model_paths(host, port))

    def serves_model(self, host: str, port: int | None = None) -> bool:
        """Whether a model is known to answer at this port of the host, or with no `port` at any."""
        return self._is_providers(host) or bool(self._model_paths(host, port))

    def note_model(self, base_url: str) -> None:
        self._called.add(base_url)

    def advice(self, *places: str) -> str:
        """The next step after connections that cannot be replayed. `places` are as `shown` gives them."""
        models = [place for place in places if self.serves_model(*_split(place))]
        others = [place for place in places if place not in models]
        steps = []
        if models:
            steps.append(
                f"A model answers at {', '.join(models)}, and replay never reaches one. Call it through "
                "httpx, aiohttp, requests or urllib in this process, or through `evalkit proxy`."
            )
        if others:
            steps.append(f"If no model answers there, give the suite: allow_hosts = {to_json(others)}")
        return " ".join(steps)

    def rules(self) -> tuple[list[tuple[str, int | None]], list[tuple[str, int]]]:
        """For a guard in another process: the patterns and ports that are open, and the models' places."""
        allowed = [each for each in self._allowed if not self._is_providers(each[0])]
        return allowed, [(host, port) for host, port, _ in self._models()] if allowed else []

    def _aliases(self, host: str) -> set[str]:
        return {host.lower(), *self._names.get(host.lower(), ())}

    def _is_listed(self, host: str, port: int | None) -> bool:
        return any(
            fnmatchcase(name, pattern) and (port is None or only_port in (None, port))
            for pattern, only_port in self._allowed
            for name in self._aliases(host)
        )

    def _is_providers(self, host: str) -> bool:
        return any(map(_MODEL_HOSTS.fullmatch, self._aliases(host)))

    @cached_property
    def _recorded(self) -> set[str]:
        return set(self._read_recorded())

    def _models(self) -> Iterator[tuple[str, int, str]]:
        """The parts of the models' base URLs. The variables are read each time, for a `.env` file."""
        named = [os.environ.get(name, "") for name in list(os.environ) if _BASE_URL_VARIABLE.fullmatch(name)]
        for url in {*named, *self._called.copy(), *self._recorded}:
            with suppress(ValueError):
                yield _place(url)

    def _model_paths(self, host: str, port: int | None) -> list[str]:
        names = self._aliases(host)
        return [
            path.rstrip("/")
            for its_host, its_port, path in self._models()
            if names & self._aliases(its_host) and port in (None, its_port)
        ]

    def resolved(self, name: str, addresses: Iterable[str]) -> None:
        """Remember a look-up, since a socket connects to an address while the settings give a name."""
        for address in addresses:
            self._names[address] = {*self._names.get(address, ()), name.lower()}

    def shown(self, host: str, port: int | None) -> str:
        name = host if host in _LOOPBACK else min(self._names.get(host, {host}))
        return name if not port else f"[{name}]:{port}" if ":" in name else f"{name}:{port}"


def _place(url: str) -> tuple[str, int, str]:
    """A URL's host, port and path. Only OLLAMA_HOST comes without a scheme."""
    parts = urlsplit(url if "://" in url else f"//{url}")
    port = parts.port or {"https": 443, "http": 80}.get(parts.scheme, _OLLAMA_PORT)
    host = (parts.hostname or "").rstrip(".")
    return "localhost" if host == "0.0.0.0" else host, port, parts.path


def _split(entry: str) -> tuple[str, int | None]:
    host, _, port = entry.rpartition(":")
    if host and port.isdecimal() and (":" not in host or host.endswith("]")):
        return host.strip("[]"), int(port)
    return entry.strip("[]"), None


@dataclass(eq=False)
class Network:
    """What the players of one run share about live calls."""

    hosts: Hosts = field(default_factory=Hosts)
    timeout: float = 30  # the seconds that a tool's response may take
    limiter: Limiter = field(default_factory=Limiter)
    unreachable: set[str] = field(default_factory=set)  # base URLs whose last live call got no answer
    commands: Sequence[str] = ()  # may start in replay where the kernel cannot confine them
    swap: "Swap | None" = None  # a variant's model and base URL
    recorded_tools: RecordedTools = field(default_factory=RecordedTools)
    silent: Counter[str] = field(default_factory=Counter)  # by base URL: cases in a row that waited in vain


def retry_after(response: Response) -> float | None:
    """The seconds that the service asks to be left alone for."""
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = response.headers.get(header, "")
        if value.replace(".", "", 1).isdecimal():
            return float(value) * unit
    if "retry-after" not in response.headers:
        return None
    from email.utils import mktime_tz, parsedate_tz

    try:
        date = parsedate_tz(response.headers["retry-after"])
        return None if date is None else max(mktime_tz(date) - time.time(), 0.0)
    except (ValueError, OverflowError):
        return None


def pause_after(response: Response) -> float:
    """The seconds for which nobody should send to this service."""
    return min(retry_after(response) or 0.0, _LONGEST_WAIT) if response.status in (429, 503) else 0.0


def _send_once(request: Request, send: Send, limiter: Limiter) -> tuple[Response, float]:
    limiter.enter(request)
    started, response = time.perf_counter(), None
    try:
        response = send(request)
        return response, time.perf_counter() - started
    finally:
        limiter.leave(request, response)


def send_with_retries(
    request: Request, send: Send, retries: int, errors: type[Exception], limiter: Limiter | None = None
) -> tuple[Response, float]:
    """The last attempt's response and its seconds. `errors` are the exceptions to try again after."""
    # A tool's POST may have had its effect before it failed, and must not have it twice.
    harmless = request.kind != "http" or request.method in ("GET", "HEAD")
    attempt = 0
    while True:
        wait = _FIRST_WAIT * 2**attempt
        try:
            response, seconds = _send_once(request, send, limiter or Limiter())
        except errors as error:
            if attempt == retries or not harmless or isinstance(error, Unrecordable | CassetteMiss):
                raise
        else:
            passing = request.provider.is_transient(response)
            again = passing if harmless else response.status in (429, 503)
            asked = retry_after(response)
            is_hopeless = response.headers.get("x-should-retry") == "false" or (asked or 0) > _LONGEST_WAIT
            if not again or attempt == retries or is_hopeless:
                return response, seconds
            wait = wait if asked is None else asked
        time.sleep(min(wait, _LONGEST_WAIT))
        attempt += 1


class Stopwatch:
    """Adds up the time in which at least one call was under way."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._calls = 0
        self._before = 0.0
        self._since = 0.0

    @property
    def seconds(self) -> float:
        with self._lock:
            return self._before + (time.monotonic() - self._since if self._calls else 0)

    @contextmanager
    def running(self) -> Iterator[None]:
        self._count(+1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        with self._lock:
            self._before, self._since = self.seconds, time.monotonic()
            self._calls += change


class Silence:
    """How long one trial has waited for a model since its last answer. An SDK alone may wait for hours."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._waiting = Stopwatch()
        self._answered_at = 0.0
        self._host = ""
        self._unanswered: dict[object, Request] = {}

    def send(self, request: Request, send: Send) -> Response:
        if request.kind == "http":
            return send(request)
        self._host = host = request.base_url
        if self._network.silent[host] >= _MOST_SILENCES:
            raise Withheld(f"{host} has left {_MOST_SILENCES} cases in a row with no answer")
        self._unanswered[call := object()] = request
        try:
            with self._waiting.running():
                response = send(request)
        finally:
            del self._unanswered[call]
        self._answered_at, self._network.silent[host] = self._waiting.seconds, 0
        return response

    def give_up(self) -> str | None:
        """What happened, if the wait has been too long."""
        limit = self._network.timeout * TIMEOUTS_PER_REPLY
        # A little later than a transport stops a reply that has begun, since that knows more of the cause.
        if not self._host or self._waiting.seconds - self._answered_at < 1.1 * limit:
            return None
        self._network.silent[self._host] += 1
        for request in list(self._unanswered.values()):
            self._network.limiter.leave(request, None)  # or later cases would wait for its place
        return (
            f"got no answer from {self._host} in {limit:g} seconds. "
            "Check the service, or raise `timeout` if the model needs longer."
        )
