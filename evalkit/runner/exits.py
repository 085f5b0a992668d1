"""Keeps a target from ending the process with a status of its own choosing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn


@contextmanager
def exits_as_exceptions() -> Iterator[None]:
    """`os._exit(0)` in a target would be a green build. Children that it forks still need the real one."""
    real_exit, own_process = os._exit, os.getpid()

    def exit_or_raise(status: int) -> NoReturn:
        if os.getpid() != own_process:
            real_exit(status)
        raise SystemExit(status)

    os._exit = exit_or_raise
    try:
        yield
    finally:
        os._exit = real_exit
