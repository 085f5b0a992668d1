"""Asks a fork server to run a Python command line. It imports next to nothing, so that it starts quickly."""

import _signal
import _socket
import marshal
import os
import sys


def start(address, job, streams):
    """Return the line on which the exit code will come. The fork is killed if that closes first."""
    line = _socket.socket(_socket.AF_UNIX)
    line.connect(address)
    packed = b"".join(each.to_bytes(4, sys.byteorder) for each in streams)
    line.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)])
    line.sendall(marshal.dumps(job))
    return line


def exit_code(line):
    answer = line.recv(16)
    assert answer, "The fork server has ended."
    return int(answer)


def stand_in(address, helpers, *arguments):
    """Be the child that a program waits for or kills, while a fork runs `python ARGUMENTS` in its place."""
    _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
    folder = os.getcwd()  # noqa: PTH109
    job = {"arguments": [*arguments, *sys.argv[1:]], "cwd": folder, "env": {**os.environ}, "helpers": helpers}
    line = start(address, job, range(3))
    for passed_on in (_signal.SIGINT, _signal.SIGTERM):
        _signal.signal(passed_on, lambda number, _: line.send(bytes([number])))
    status = exit_code(line)
    if status < 0:
        os.kill(os.getpid(), _signal.SIGKILL)
    os._exit(status)
