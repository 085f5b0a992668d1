"""Plays a folder of cassettes for a test runner that evalkit does not drive."""

from collections import Counter
from contextvars import Context

from evalkit.proxy.header import Label
from evalkit.proxy.server import Incoming
from evalkit.replay.exchange import Response
from evalkit.replay.player import Mode, Player
from evalkit.replay.shelf import Shelf

DEFAULT_CASE = "default"


class Standalone:
    def __init__(self, shelf: Shelf, mode: Mode) -> None:
        self._shelf = shelf
        self._mode = mode
        self._players: dict[Label, Player] = {}

    def answer(self, call: Incoming) -> Response:
        return Context().run(call.play, self._player(call.label or Label(DEFAULT_CASE)))

    def counts(self) -> Counter[str]:
        """Calls by source."""
        total: Counter[str] = Counter()
        for player in list(self._players.values()):
            for (source, _), calls in list(player.counts.items()):
                total[source] += calls
        return total

    def problems(self) -> list[str]:
        players = sorted(self._players.items())
        return [f'"{label.case}" {each.text}' for label, player in players for each in player.incidents]

    def close(self) -> None:
        for player in list(self._players.values()):
            player.close()

    def _player(self, label: Label) -> Player:
        return self._players.setdefault(label, Player(self._shelf, label.case, self._mode, label.trial))
