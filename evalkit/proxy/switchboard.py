"""Works out which running case a call to the proxy belongs to."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context
from dataclasses import dataclass, field

from evalkit.proxy.header import CASE_HEADER, Label, read_label
from evalkit.proxy.outgoing import Outgoing
from evalkit.proxy.server import Incoming
from evalkit.replay.exchange import Response
from evalkit.replay.player import Mode, Player
from evalkit.replay.session import Session


@dataclass(eq=False)
class _Line:
    """A turn that the service has not answered yet."""

    label: Label
    player: Player
    context: Context  # holds the turn's step, under which its calls are traced
    labelled: bool = False
    replies: list[Outgoing] = field(default_factory=list)


class Switchboard:
    def __init__(self, session: Session) -> None:
        self.problems: set[str] = set()
        self.was_called = False
        self._session = session
        self._lines: list[_Line] = []
        self._lock = threading.Lock()
        self._header_seen = False
        self._header_missed = False

    @property
    def passes_header(self) -> bool:
        """Whether a whole turn has shown the header, and no call has come without it."""
        return self._header_seen and not self._header_missed

    @contextmanager
    def running(self, label: Label, player: Player) -> Iterator[None]:
        line = _Line(read_label(label.header()), player, copy_context())
        with self._lock:
            self._lines.append(line)
        try:
            yield
            for reply in line.replies:
                reply.wait_if_streaming()
        finally:
            with self._lock:
                self._lines.remove(line)
                self._header_seen |= line.labelled

    def answer(self, call: Incoming) -> Response:
        with self._lock:
            lines = self._candidates(call.label)
            if lines and call.label is None:
                self._header_missed = True
        if len(lines) == 1:
            line = lines[0]
            line.labelled |= call.label is not None
            line.replies.append(call.reply)
            self.was_called = True
            return line.context.copy().run(call.play, line.player)
        if call.label is None and not lines:
            return Context().run(call.play, self._session.startup)
        return Context().run(self._from_shared, call, len(lines))

    def _candidates(self, label: Label | None) -> list[_Line]:
        if label is None:
            # A case that timed out may still be calling. In replay that is safe to overlook, as its call
            # can only miss in the running case's cassette. Live, it would be put down to the wrong case.
            waiting = [line for line in self._lines if not line.player.closed]
            replaying = waiting and waiting[0].player.mode is Mode.REPLAY
            return waiting if replaying else list(self._lines)
        # A service may build the header from the id in the body, which does not tell the trial.
        same_case = [line for line in self._lines if line.label.case == label.case]
        return [line for line in same_case if line.label == label] if label.trial else same_case

    def _from_shared(self, call: Incoming, candidates: int) -> Response:
        """Never recorded: in the shared cassette, a case's own call would be missing from its trace."""
        player = Player(self._session.shelf, None)
        response = call.play(player)
        if player.incidents:
            self.problems.add(f"a call reached the proxy {_why_unplaced(call.label, candidates)}")
        return response


def _why_unplaced(label: Label | None, candidates: int) -> str:
    if label is None:
        return (
            f"without {CASE_HEADER} while the service was at work on several cases. "
            "Pass the header on with every call, or set jobs = 1"
        )
    if candidates:
        return (
            f'for case "{label.case}" while a trial of it that timed out was still at work. Raise `timeout`'
        )
    return (
        f'for case "{label.case}", which was not running. '
        f"Pass {CASE_HEADER} on unchanged, and finish every call before replying"
    )
