"""Runs a job in a new process, which shares no import, cache or patch with this one."""

import copyreg
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import MappingProxyType
from typing import IO, Any, TypeVar

from evalkit.core.errors import EvalkitError
from evalkit.core.exits import set_exit_deadline
from evalkit.transports.guard import kernel

_Result = TypeVar("_Result")

# Not multiprocessing, which would run the caller's main script a second time.
_START = (
    "import os, pickle, sys; parent = os.fdopen(os.dup(0), 'rb'); sys.path[:] = pickle.load(parent); "
    f"import {__name__}; {__name__}.work(parent)"
)


def start_process(
    main: Callable[[IO[bytes]], None], import_path: Sequence[str] = (), **options: Any
) -> "subprocess.Popen[bytes]":
    """`main` is given what is written to the process's standard input, which the target cannot read."""
    command = [sys.executable, "-P", "-c", _START]
    child = kernel.run_unsealed(lambda: subprocess.Popen(command, stdin=subprocess.PIPE, **options))
    assert child.stdin is not None
    with suppress(BrokenPipeError):
        child.stdin.write(pickle.dumps(import_path or sys.path) + pickle.dumps(main))
        child.stdin.flush()
    return child


def in_new_process(
    job: Callable[[], _Result],
    *,
    quiet: bool = True,
    import_path: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
) -> _Result | None:
    """None if the target ended the process."""
    output = subprocess.DEVNULL if quiet else None
    env = {**os.environ, **variables} if variables else None
    with TemporaryDirectory() as folder:
        path = Path(folder, "result")
        main = partial(_do_job, job, path)
        with start_process(main, import_path, env=env, stdout=output, stderr=output) as child:
            try:
                child.wait()  # with the pipe still open: the child ends when it closes
            finally:
                child.kill()
        result: _Result | EvalkitError | None = pickle.loads(path.read_bytes()) if path.exists() else None
    if isinstance(result, EvalkitError):
        raise result
    return result


def work(parent: IO[bytes]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets Ctrl-C too, and ends this process
    kernel.own_process()
    copyreg.pickle(MappingProxyType, _as_dict)  # a Run holds some
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)  # a target that reads its input must not wait on the pipe
    try:
        pickle.load(parent)(parent)
    finally:
        set_exit_deadline(0)


def _do_job(job: Callable[[], object], path: Path, parent: IO[bytes]) -> None:
    _end_with_parent(parent, path.parent)
    try:
        path.write_bytes(pickle.dumps(job()))
    except EvalkitError as error:
        path.write_bytes(pickle.dumps(EvalkitError(str(error))))


def _as_dict(mapping: Any) -> Any:
    return dict, (dict(mapping),)


def _end_with_parent(parent: IO[bytes], folder: Path) -> None:
    """The system closes the parent's end of standard input however the parent ends, SIGKILL included."""
    real_exit = os._exit

    def wait() -> None:
        os.read(parent.fileno(), 1)
        shutil.rmtree(folder, ignore_errors=True)
        real_exit(1)

    threading.Thread(target=wait, name="evalkit-parent", daemon=True).start()
