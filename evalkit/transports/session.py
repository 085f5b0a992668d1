"""The time in which one suite's calls are caught. Outside a session every hook passes calls on."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Self

from evalkit.core.files import contents
from evalkit.core.scrubber import Scrubber
from evalkit.core.trace import Incident
from evalkit.providers.base import PLACEHOLDER
from evalkit.providers.registry import placeholders, providers
from evalkit.providers.sign_in import cloud_placeholders
from evalkit.replay.context import catching_strays
from evalkit.replay.cursor import Match
from evalkit.replay.network import Network
from evalkit.replay.placeholders import variables_in
from evalkit.replay.player import Mode, Player
from evalkit.replay.store import CassetteStore
from evalkit.transports import clock, forks, threads, tools
from evalkit.transports.guard import cases, commands, drivers, sockets
from evalkit.transports.imports import when_imported

# Each library, and the module here whose `patch` hooks it when the target imports it.
_TRANSPORTS = {
    "aiohttp": "aiohttp",
    "dspy._vendor.lm15.transports": "dspy",
    "dspy.clients.cache": "dspy",
    "http.client": "http_client",
    "httpx": "httpx",
    "httpx2": "httpx",
    "tiktoken.load": "tiktoken",
    "urllib3": "urllib3",
}
# Without these, LiteLLM and DSPy download tables that change daily, and they do not belong in a cassette.
_USE_BUNDLED_DATA = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_OFFLINE_MODE": "True",
}

_ADDRESS = re.compile(rb'"base_url": "([^"]*)",\s*"path": "([^"]*)"')


class Session:
    def __init__(
        self, store: CassetteStore, network: Network, mode: Mode, clock: datetime | None = None
    ) -> None:
        self._clock = clock
        self.store = store
        self.network = network
        self.mode = mode
        self.startup: Player = _Startup(store, network, None, mode)  # active while the target is imported
        self.strays: Player = _Strays(store, network, None)
        self._exits = ExitStack()

    def player(self, case_id: str, trial: int = 0, mode: Mode | None = None) -> Player:
        return Player(self.store, self.network, case_id, mode or self.mode, trial)

    @property
    def incidents(self) -> list[Incident]:
        """The incidents that belong to no case."""
        cases.collect_rest(self.strays)
        return self.startup.incidents + self.strays.incidents

    def __enter__(self) -> Self:
        _install_hooks()
        self._exits.enter_context(_defaults(_USE_BUNDLED_DATA))
        if self.mode is Mode.REPLAY:
            for folder in self.store.folders:
                self._exits.enter_context(placeholder_keys(folder, self.store.secrets))
        else:
            list(providers())  # a broken plug-in stops the run before anything is paid for
        if self._clock is not None:
            self._exits.enter_context(clock.set_to(self._clock))
        self._exits.callback(self.store.secrets.learn_environment)  # the target may have loaded a .env file
        self._exits.enter_context(catching_strays(self.strays))
        self._exits.enter_context(cases.guarding(self.network, self.mode))
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()
        self.startup.close()


class _Startup(Player):
    """Plays only while active, or a thread that the import started would record cases' calls as shared."""

    _depth = 0

    @property
    def is_over(self) -> bool:
        return self.closed or not self._depth

    @contextmanager
    def active(self) -> Iterator[Player]:
        self._depth += 1
        try:
            with super().active(), cases.Running(self):
                yield self
        finally:
            self._depth -= 1


class _Strays(Player):
    """Answers the calls that no running case can be named for: from the shared cassette, and never live."""

    def _explain(self, match: Match) -> str:
        request = match.request
        return (
            f"made a call ({request.method} {request.path[:100]}) from a thread that works for no "
            "running case. Hand such work to a ThreadPoolExecutor, or run it in the caller's "
            "contextvars.copy_context(), and wait for it before the case returns. A pool of processes "
            "must be started by the case that it works for."
        )


@cache
def _install_hooks() -> None:
    """Once per process, since a client that is built at import outlives any one session."""
    for hooks in (cases, sockets, commands, drivers, threads, forks, tools):
        hooks.install()
    for library, module in _TRANSPORTS.items():
        when_imported(library, partial(_patch, module))


def _patch(module: str, library: ModuleType) -> None:
    import_module(f"evalkit.transports.{module}").patch(library)


@contextmanager
def placeholder_keys(cassettes: Path, scrubber: Scrubber | None = None) -> Iterator[None]:
    """Set stand-in keys, since SDKs refuse to work without one even when nothing is sent.

    With a `scrubber`, also set each variable that the recordings name and that it finds no value for.
    """
    logging.getLogger("google_genai._api_client").addFilter(_is_not_about_placeholders)
    addresses, named = _addresses_and_variables(cassettes)
    with ExitStack() as exits:
        cloud = exits.enter_context(cloud_placeholders(list(map("".join, addresses))))
        exits.enter_context(_defaults(placeholders(addresses) | cloud))
        if scrubber is not None:
            scrubber.learn_environment()
            exits.enter_context(_defaults({name: named[name] for name in named.keys() - scrubber.variables}))
        yield


def _is_not_about_placeholders(record: logging.LogRecord) -> bool:
    """Google's SDK warns when both its variables are set. Each gets a placeholder, as agents read either."""
    is_ours = PLACEHOLDER in (os.environ.get("GOOGLE_API_KEY"), os.environ.get("GEMINI_API_KEY"))
    return not (is_ours and str(record.msg).startswith("Both GOOGLE_API_KEY"))


@contextmanager
def _defaults(wanted: dict[str, str]) -> Iterator[None]:
    # CI sets a secret that it withholds, as from a fork, to empty text.
    absent = {name: os.environ.get(name) for name in wanted if not os.environ.get(name)}
    os.environ.update({name: wanted[name] for name in absent})
    try:
        yield
    finally:
        for name, before in absent.items():
            if os.environ.get(name) != wanted[name]:
                continue
            if before is None:
                del os.environ[name]
            else:
                os.environ[name] = before


def _addresses_and_variables(cassettes: Path) -> tuple[list[tuple[str, str]], dict[str, str]]:
    """The base URLs and paths that were called, and the variables that are named, with their placeholders."""
    addresses: set[tuple[bytes, bytes]] = set()
    variables: dict[str, str] = {}
    for content in contents(sorted(cassettes.glob("*.json"), key=str)):
        addresses.update(_ADDRESS.findall(content))
        if b"-env" in content:
            variables |= variables_in(content.decode("latin-1"))
    return [(url.decode("latin-1"), path.decode("latin-1")) for url, path in sorted(addresses)], variables
