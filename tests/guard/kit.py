"""What the guard's tests share: a server that counts its visitors, and a suite of ways to reach it."""

import json
import socket
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from evalkit.transports.guard import seccomp

AGENT = Path(__file__).with_name("reaching.py")
needs_kernel = pytest.mark.skipif(seccomp.machine() is None, reason="the kernel's guard is for Linux")

# Runs evalkit as a strict container does: under a filter that forbids any further one.
WITHOUT_KERNEL = """
import ctypes, runpy, struct
from evalkit.transports.guard import seccomp

if calls := seccomp.machine():
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, calls.seccomp), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc, zero = ctypes.CDLL(None), ctypes.c_ulong(0)
    assert libc.prctl(38, ctypes.c_ulong(1), zero, zero, zero) == 0
    assert libc.prctl(22, ctypes.c_ulong(2), struct.pack("HP", 4, ctypes.addressof(code))) == 0
runpy.run_module("evalkit", run_name="__main__")
"""


class Listener:
    """Takes connections and datagrams on one port of loopback, or connections at a path."""

    def __init__(self, path=None):
        self.path = path and str(path)
        if path:
            self._stream, self._packets = socket.create_server(self.path, family=socket.AF_UNIX), None
        else:
            self._stream, self._packets = _on_one_port()
            self.port = self._stream.getsockname()[1]
            self._packets.setblocking(False)
        self._stream.setblocking(False)

    def visits(self):
        """How many there were since it was last asked."""
        count = 0
        with suppress(BlockingIOError):
            while True:
                self._stream.accept()[0].close()
                count += 1
        with suppress(BlockingIOError):
            while self._packets and self._packets.recv(9):
                count += 1
        return count

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in filter(None, (self._stream, self._packets)):
            each.close()


def _on_one_port():
    while True:
        stream, packets = socket.create_server(("127.0.0.1", 0)), socket.socket(type=socket.SOCK_DGRAM)
        try:
            packets.bind(stream.getsockname())
        except OSError:
            stream.close(), packets.close()
        else:
            return stream, packets


def write_suite(project, cases, *, hides=True, agent=AGENT, **settings):
    """`cases` has each case's way and argument by its id. An id alone, with an argument, is its own way."""
    project.write("agent.py", agent.read_text())
    inputs = {name: [*(how if isinstance(how, tuple) else (name, how)), hides] for name, how in cases.items()}
    rows = [
        {"id": name, "input": json.dumps(each), "expected": {"answer": "done"}}
        for name, each in inputs.items()
    ]
    project.goldset("suite", rows)
    lines = [f"{name} = {json.dumps(value)}" for name, value in {"target": "agent:run", **settings}.items()]
    project.write("evalkit.toml", "\n".join(["[suites.suite]", *lines, ""]))


def run_without_kernel(project, *arguments):
    return project.forked(
        "-c", WITHOUT_KERNEL if sys.platform == "linux" else "import evalkit.__main__", *arguments
    )


def refused(finished):
    """The ids of the cases that made the run invalid."""
    assert finished.code == 2, finished.text
    return set(finished.suite["unscored"])
