"""Forks the guard's supervisors from a small process, or each replay would start an interpreter for one."""

import os
import signal
import socket
import sys
from importlib import import_module
from pathlib import Path

REAL = "TEST_REAL_SUPERVISOR"  # where this is set, a command starts its supervisor as it does for a user


def start_server(unneeded):
    """Return the line on which to ask for a supervisor. Call it while this process is still small."""
    if sys.platform != "linux":
        return None
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    if os.fork():
        theirs.close()
        return ours
    try:
        ours.close()
        os.close(unneeded)
        with Path(os.devnull).open("r+b") as nothing:
            for place in range(3):
                os.dup2(nothing.fileno(), place)
        _serve(theirs)
    finally:
        os._exit(0)


def _serve(line):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for them
    while (request := socket.recv_fds(line, 16, 3))[0]:
        owner, descriptors = request[:2]
        import_module("evalkit.transports.guard.policy")
        supervisor = import_module("evalkit.transports.guard.supervisor")
        if not os.fork():
            line.close()
            supervisor.main(*descriptors, int(owner))
            return
        for each in descriptors:
            os.close(each)


def use(line):
    """Have this process ask on `line` where it would start a supervisor."""
    kernel, spawn = sys.modules.get("evalkit.transports.guard.kernel"), os.posix_spawn
    if line is None or kernel is None or REAL in os.environ:
        return
    start = kernel._START

    def ask_or_spawn(program, command, env, **options):
        if start not in command:
            return spawn(program, command, env, **options)
        given = [action[1] for action in options["file_actions"] if action[0] == os.POSIX_SPAWN_DUP2]
        try:
            socket.send_fds(line, [command[-1].encode()], given)
        except OSError as error:  # after which evalkit would go on without the kernel's guard
            raise AssertionError("The supervisors' server has ended.") from error
        return 0  # there is no child to wait for

    os.posix_spawn = ask_or_spawn
