"""Whose call is this? Context variables say, and where they do not, the call is a stray."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from evalkit.trace import current_step

if TYPE_CHECKING:
    from evalkit.replay.player import Player
    from evalkit.replay.session import Session

current_player: "ContextVar[Player | None]" = ContextVar("evalkit_player", default=None)
_bypassing: ContextVar[bool] = ContextVar("evalkit_bypassing", default=False)
# Marks the code that opened a session. Outside a case, that is the harness or an unrelated test.
_opener: "ContextVar[Session | None]" = ContextVar("evalkit_opener", default=None)
_open_sessions: "list[Session]" = []

# What follows a case into its threads. An adapter adds its own. Each must have a default.
CARRIED: list[ContextVar[Any]] = [current_player, current_step, _bypassing, _opener]


def find_player() -> "Player | None":
    """The player that must answer a call made here. None outside the harness, and inside `unplayed`."""
    if _bypassing.get():
        return None
    player = current_player.get()
    if player is not None and (player.abandoned or not player.is_over):
        return player
    session = next(reversed(_open_sessions), None)
    if session is None:
        # A thread that a case left behind stays cut off. One that an import started is set free.
        return player if player is not None and player.case_id is not None else None
    return None if player is None and _opener.get() is session else session.strays


@contextmanager
def unplayed() -> Iterator[None]:
    """For a live call that a player has asked for, which must not be caught a second time on its way out."""
    token = _bypassing.set(True)
    try:
        yield
    finally:
        _bypassing.reset(token)


def any_session() -> bool:
    return bool(_open_sessions)


def begin(session: "Session") -> None:
    _open_sessions.append(session)
    _opener.set(session)


def end(session: "Session") -> None:
    _open_sessions.remove(session)
    _opener.set(next(reversed(_open_sessions), None))
