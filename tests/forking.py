"""A fork server: runs Python commands in forks of a process that has their libraries loaded.

Loading is most of a small run's time. The processes that evalkit starts for itself, such as `accept`'s second
replay, are forks of another server, so that they share nothing with the command, not even a hash seed.
"""

import atexit
import gc
import io
import marshal
import os
import runpy
import select
import selectors
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, suppress
from importlib import import_module, reload
from pathlib import Path

from tests import fork_supervisors
from tests.fork_client import exit_code, start
from tests.fork_patterns import Patterns

TIMEOUT = 300
_ROOT = str(Path(__file__).parent.parent)


def start_server(address, preload, argument, env=None):
    """It calls `preload`, a "module:function", at its first job, and ends when its input closes."""
    code = (
        f"import select, sys; sys.path.insert(0, {_ROOT!r}); listener = int(sys.argv[1])\n"
        "if 0 not in select.select([0, listener], [], [])[0]:\n"
        "    from tests.forking import serve; serve(listener, *sys.argv[2:])"
    )
    with socket.create_server(str(address), family=socket.AF_UNIX) as listener:
        command = [sys.executable, "-P", "-c", code, str(listener.fileno()), preload, str(argument)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen(command, pass_fds=[listener.fileno()], env=env, **pipes)


def run(address, arguments, cwd, env, helpers):
    """Return the exit code, output and errors of `python ARGUMENTS`. `helpers` is the other server."""
    env = {name: str(value) for name, value in env.items()}
    job = {"arguments": [*map(str, arguments)], "cwd": str(cwd), "env": env, "helpers": str(helpers)}
    (out, their_out), (err, their_err) = os.pipe(), os.pipe()
    printed = {out: bytearray(), err: bytearray()}
    with ExitStack() as stack:
        nothing = os.open(os.devnull, os.O_RDONLY)
        for each in (nothing, out, their_out, err, their_err):
            stack.callback(os.close, each)
        line = stack.enter_context(closing(start(str(address), job, [nothing, their_out, their_err])))
        with selectors.DefaultSelector() as selector:
            for each in (out, err, line):
                selector.register(each, selectors.EVENT_READ)
            # Until it has ended and its pipes are empty. A process that it left may keep them open.
            while ready := [key.fd for key, _ in selector.select() if key.fd in printed]:
                for each in ready:
                    printed[each] += os.read(each, 1 << 16)
        texts = (io.TextIOWrapper(io.BytesIO(each), "utf-8").read() for each in printed.values())
        return exit_code(line), *texts


def stand_in_code(address, helpers, *arguments):
    """Code for `python -c` that has a fork run `python ARGUMENTS`, with its streams and further arguments."""
    call = f"stand_in(*{[str(address), str(helpers), *arguments]!r})"
    return f"import sys; sys.path.insert(0, {_ROOT!r}); from tests.fork_client import stand_in; {call}"


def helper_code(helpers, code):
    return stand_in_code(helpers, helpers, "-P", "-c", code)


def serve(descriptor, preload, argument):
    del sys.path[0]  # it was there for these tests, and the evalkit under test may be another
    supervisors = fork_supervisors.start_server(unneeded=descriptor)
    gc.disable()
    patterns = Patterns()
    module, _, function = preload.partition(":")
    getattr(import_module(module), function)(argument)
    gc.freeze()  # or a fork's first collection would copy every page
    gc.enable()
    listener = socket.socket(fileno=descriptor)
    address = listener.getsockname()
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    forks = {}  # each one's process id, by the line to its client
    while 0 not in (ready := select.select([0, listener, woken, patterns, *forks], [], [])[0]):
        if patterns in ready:
            patterns.learn()
        if listener in ready:
            line = listener.accept()[0]
            job, streams = _receive(line)
            if not (child := os.fork()):
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for each in (listener, woken, waker, line, *forks):
                    each.close()
                _become(job, streams, address, supervisors, patterns)
            forks[line] = child
            for each in streams:
                os.close(each)
        if woken in ready:
            woken.recv(4096)
        gone = [line for line, child in forks.items() if line in ready and not _pass_signals(line, child)]
        _reap(forks, abandoned=gone)
    _reap(forks, abandoned=[*forks])
    os._exit(0)


def _pass_signals(line, child):
    """Give the fork the signals that its client got. False if the client is gone."""
    with suppress(OSError):
        for number in (numbers := line.recv(16)):
            os.kill(child, number)
        return bool(numbers)
    return False


def _receive(line):
    streams = socket.recv_fds(line, 1, 3)[1]
    with line.makefile("rb") as file, suppress(EOFError):
        return marshal.load(file), streams
    return None, streams  # the client was killed


def _reap(forks, abandoned):
    for line, child in list(forks.items()):
        if line in abandoned:
            os.kill(child, signal.SIGKILL)
        ended, status = os.waitpid(child, 0 if line in abandoned else os.WNOHANG)
        if ended:
            del forks[line]
            with line, suppress(OSError):
                line.sendall(b"%d" % os.waitstatus_to_exitcode(status))


def _become(job, streams, address, supervisors, patterns):
    if job is None:
        os._exit(1)
    for place, descriptor in enumerate(streams):
        os.dup2(descriptor, place)
        os.close(descriptor)
    os.chdir(job["cwd"])
    os.environ.clear()
    os.environ.update(job["env"])
    _add_to_path(os.environ.get("PYTHONPATH", "").split(os.pathsep))
    _fork_helpers(address, job["helpers"])
    fork_supervisors.use(supervisors)
    signal.alarm(TIMEOUT)
    patterns.begin()
    code = 0
    try:
        _interpret(*job["arguments"])
    except SystemExit as ending:
        if not isinstance(ending.code, int | None):
            raise
        code = ending.code
    # End as Python does, but without freeing the modules, which would take longer than the command did.
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    patterns.tell()
    os._exit(code or 0)


def _add_to_path(folders):
    if added := [folder for folder in folders if folder and folder not in sys.path]:
        sys.path[:0] = added
        if "evalkit.core.plugins" in sys.modules:  # it has not seen the plug-ins in those folders
            reload(sys.modules["evalkit.core.plugins"])


def _fork_helpers(own, helpers):
    """Older versions, which the truth benchmark also runs, have no such module."""
    if isolation := sys.modules.get("evalkit.runner.isolation"):
        isolation._START = helper_code(helpers, isolation._START)
    if execnet := sys.modules.get("execnet.gateway_io"):  # which starts xdist's workers
        execnet.popen_bootstrapline = stand_in_code(own, helpers, "-c", execnet.popen_bootstrapline)


def _interpret(*arguments):
    is_safe = arguments[0] == "-P"
    first, *rest = arguments[is_safe:]
    if not is_safe:
        sys.path.insert(0, {"-c": "", "-m": str(Path.cwd())}.get(first, str(Path(first).resolve().parent)))
    if first == "-m":
        sys.argv = rest
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    elif first == "-c":
        sys.argv = [first, *rest[1:]]
        exec(rest[0], vars(sys.modules["__main__"]))
    else:
        sys.argv = [first, *rest]
        runpy.run_path(first, run_name="__main__")
