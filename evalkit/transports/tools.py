"""Answers for a tool from its case's `tool_results` or from the cassette, and records it when it runs."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from typing import Any, NoReturn

import msgspec
from msgspec import Struct

from evalkit.core.errors import CassetteMiss
from evalkit.core.plain import digest, to_json
from evalkit.core.scrubber import shortened
from evalkit.core.trace import AgentTool, IncidentKind, ToolCall, Trace, current_step, current_tool
from evalkit.providers.response import MAX_BODY_BYTES, Response
from evalkit.replay.context import find_player, unplayed
from evalkit.replay.cursor import Match
from evalkit.replay.player import Player, current_player
from evalkit.replay.tools import Owners, comparable, tool_request
from evalkit.replay.values import Decoder, Encoder, Unstorable
from evalkit.tracing.spans import RUN, StandIn, stand_ins
from evalkit.transports.guard import cases as guard

_LONGEST_ARGUMENTS = 300


def install() -> None:
    stand_ins.extend([tool_results, recorder])


class _Given(StandIn):
    """A case's `tool_results`. They hold inside a recorded tool too."""

    def answer(self, call: ToolCall) -> Any:
        if (player := current_player.get()) is None:
            return RUN
        player.tools.held.add(call.name)
        return _given_result(player, call)


def _given_result(player: Player, call: ToolCall) -> Any:
    """Entries that fit one call are used in order, and the last is used again. RUN if the tool has none."""
    named = {at: each for at, each in enumerate(player.tools.given) if each["name"] == call.name}
    if not named:
        return RUN
    arguments = _arguments(player, call)
    fitting = [
        at for at, each in named.items() if "arguments" in each and _fits(each["arguments"], arguments)
    ]
    fitting = fitting or [at for at, each in named.items() if "arguments" not in each]
    if not fitting:
        old, new = (
            shortened(to_json(each), _LONGEST_ARGUMENTS)
            for each in (named[min(named)]["arguments"], arguments)
        )
        text = f'called "{call.name}" with arguments that the case\'s tool_results do not have:'
        _stop(
            player,
            "refused",
            f"{text}\n  - {old}\n  + {new}\nAdd an entry for them, or one with no arguments.",
        )
    chosen = next((at for at in fitting if at not in player.tools.used), fitting[-1])
    player.tools.used.add(chosen)
    if "error" in named[chosen]:
        raise RuntimeError(named[chosen]["error"])
    return deepcopy(named[chosen].get("result"))


def _fits(given: Any, arguments: Any) -> bool:
    if isinstance(given, Mapping) and isinstance(arguments, Mapping):
        return all(name in arguments and arguments[name] == item for name, item in given.items())
    return bool(given == arguments)


class _Live(Struct):
    player: Player
    match: Match
    owner: Any
    seconds: float = 0.0
    inside: Trace = msgspec.field(default_factory=Trace)


