"""A suite made ready for runs with faults."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from evalkit.core.case import Case
from evalkit.core.errors import EvalkitError, bad_input, suggest
from evalkit.core.scrubber import shortened
from evalkit.core.trace import ReportedTool
from evalkit.replay.cassette import Cassette
from evalkit.runner.loader import load_suite
from evalkit.runner.suite import LoadedSuite
from evalkit.runner.tools import unheld_problems
from evalkit.runner.trial import TrialRunner
from evalkit.settings.suite import Suite
from evalkit.stress import clock
from evalkit.stress.calls import FaultSite
from evalkit.stress.faults import LOOP, Address, Fault
from evalkit.stress.player import FaultPlayer, ProxiedFaultPlayer, strike_tools
from evalkit.stress.rules import Rules, Weakness
from evalkit.stress.timeouts import run_watched
from evalkit.stress.watchdog import MOST_SECONDS

_LONGEST_TEXT = 200
_BUSY_SECONDS = 3


@dataclass
class FaultTrial:
    trial: TrialRunner
    player: FaultPlayer
    weaknesses: list[Weakness]

    @property
    def was_slow(self) -> bool:
        return bool(self.player.watch.hang and self.player.watch.hang.slow)


@dataclass(eq=False)
class Seed:
    """A case as it runs in plain replay."""

    case: Case
    cassette: Cassette
    calls: dict[Address, FaultSite] = field(default_factory=dict)
    weaknesses: list[Weakness] = field(default_factory=list)  # those that it shows without any fault
    path: tuple[str, ...] = ()
    out_of_reach: set[str] = field(default_factory=set)  # tools that only a span reported
    busy: float = math.inf  # processor seconds

    @property
    def is_broken(self) -> bool:
        return any(each.kind in ("crash", "hang", "step_limit") for each in self.weaknesses)


class FaultRunner:
    def __init__(self, loaded: LoadedSuite) -> None:
        self.loaded = replace(loaded, harness=replace(loaded.harness, metrics=[]))
        self.suite = loaded.suite
        self.is_remote = loaded.suite.settings.proxy_port is not None
        with loaded.session.startup.active():
            self._rules = Rules(loaded.suite.settings.stress, loaded.suite.site, loaded.harness.reader)

    def case(self, id: str) -> Case:
        cases = {case.id: case for case in self.loaded.goldset}
        if id not in cases:
            raise bad_input(self.suite.name, f'there is no case "{id}"', suggest(id, cases))
        return cases[id]

    def seed(self, case: Case) -> Seed:
        return self.plain(case)[0]

    def plain(self, case: Case) -> tuple[Seed, FaultTrial]:
        """Raises if the case does not replay, since nothing could then be put down to a fault."""
        seed, started = Seed(case, self.loaded.session.store.cassette(case.id)), time.process_time()
        result = self.run(seed)
        if result.player.incidents:
            raise self._unreplayable(result)
        for problem in unheld_problems(result.trial, self.loaded):  # it would run for every fault
            raise EvalkitError(f"{self._place(case)}: {problem}")
        if result.trial.result.said:  # after a fault, what the user would say next has no recording
            seed.case = result.trial.as_scripted()
        seed.busy, seed.weaknesses = time.process_time() - started, result.weaknesses
        seed.calls = _numbered(result.player.seen, seed.cassette)
        ran = (tool for each in result.trial.result.outcomes for tool in each.trace.tools)
        seed.out_of_reach = {tool.name for tool in ran if isinstance(tool, ReportedTool)}
        seed.path = tuple(node for each in result.trial.result.outcomes for node in each.trace.path)
        return seed, result

    def run(self, seed: Seed, faults: Sequence[Fault] = ()) -> FaultTrial:
        """The result holds only the weaknesses that the case does not show in plain replay."""
        settings, session = self.suite.settings, self.loaded.session
        known = seed.calls if faults else None
        kind = ProxiedFaultPlayer if self.is_remote else FaultPlayer
        player = kind(session.store, session.network, seed.cassette, settings.stress.max_calls, known, faults)
        trial = TrialRunner(seed.case, self.loaded.harness, player)
        run_watched(trial, player.watch, settings.timeout, _BUSY_SECONDS + 3 * seed.busy)
        found = [self._fit_to_show(each) for each in self._weaknesses(trial, player)]
        return FaultTrial(
            trial, player, [each for each in dict.fromkeys(found) if each not in seed.weaknesses]
        )

    def strike(self, seed: Seed, faults: Sequence[Fault]) -> FaultTrial:
        result = self.run(seed, faults)
        if result.player.struck or result.was_slow:
            return result
        clock.advance(MOST_SECONDS)  # a circuit breaker or a cache may be keeping the target from the call
        return self.run(seed, faults)

    def aftermath(self, seed: Seed) -> list[Weakness]:
        """What earlier faults have left broken, such as a lock that is still held."""
        result = self.run(seed)
        if result.weaknesses and not result.was_slow:
            clock.advance(MOST_SECONDS)
            result = self.run(seed)
        return [replace(each, lasting=True) for each in result.weaknesses]

    def strike_or_raise(self, seed: Seed, faults: Sequence[Fault]) -> FaultTrial:
        """For faults that a user names, which may no longer fit the case."""
        for fault in faults:
            self._check_fits(fault, seed)
        result = self.strike(seed, faults)
        if result.player.incidents and not result.weaknesses:
            raise self._unreplayable(result)
        if not result.player.struck:
            cause = f"run again, the case does not make the call {faults[0].call}"
            raise bad_input(self._place(seed.case), cause, "Turn off any cache that the target keeps.")
        return result

    def problems(self) -> list[str]:
        strays = [f"outside any case, the target {each.text}" for each in self.loaded.session.incidents]
        return strays + self.loaded.harness.target.problems()

    def _weaknesses(self, trial: TrialRunner, player: FaultPlayer) -> Iterator[Weakness]:
        if hang := player.watch.hang:
            # Where a busy loop is caught is a matter of chance, so its file stands for it.
            where = hang.line.rpartition(":")[0] if hang.slow else (hang.line or hang.node)
            looped = any(fault.kind == LOOP for fault in player.struck)
            yield Weakness("hang", (where, hang.slow, looped), f"a hang: {hang.text}", hang.node, hang.line)
        elif not player.incidents:
            yield from self._rules.broken_by(trial, player.last_failure is not None)

    def _fit_to_show(self, weakness: Weakness) -> Weakness:
        return replace(weakness, text=shortened(" ".join(weakness.text.split()), _LONGEST_TEXT, "..."))

    def _check_fits(self, fault: Fault, seed: Seed) -> None:
        call = seed.calls.get(fault.call)
        if call is None:
            known = suggest(str(fault.call), map(str, seed.calls)) if seed.calls else "It makes none."
            raise bad_input(self._place(seed.case), f"the case makes no call {fault.call}", known)
        if (fault.kind, fault.detail) not in call.effects:
            known = suggest(fault.name, (each.name for each in call.faults(fault.call)))
            raise bad_input(self._place(seed.case), f'"{fault.name}" does not fit {fault.call}', known)

    def _unreplayable(self, result: FaultTrial) -> EvalkitError:
        incident = result.player.incidents[0]
        subject = f'node "{incident.node}"' if incident.node else "the target"
        text = f"{self._place(result.trial.case)}: without any fault, {subject} {incident.text}"
        if incident.kind == "miss":
            text += f"\nRecord it with:\n  evalkit record {self.suite.argument()}"
        return EvalkitError(text)

    def _place(self, case: Case) -> str:
        return f"{self.suite.name}/{case.id}"


@contextmanager
def open_fault_runner(suite: Suite) -> Iterator[FaultRunner]:
    clock.install()
    strike_tools()
    # Nothing is scored here, so no judge is loaded and no label is needed.
    unscored = replace(suite.with_settings(metrics=["steps"]), narrowed=True)
    with load_suite(unscored, detailed=True) as loaded:
        yield FaultRunner(replace(loaded, suite=suite))


def _numbered(seen: list[FaultSite], cassette: Cassette) -> dict[Address, FaultSite]:
    """In the cassette's order, which does not depend on how threads were timed."""
    positions = {recording: at for at, recording in enumerate(cassette.recordings)}
    later: set[object] = set()
    for call in reversed(seen):
        call.in_loop = call.what == "chat" and (call.node, call.purpose, call.turn) in later
        later.add((call.node, call.purpose, call.turn))
    distinct = {call.recording or call: call for call in reversed(seen)}
    counts: Counter[tuple[str, str]] = Counter()
    calls = {}
    for call in sorted(
        (call for call in seen if distinct[call.recording or call] is call),
        key=lambda call: (
            (positions[call.recording], "", "") if call.recording else (math.inf, call.node, call.what)
        ),
    ):
        counts[call.node, call.what] += 1
        calls[Address(call.node, call.what, counts[call.node, call.what])] = call
    return calls
