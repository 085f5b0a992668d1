"""A player that strikes some of a case's calls with faults."""

import math
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from msgspec.structs import replace

from evalkit.core.trace import IncidentKind, ToolCall, current_step
from evalkit.providers.base import FakeReply
from evalkit.providers.request import Request
from evalkit.providers.response import Response
from evalkit.replay.cassette import Cassette
from evalkit.replay.cursor import Match
from evalkit.replay.network import Dropped, Network, Send, TimedOut
from evalkit.replay.player import Player, current_player
from evalkit.replay.store import CassetteStore
from evalkit.runner.interrupts import Abandoned
from evalkit.stress import clock
from evalkit.stress.calls import (
    Effect,
    FaultSite,
    InjectedToolError,
    error_response,
    fake_response,
    offers_tools,
    purpose_of,
)
from evalkit.stress.faults import ALWAYS, LOOP, UNRECORDED, Address, Fault
from evalkit.stress.watchdog import Watchdog
from evalkit.tracing import RUN, StandIn, stand_ins

# Once half of `max_calls` is spent, each call takes this long, so that a loop with a deadline reaches it.
_SLOW_CALL = 60


class FaultPlayer(Player):
    """`known` has the calls of the case's plain replay. Without it this is that replay, and fills `seen`."""

    def __init__(
        self,
        store: CassetteStore,
        network: Network,
        cassette: Cassette,
        max_calls: int,
        known: Mapping[Address, FaultSite] | None = None,
        faults: Sequence[Fault] = (),
    ) -> None:
        super().__init__(store, network, cassette.case, cassette=cassette)
        self.watch = Watchdog()
        self.seen: list[FaultSite] = []
        self.struck: Counter[Fault] = Counter()
        self.retried: set[Fault] = set()  # the call was made again after the fault had passed
        self.unrecorded: list[str] = []  # the node of each such request
        self.last_failure: str | None = None  # the kind, if the latest call failed
        self._max_calls = max_calls
        self._known = known or {}
        self._own_calls = math.inf if known is None else len(known)
        self._faults = faults
        self._tool_calls: Counter[tuple[str, str]] = Counter()
        self._counting = threading.Lock()

    def play(self, request: Request, send: Send) -> Response:
        if self.judging:  # a simulated user, which is not under test
            return super().play(request, send)
        self.watch.stop_if_hung()
        matches = self.look_up(request)
        own = next((match for match in matches if not match.shared), None)
        if own is not None:  # a call that the process makes only once cannot be made again with a fault
            self._count("calls")
        if self.struck:
            for match in matches:
                match.recording = match.recording or next(reversed(self.cassette.find(match.key)), None)
        if loop := self._loop_for(request):
            return self._strike(loop, request, matches)
        if missed := next((match for match in matches if match.recording is None), None):
            return self._unrecorded(request, missed)
        if own and (
            fault := self._due([f for f in self._faults if self._known[f.call].recording is own.recording])
        ):
            return self._strike(fault, request, matches)
        self.last_failure = None
        self.trace(matches, "replayed")
        answers = [self.answer(match.recording) for match in matches if match.recording]
        response = request.provider.join(answers) if request.texts else answers[0]
        if own is not None:
            self.seen.append(FaultSite(_node(), request.kind, request, response, own.recording, self.turn))
        return response

    def replay_tool(self, match: Match) -> Response:
        """After a fault a recorded tool may be called again, or in a new way. It does not run even then."""
        if self.struck:
            match.recording = match.recording or next(reversed(self.cassette.find(match.key)), None)
            if match.recording is None:
                self.unrecorded.append(_node())
                self.last_failure = UNRECORDED
                raise InjectedToolError("The service is unavailable.")
        return super().replay_tool(match)

    def skips_tool(self, name: str) -> bool:
        """Raises in the tool's place, or says whether it returns nothing."""
        self._count("tool calls")
        which = _node(), f"tool:{name}"
        with self._counting:
            self._tool_calls[which] += 1
            number = self._tool_calls[which]
        self.seen.append(FaultSite(*which, turn=self.turn))
        fault = self._due([f for f in self._faults if f.call[:2] == which and f.call.number <= number])
        effect = self._effect(fault) if fault else None
        self.last_failure = fault.kind if fault and effect else None
        if isinstance(effect, type):
            raise effect(f"{name} failed")
        return fault is not None

    def note(self, kind: IncidentKind, text: str, key: object = None) -> None:
        if kind == "refused" and self.struck:
            self.unrecorded.append(_node())
            self.last_failure = UNRECORDED
            self._count("calls")
        else:
            super().note(kind, text, key)

    def _count(self, what: str) -> None:
        self.watch.count(what, self._own_calls + self._max_calls)
        if self.watch.counts[what] > self._own_calls + self._max_calls / 2:
            clock.pass_time(_SLOW_CALL)

    def _due(self, faults: list[Fault]) -> Fault | None:
        """Faults on one call strike its attempts in the order that they were given."""
        with self._counting:
            for fault in faults:
                if fault.times == ALWAYS or self.struck[fault] < fault.times:
                    self.struck[fault] += 1
                    return fault
                self.retried.add(fault)
        return None

    def _loop_for(self, request: Request) -> Fault | None:
        """The loop fault that has begun, which answers whatever that part of the target asks next."""
        for fault in [each for each in list(self.struck) if each.kind == LOOP]:
            call = self._known[fault.call]
            assert call.request and call.said
            same_api = (call.node, call.request.path, "chat") == (_node(), request.path, request.kind)
            if same_api and (
                offers_tools(request) if call.said.tool_calls else call.purpose == purpose_of(request)
            ):
                self.struck[fault] += 1
                return fault
        return None

    def _effect(self, fault: Fault) -> Effect:
        return self._known[fault.call].effects[fault.kind, fault.detail]

    def _strike(self, fault: Fault, request: Request, matches: list[Match]) -> Response:
        self._cursor.put_back(matches)
        call, effect = self._known[fault.call], self._effect(fault)
        if isinstance(effect, FakeReply) and call.response:
            effect = fake_response(effect, request, call.response, self.watch.counts["calls"])
        if isinstance(effect, Response) and effect.status < 400 and not effect.cut_off:
            assert call.recording is not None
            self.last_failure = None
            self.trace([replace(matches[0], recording=replace(call.recording, response=effect))], "replayed")
            return effect
        self.last_failure = fault.kind
        self.trace(matches[:1], "failed")
        if isinstance(effect, type):
            raise effect
        assert isinstance(effect, Response)
        return effect

    def _unrecorded(self, request: Request, match: Match) -> Response:
        if not self.struck:
            self.watch.count("misses", self._max_calls)
            raise self.miss(match)
        self.unrecorded.append(_node())
        self.last_failure = UNRECORDED
        self.trace([match], "failed")
        return error_response(request, 503, "The service is unavailable.")


class ProxiedFaultPlayer(FaultPlayer):
    """For a service in another process, which no exception can reach."""

    def play(self, request: Request, send: Send) -> Response:
        try:
            return super().play(request, send)
        except TimedOut:
            return error_response(request, 504, "The request timed out.")
        except (Dropped, Abandoned):
            raise SystemExit from None  # quietly ends this call's thread, which closes the connection


def _node() -> str:
    step = current_step.get()
    return step.node if step else ""


class _ToolFaults(StandIn):
    """Lets faults strike observed tools, whatever their framework."""

    def answer(self, call: ToolCall) -> Any:
        player = current_player.get()
        return None if isinstance(player, FaultPlayer) and player.skips_tool(call.name) else RUN


@cache
def strike_tools() -> None:
    stand_ins.insert(0, _ToolFaults())  # first, so that a fault also strikes a tool that another would answer
