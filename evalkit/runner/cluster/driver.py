"""Hands batches of cases to workers, replaces the workers that die, and gathers one Run."""

from collections import Counter, deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count, islice
from math import ceil
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayError

from evalkit.core.case import Case
from evalkit.core.errors import EvalkitError, bad_input
from evalkit.core.run import CaseResult, Run
from evalkit.core.trace import Incident
from evalkit.replay.player import Mode
from evalkit.runner.cases import Watcher, conclude
from evalkit.runner.cluster.cassettes import Carrier
from evalkit.runner.cluster.connection import OPTION, worker_variables
from evalkit.runner.cluster.hub import Hub
from evalkit.runner.cluster.worker import Orders, Worker
from evalkit.runner.rate_limits import LIVE_JOBS
from evalkit.runner.spellings import join_spellings
from evalkit.runner.suite import LoadedSuite

_TRIES = 3
_MOST_CASES_LOST = 5
_LARGEST_BATCH = 1000
_BATCHES_EACH = 8  # so that workers finish at about the same time
_COLLECT_EVERY = 0.2
_SECONDS_TO_CLOSE = 3
_LOST = f"its Ray worker died {_TRIES} times. Run it without {OPTION} to see why."


def run_on_cluster(
    loaded: LoadedSuite, cases: Iterable[Case] | None, mode: Mode, watch: Watcher | None
) -> Run:
    carrier = Carrier(loaded.session.store)
    run = _Round(loaded, mode, carrier, watch).run(loaded.cases if cases is None else cases)
    # Calls that rest on the shared reply which was not kept are recorded again, by workers that start anew.
    for _ in range(_TRIES if cases is None else 0):
        if carrier.disagreed:
            carrier.disagreed = False
            paid = Counter({key: number for key, number in run.calls.items() if key[0] == "live"})
            run = _Round(loaded, Mode.RECORD, carrier, None).run(loaded.cases)
            run.calls += paid
    if carrier.disagreed:
        run.problems.append("workers got different replies to a shared call. Run the command again")
    join_spellings(run)
    return conclude(run, loaded)


@dataclass
class _Hand:
    name: str
    actor: Any
    batch: list[Case] = field(default_factory=list)  # empty while it starts


