"""How many cases a recording will need the model for."""

import multiprocessing
import os
import signal
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import NamedTuple

from evalkit.errors import EvalkitError
from evalkit.runner.bench import MissedAtImport, load_cases, open_bench
from evalkit.runner.running import run_cases
from evalkit.settings.suite import Suite


class Forecast(NamedTuple):
    name: str
    cases: int
    need_model: int
    exact: bool

    def __str__(self) -> str:
        bound = "" if self.exact else "up to "
        return f"{self.name}: {bound}{self.need_model:,} of {self.cases:,} case(s) need the model"


def forecast(suite: Suite, everything: bool) -> Forecast:
    # A service is one process for both passes, so a replay's misses could stay in its caches.
    if everything or suite.url or not any(suite.cassettes.glob("*.json")):
        return _upper_bound(suite)
    if suite.execution.on_ray:
        return _replay(suite)  # workers serve one run each
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_send_forecast, args=(suite, sender))
    process.start()
    sender.close()
    try:
        found: Forecast | EvalkitError = receiver.recv()
    except EOFError:
        return _upper_bound(suite)
    finally:
        process.kill()
        process.join()
    if isinstance(found, EvalkitError):
        raise found
    return found


def _upper_bound(suite: Suite) -> Forecast:
    cases = len(load_cases(suite))
    return Forecast(suite.name, cases, cases, exact=False)


def _send_forecast(suite: Suite, sender: Connection) -> None:
    """In a process of its own: a target may cache what it made of a miss, and then never ask again."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    try:
        sender.send(_replay(suite))
    except EvalkitError as error:
        sender.send(EvalkitError(str(error)))


def _replay(suite: Suite) -> Forecast:
    if not suite.execution.on_ray:
        suite = replace(suite, settings=suite.settings.model_copy(update={"jobs": None}))
    try:
        with open_bench(suite) as bench:
            run = run_cases(bench)
    except MissedAtImport:
        return _upper_bound(suite)
    # A case that something else cut short may need the model further on.
    causes = [result.incidents[0].kind for result in run.cases if result.incidents]
    return Forecast(suite.name, len(run.cases), len(causes), exact=set(causes) <= {"miss"})
