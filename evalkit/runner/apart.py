"""Runs a job on a suite in a new process, so that what the target imports and caches leaves no trace here."""

import multiprocessing
import os
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TypeVar

from evalkit.errors import EvalkitError
from evalkit.settings.suite import Suite

_Result = TypeVar("_Result")


def in_new_process(job: Callable[[Suite], _Result], suite: Suite) -> _Result | None:
    """None if the target ended the process. Whatever it prints is dropped."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_send_result, args=(job, suite, sender))
    process.start()
    sender.close()
    try:
        result: _Result | EvalkitError = receiver.recv()
    except EOFError:
        return None
    finally:
        process.kill()  # a target may have left a thread that never ends
        process.join()
    if isinstance(result, EvalkitError):
        raise result
    return result


def _send_result(job: Callable[[Suite], object], suite: Suite, sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets Ctrl-C too, and ends this process
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    try:
        sender.send(job(suite))
    except EvalkitError as error:
        sender.send(EvalkitError(str(error)))
