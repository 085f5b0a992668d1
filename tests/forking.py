"""Runs `evalkit` in a fork of a process that has it loaded, as most of a small command's time is its start.

Usage: forking.py MODULE...   Each line of input is a job, and is answered with its exit code.
"""

import json
import os
import signal
import sys
from importlib import import_module

TIMEOUT = 300


def become(job):
    os.chdir(job["cwd"])
    os.environ.clear()
    os.environ.update(job["env"])
    for descriptor, (path, flags) in enumerate(
        [(os.devnull, os.O_RDONLY), *((p, os.O_WRONLY) for p in job["files"])]
    ):
        os.dup2(os.open(path, flags), descriptor)
    sys.argv = ["evalkit", *job["arguments"]]
    signal.alarm(TIMEOUT)
    import_module("evalkit.cli").main()


if __name__ == "__main__":
    for module in sys.argv[1:]:
        import_module(module)
    for line in sys.stdin:
        child = os.fork()
        if not child:
            become(json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