class _Recorder(StandIn):
    """`recorded_tools`. It also watches the tools that do run, to say what they reached and returned."""

    def __init__(self) -> None:
        self._live: dict[int, _Live] = {}  # by the id() of each call that is being recorded
        self.aliases: dict[int, str] = {}  # likewise, a plain function's name in cassettes
        self._owners = Owners()

    def answer(self, call: ToolCall) -> Any:
        player = find_player()
        if player is None:
            return RUN
        if id(call) not in self.aliases and not player.network.recorded_tools.has(
            call.name, isinstance(call, AgentTool)
        ):
            return RUN
        player.tools.recorded.add(call.name)
        name = self.aliases.get(id(call), call.name)
        owner = running.owner if (running := current_tool.get()) else None
        more = {"self": state} if (state := self._owners.state(owner)) else None
        [match] = player.look_up(tool_request(name, _arguments(player, call), more))
        if player.must_run(match):
            self._live[id(call)] = _Live(player, match, owner)
            return RUN
        return _replayed(player, call, player.replay_tool(match))

    @contextmanager
    def around(self, call: ToolCall) -> Iterator[None]:
        live, player = self._live.get(id(call)), find_player()
        if live is not None:
            with self._recording(call, live):
                yield
        elif player is None:
            yield
        else:
            guard.collect(player, in_tool=False)  # what the kernel refused before it began
            try:
                yield
            finally:
                guard.collect(player)

    @contextmanager
    def _recording(self, call: ToolCall, live: _Live) -> Iterator[None]:
        """What the tool does inside is its own. It is traced apart, as no replay would show it."""
        token, started = current_step.set(live.inside.root), time.perf_counter()
        try:
            try:
                with unplayed(keep_clock=True), self._owners.changing(live.owner):
                    yield
            finally:
                current_step.reset(token)
                live.seconds = time.perf_counter() - started
        except BaseException as error:
            is_pause = any(each.__name__ == "GraphBubbleUp" for each in type(error).__mro__)  # LangGraph's
            if is_pause or not isinstance(error, Exception):
                del self._live[id(call)]
                live.player.note(
                    "refused",
                    f'left the recorded tool "{call.name}" by {type(error).__name__}, which cannot be '
                    "replayed. In recorded_tools, name the function with the effect, as module:function.",
                )
            raise

    def ran(self, call: ToolCall, result: Any, error: Exception | None) -> None:
        live = self._live.pop(id(call), None)
        if live is None:
            if (player := find_player()) is not None:
                player.tools.ran.append(call)
            return
        try:
            body = _stored(call, result, error)
        except Unstorable as what:
            live.player.note(
                "refused",
                f'ran the recorded tool "{call.name}", which {"raised" if error else "returned"} {what}. '
                "That cannot be stored. Have it give plain data, a dataclass or a pydantic model.",
            )
        else:
            names = {*live.inside.path, *(tool.name for tool in live.inside.tools)}
            if inside := sorted(names - {call.name}):
                body |= {"inside": inside, "given": _given_for(live.player, inside)}
            _enter_inside(live.player, call, body)
            live.player.keep_tool(live.match, Response(200, {"body": body}), live.seconds)


tool_results, recorder = _Given(), _Recorder()


def _stored(call: ToolCall, result: Any, error: Exception | None) -> dict[str, Any]:
    encoded = Encoder(call.id).encode(result if error is None else error)
    if len(to_json(encoded)) > MAX_BODY_BYTES:
        raise Unstorable(f"more than {MAX_BODY_BYTES:,} bytes")
    Decoder(call.id, _never).decode(encoded)  # to refuse now what no replay could make
    return {"result" if error is None else "error": encoded}


def _enter_inside(player: Player, call: ToolCall, body: Mapping[str, Any]) -> None:
    """So that `forbidden` sees what ran inside a recorded tool, and reports list it as not tested."""
    names = body.get("inside")
    if isinstance(names, list) and (running := current_tool.get()):
        running.call.inside = list(map(str, names))
        player.tools.recorded.update(f"{name} (inside {call.name})" for name in names)
        if body.get("given") != _given_for(player, names):
            _stop(
                player,
                "damaged",
                f'The case\'s tool_results have changed for a tool that ran inside "{call.name}", which is '
                "recorded. Record the case again with `evalkit record --all --case ID`.",
            )


def _given_for(player: Player, names: list[str]) -> str | None:
    """A digest of the case's `tool_results` for these tools."""
    given = [each for each in player.tools.given if each["name"] in names]
    return digest(given) if given else None


def _never(name: str) -> NoReturn:
    raise AttributeError(name)


def _replayed(player: Player, call: ToolCall, response: Response) -> Any:
    body = response.body if isinstance(response.body, dict) else {}
    _enter_inside(player, call, body)
    try:
        value = Decoder(call.id, partial(_read_what_is_lacking, player, call)).decode(
            body.get("error") or body["result"]
        )
    except (Unstorable, KeyError) as what:
        _stop(
            player,
            "damaged",
            f'The recording of the tool "{call.name}" holds {what}. Import its class at the top of the '
            "target's module or, if that has changed, run `evalkit record --all`.",
        )
    if "error" in body and isinstance(value, Exception):
        raise value
    return value


def _read_what_is_lacking(player: Player, call: ToolCall, name: str) -> NoReturn:
    _stop(
        player,
        "refused",
        f'read "{name}" of the error that the recorded tool "{call.name}" raised, and that could not be '
        "stored. Have the tool raise an error that holds plain data.",
    )


def _arguments(player: Player, call: ToolCall) -> Any:
    try:
        return comparable(call.arguments)
    except Unstorable as what:
        _stop(player, "refused", f'gave the tool "{call.name}" {what}. Give it plain data, such as a list.')


def _stop(player: Player, kind: IncidentKind, text: str) -> NoReturn:
    player.note(kind, text)
    raise CassetteMiss(text if kind == "damaged" else f"The code {text}") from None
