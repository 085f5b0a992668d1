"""Puts a check in front of a library's function, or of one of Python's audit events."""

import sys
from collections.abc import Callable, Iterable
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any

from evalkit.replay.context import find_player

Check = Callable[[str, tuple[Any, ...]], None]

_checks: dict[str, Check] = {}  # by audit event


def on_audit(events: Iterable[str], check: Check) -> None:
    """Have `check` see these audit events. There is one hook for all, since Python calls it very often."""
    if not _checks:
        sys.addaudithook(_audit)
    _checks.update(dict.fromkeys(events, check))


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _checks:
        _checks[event](event, arguments)


def before(owner: Any, name: str, check: Callable[..., object]) -> None:
    """Have `check` see the arguments of a function first. A version of a library may lack the function."""
    if (original := getattr(owner, name, None)) is None:
        return

    @wraps(original)
    def checked(*arguments: Any, **named: Any) -> Any:
        if find_player() is not None:
            check(*arguments, **named)
        return original(*arguments, **named)

    @wraps(original)
    async def checked_async(*arguments: Any, **named: Any) -> Any:
        return await checked(*arguments, **named)

    setattr(owner, name, checked_async if iscoroutinefunction(original) else checked)
