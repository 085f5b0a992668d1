"""Replays a large suite in several processes, since threads share one interpreter and take turns."""

import os
import pickle
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import islice
from queue import LifoQueue, SimpleQueue
from typing import IO, Any, NoReturn

from evalkit.core.case import Case
from evalkit.core.errors import EvalkitError
from evalkit.core.run import Run
from evalkit.core.scrubber import output
from evalkit.goldset import GoldSet
from evalkit.goldset.columns import Columns
from evalkit.metrics.metric import Metric
from evalkit.replay.player import Mode
from evalkit.runner.cases import Watcher, conclude, outside_cases, run_part
from evalkit.runner.isolation import start_process
from evalkit.runner.suite import LoadedSuite
from evalkit.settings.site import Site

FEWEST_EACH = 250  # trials. Fewer seldom repay importing the target once more.
_BATCHES_EACH = 32  # so that workers finish at about the same time
_SMALLEST_BATCH, _LARGEST_BATCH = 20, 1000
_SECONDS_TO_END = 5


def process_count(goldset: GoldSet, trials: int, jobs: int) -> int:
    """How many processes should replay the suite. Below 2, it runs on threads."""
    if goldset.spellings:  # how a name is spelled is settled with all the cases' traces at hand
        return 1
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(jobs, cpus, trials // FEWEST_EACH)


@contextmanager
def load_in_processes(
    load: Callable[[], AbstractContextManager[LoadedSuite]], count: int, site: Site
) -> Iterator[tuple[list[Metric], Callable[..., Run]] | None]:
    """Call `load` in each worker. Gives the suite's metrics, and what stands in for `run_cases`.

    Gives None if a worker cannot import the target, as when it takes a port or a lock that another holds.
    """
    with ExitStack() as exits:
        # Entered first, so that on Ctrl-C the workers have been ended before its threads are waited for.
        waiters = exits.enter_context(ThreadPoolExecutor(count))
        workers = [exits.enter_context(closing(_Worker(site))) for _ in range(count)]
        loading = [waiters.submit(worker.ask, load) for worker in workers]
        metrics = [future.result() for future in loading]
        if None not in metrics:
            yield metrics[0], partial(_run, workers, waiters)
        for worker in workers:
            worker.finish()
    if None in metrics:
        yield None


def _run(
    workers: list["_Worker"],
    waiters: ThreadPoolExecutor,
    loaded: LoadedSuite,
    cases: Iterable[Case] | None,
    mode: Mode,
    watch: Watcher | None,
) -> Run:
    """Batches are added in the gold set's order, whichever ends first, so the run is that of one job."""
    idle = LifoQueue[_Worker]()
    for worker in workers:
        idle.put(worker)

    def replay(batch: list[Case]) -> tuple[Run, Columns]:
        worker = idle.get()
        try:
            answer: tuple[Run, Columns] = worker.ask(_replay, batch, loaded.goldset.columns)
            return answer
        finally:
            idle.put(worker)

    size = len(loaded.suite.only or loaded.goldset) // (len(workers) * _BATCHES_EACH)
    size = min(max(size, _SMALLEST_BATCH, loaded.suite.settings.jobs or 1), _LARGEST_BATCH)
    waiting = iter(loaded.cases if cases is None else cases)
    sent = (waiters.submit(replay, batch) for batch in iter(lambda: list(islice(waiting, size)), []))
    under_way: deque[Future[tuple[Run, Columns]]] = deque(islice(sent, 4 * len(workers)))
    run, answered = Run(loaded.suite.name), []
    while under_way:
        part, columns = under_way.popleft().result()
        under_way.extend(islice(sent, 1))
        run.add(part)
        answered.append(columns)
        if watch is not None:
            for result in part.cases:
                watch(result, [])
    for worker in workers:
        rest, credentials = worker.ask(_wind_up)
        for value, surely in credentials.items():
            output.scrubber.learn(value, surely=surely)
        if worker is not workers[0]:
            rest.calls.clear()  # each replayed the import's calls, and one process would have done so once
        run.add(rest)
    for columns in answered:
        loaded.goldset.columns.note_reads_of(columns)
    return conclude(run, loaded)


class _Worker:
    """The parent's end of one process. It asks on that one's standard input, and reads its output."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._process = start_process(_serve, stdout=subprocess.PIPE)

    def ask(self, *question: Any) -> Any:
        assert self._process.stdin is not None and self._process.stdout is not None
        try:
            self._process.stdin.write(pickle.dumps(question))
            self._process.stdin.flush()
            answer = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            cause = "a process that was running its cases died, so some were not scored"
            raise self._site.error(cause, "Run it with --jobs 1 to see why.") from None
        if isinstance(answer, EvalkitError):
            raise answer
        return answer

    def finish(self) -> None:
        """Let it close the target, and run what that has left to do at exit."""
        with suppress(EvalkitError, subprocess.TimeoutExpired):
            self.ask()
            self._process.wait(_SECONDS_TO_END)

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:  # which closes its pipes
            pass


def _serve(parent: IO[bytes]) -> None:
    """In the worker: load the suite, then answer questions until an empty one comes."""
    answers, questions = _take_standard_output(), _read_ahead(parent)

    def answer(value: object) -> None:
        answers.write(pickle.dumps(value))
        answers.flush()

    [load] = questions()
    with ExitStack() as exits:
        try:
            loaded = exits.enter_context(load())
            answer([Metric(m.name, _scored_elsewhere, m.label, kind=m.kind) for m in loaded.harness.metrics])
        except EvalkitError:
            answer(None)
        while question := questions():
            try:
                answer(question[0](loaded, *question[1:]))
            except EvalkitError as error:
                answer(EvalkitError(str(error)))
    answer(None)


def _replay(loaded: LoadedSuite, cases: list[Case], columns: Columns) -> tuple[Run, Columns]:
    """`columns` came with these cases, and so notes what is read of their metadata."""
    return run_part(loaded, cases, Mode.REPLAY, None), columns


def _wind_up(loaded: LoadedSuite) -> tuple[Run, dict[str, bool]]:
    """The parent writes the reports, so it has to know the credentials that were met here."""
    output.scrubber.learn_environment()
    return outside_cases(loaded), output.scrubber.learnt()


def _scored_elsewhere(*_: object) -> NoReturn:
    raise NotImplementedError


def _take_standard_output() -> IO[bytes]:
    """From now on, what the target prints goes to standard error."""
    answers = os.dup(1)
    os.dup2(2, 1)
    if hasattr(os, "register_at_fork"):  # a fork that held the pipe open would hide this process's death
        os.register_at_fork(after_in_child=lambda: os.dup2(2, answers, inheritable=False))
    return os.fdopen(answers, "wb", closefd=False)


def _read_ahead(parent: IO[bytes]) -> Callable[[], Any]:
    """Read on a thread, which ends the process as soon as the parent is gone."""
    questions, real_exit = SimpleQueue[Any](), os._exit

    def read() -> None:
        try:
            while True:
                questions.put(pickle.load(parent))
        finally:
            real_exit(1)

    threading.Thread(target=read, name="evalkit-parent", daemon=True).start()
    return questions.get