class _Round:
    def __init__(self, loaded: LoadedSuite, mode: Mode, carrier: Carrier, watch: Watcher | None) -> None:
        self._suite, self._mode, self._carrier, self._watch = loaded.suite, mode, carrier, watch
        cpus, size = max(1, int(ray.cluster_resources().get("CPU", 1))), len(loaded.goldset)
        jobs = loaded.suite.settings.jobs or (cpus if mode is Mode.REPLAY else LIVE_JOBS)
        self._workers = max(1, min(jobs, cpus, size))
        threads = 1 if mode is Mode.REPLAY else ceil(jobs / self._workers)
        largest = _LARGEST_BATCH if mode is Mode.REPLAY else _BATCHES_EACH * threads
        self._batch_size = min(largest, threads * ceil(size / (self._workers * _BATCHES_EACH)))
        self._hub: Any = None
        if mode is not Mode.REPLAY:
            self._hub = ray.remote(Hub).options(num_cpus=0).remote(loaded.suite.execution.allowance)
        outline = replace(loaded.goldset, _cases=())
        self._orders = Orders(loaded.suite, outline, mode, loaded.detailed, loaded.priced, threads, self._hub)
        self._variables = worker_variables(loaded.suite.cassettes, loaded.suite.execution.worker_env, mode)
        self._names = map(str, count())
        self._busy: dict[Any, _Hand] = {}  # by the result that is awaited
        self._idle: list[_Hand] = []
        self._deaths: Counter[str | None] = Counter()  # by case, and None for starts in a row
        self._lost: list[Case] = []
        self._run = Run(loaded.suite.name)
        self._has_started = False

    def run(self, cases: Iterable[Case]) -> Run:
        self._waiting = iter(cases)
        self._queue = deque([[first] for first in islice(self._waiting, 1)])
        try:
            try:
                while self._hand_out():
                    done, _ = ray.wait(list(self._busy), timeout=_COLLECT_EVERY)
                    self._collect()
                    for awaited in done:
                        self._receive(awaited, self._busy.pop(awaited))
            finally:
                self._dismiss()
        except RayError as error:
            cause = f"the cluster failed ({str(error).strip().splitlines()[-1]})"
            next_step = "Check that its machines have the project's dependencies, and run the command again."
            raise bad_input(OPTION, cause, next_step) from None
        self._run.cases += [self._unscored(case) for case in self._lost]
        return self._run

    def _hand_out(self) -> bool:
        """False once nothing is left to do."""
        while self._refill() and self._idle:
            hand = self._idle.pop()
            hand.batch = self._queue.popleft()
            files = {} if self._mode is Mode.LIVE else self._carrier.files(hand.batch, self._mode)
            self._busy[hand.actor.run.remote(hand.batch, files)] = hand
        # The first case is recorded alone, so that whatever the target builds on first use is built once.
        alone = self._mode in (Mode.RECORD, Mode.RECORD_ALL) and not self._run.cases
        while self._queue and len(self._busy) < (1 if alone else self._workers):
            hand = _Hand(next(self._names), ray.remote(Worker).options(num_cpus=1).remote())
            shared = self._carrier.shared(self._mode)
            self._busy[hand.actor.open.remote(hand.name, self._orders, self._variables, shared)] = hand
        return bool(self._queue) or any(hand.batch for hand in self._busy.values())

    def _refill(self) -> bool:
        if not self._queue and (batch := list(islice(self._waiting, self._batch_size))):
            self._queue.append(batch)
        return bool(self._queue)

    def _collect(self) -> None:
        if self._hub is not None:
            parcels, self._suite.execution.allowance.spent = ray.get(self._hub.collect.remote())
            for parcel in parcels:
                self._carrier.store(parcel, self._mode)

    def _receive(self, awaited: Any, hand: _Hand) -> None:
        try:
            answer = ray.get(awaited)
        except (RayActorError, OutOfMemoryError):
            self._bury(hand)
            return
        self._idle.append(hand)
        if isinstance(answer, EvalkitError):
            raise answer
        if hand.batch:
            self._add(answer)
            return
        del self._deaths[None]
        # Every worker replays the import's calls, and one process would have done so once.
        self._run.calls.update({k: n for k, n in answer.items() if k[0] == "live" or not self._has_started})
        self._has_started = True

    def _bury(self, hand: _Hand) -> None:
        """Its cases run again one at a time, which finds the one that is to blame, if any is."""
        ray.kill(hand.actor)
        if self._hub is not None:
            self._hub.forget.remote(hand.name)
        self._deaths.update([case.id for case in hand.batch] if hand.batch else [None])
        self._lost += [case for case in hand.batch if self._deaths[case.id] >= _TRIES]
        self._queue.extend([case] for case in hand.batch if self._deaths[case.id] < _TRIES)
        if len(self._lost) > _MOST_CASES_LOST or self._deaths[None] >= _TRIES:
            next_step = f"Run the suite without {OPTION} to see why, or look in Ray's logs."
            raise bad_input(self._suite.name, "Ray's workers keep dying", next_step)

    def _add(self, part: Run) -> None:
        self._run.add(part)
        if self._watch is not None:
            for result in part.cases:
                self._watch(result, [])

    def _unscored(self, case: Case) -> CaseResult:
        result = CaseResult(case.id, case.fingerprint(), {}, case.tags, case.must_pass)
        result.unscored = dict.fromkeys(self._run.metrics, "its worker died")
        result.incidents = (Incident("damaged", None, _LOST),)
        return result

    def _dismiss(self) -> None:
        """On Ctrl-C too: start nothing more, and save what has been recorded."""
        for hand in self._busy.values():
            ray.kill(hand.actor)
        with suppress(RayError):
            ray.get([hand.actor.close.remote() for hand in self._idle], timeout=_SECONDS_TO_CLOSE)
        for hand in self._idle:
            ray.kill(hand.actor)
        self._collect()
        if self._hub is not None:
            ray.kill(self._hub)
