"""Runs a job on a suite in a new process, which shares no import, cache or patch with this one."""

import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from evalkit.errors import EvalkitError
from evalkit.exits import set_exit_deadline
from evalkit.settings.suite import Suite

_Result = TypeVar("_Result")

# Not multiprocessing, which would run the caller's main script a second time.
_START = (
    f"import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); import {__name__}; {__name__}.work()"
)


def in_new_process(
    job: Callable[[Suite], _Result], suite: Suite, *, quiet: bool = True, import_path: Sequence[str] = ()
) -> _Result | None:
    """None if the target ended the process."""
    output = subprocess.DEVNULL if quiet else None
    with TemporaryDirectory() as folder:
        path = Path(folder, "result")
        orders = pickle.dumps(import_path or sys.path) + pickle.dumps((job, suite, path))
        subprocess.run([sys.executable, "-P", "-c", _START], input=orders, stdout=output, stderr=output)
        result: _Result | EvalkitError | None = pickle.loads(path.read_bytes()) if path.exists() else None
    if isinstance(result, EvalkitError):
        raise result
    return result


def work() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets Ctrl-C too, and ends this process
    job, suite, path = pickle.load(sys.stdin.buffer)
    try:
        path.write_bytes(pickle.dumps(job(suite)))
    except EvalkitError as error:
        path.write_bytes(pickle.dumps(EvalkitError(str(error))))
    finally:
        set_exit_deadline(0)
