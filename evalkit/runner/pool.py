"""Runs cases on threads, and gives up on those that hang."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msgspec import Struct

from evalkit.core.case import Case
from evalkit.runner.interrupts import Abandoned, abandon_blocked_loops, interrupt
from evalkit.runner.trial import TrialRunner
from evalkit.targets.main_thread import act_as_main_thread

_LOOKS_PER_TIMEOUT = 100  # each look for a case that hangs interrupts those that run
_SHORTEST_WAIT, _LONGEST_WAIT = 0.05, 0.5


class _Job(Struct, eq=False):
    case: Case
    trials: list[TrialRunner] = []  # those that are over
    running: TrialRunner | None = None
    thread: int = 0


@dataclass
class Pool:
    """Threads, not processes: a target's clients, caches and indexes are built once."""

    new_trial: Callable[[Case, int], TrialRunner]
    on_done: Callable[[Case, list[TrialRunner]], None]  # called for one case at a time
    jobs: Callable[[], int]  # how many cases may run at once for now
    repeat: Callable[[Case], int]
    timeout: float

    def run(self, cases: Iterable[Case]) -> None:
        self._waiting = (_Job(case) for case in cases)
        self._second_goes: list[_Job] = []
        self._drain(self.jobs)
        self._waiting = (_Job(job.case, job.trials) for job in self._second_goes)
        self._drain(lambda: 1)

    def _drain(self, jobs: Callable[[], int]) -> None:
        self._lock = threading.Lock()
        self._changed = threading.Event()
        self._busy: set[_Job] = set()
        self._resumed: list[_Job] = []
        self._workers: set[threading.Thread] = set()
        self._failure: BaseException | None = None
        self._exhausted, self._is_first = False, True
        wait = min(max(self.timeout / _LOOKS_PER_TIMEOUT, _SHORTEST_WAIT), _LONGEST_WAIT)
        try:
            while self._failure is None and (self._staff(jobs()) or self._busy):
                self._changed.wait(wait)
                self._changed.clear()
                self._give_up_on_overdue()
        finally:
            self._stop()
        if self._failure is not None:
            raise self._failure

    def _staff(self, jobs: int) -> bool:
        with self._lock:
            while len(self._workers) < jobs and (self._resumed or not self._exhausted):
                worker = threading.Thread(target=self._work, name="evalkit-case", daemon=True)
                self._workers.add(worker)
                worker.start()
            return bool(self._workers)

    def _work(self) -> None:
        try:
            job = self._take()
            while job is not None and self._finish(job):
                job = self._take()
        except Abandoned:
            pass
        except BaseException as error:
            self._failure = error
        finally:
            with self._lock:
                self._workers.discard(threading.current_thread())
            self._changed.set()

    def _take(self) -> _Job | None:
        with self._lock:
            job = (
                self._resumed.pop()
                if self._resumed
                else None
                if self._exhausted
                else next(self._waiting, None)
            )
            if job is None:
                self._exhausted = True
            else:
                job.thread = threading.get_ident()
                self._busy.add(job)
            return job

    def _finish(self, job: _Job) -> bool:
        """Run the job's remaining trials. False if it was taken away meanwhile."""
        for number in range(len(job.trials), self.repeat(job.case)):
            job.running = trial = self.new_trial(job.case, number)
            act_as_main_thread()
            trial.run()
            with self._lock:
                if job not in self._busy:
                    return False
                job.running = None
                job.trials.append(trial)
        with self._lock:
            self.on_done(job.case, job.trials)
            self._busy.discard(job)
            if self._is_first:  # after which more may run at once
                self._is_first = False
                self._changed.set()
        return True

    def _give_up_on_overdue(self) -> None:
        with self._lock:
            overdue = [job for job in self._busy if job.running and job.running.is_overdue(self.timeout)]
            if not overdue:
                return
            # One blocking call in an async target holds up all the others, and they are not to blame.
            blocked = abandon_blocked_loops() and len(self._busy) > 1
            for job in [each for each in self._busy if each.running] if blocked else overdue:
                assert job.running is not None
                crashed = job.running.timed_out(self.timeout)
                self._abandon(job)
                if blocked:
                    self._second_goes.append(job)
                else:
                    self._resumed.append(_Job(job.case, [*job.trials, crashed]))

    def _abandon(self, job: _Job) -> None:
        self._busy.discard(job)
        self._workers = {worker for worker in self._workers if worker.ident != job.thread}
        interrupt(job.thread)

    def _stop(self) -> None:
        """On Ctrl-C too: start nothing more, and save what the running cases have recorded."""
        with self._lock:
            self._exhausted = True
            self._resumed.clear()
            for job in self._busy:
                if job.running is not None:
                    job.running.player.close()
            self._busy.clear()
