"""Chooses the recording that answers a request. Identical requests take theirs in recorded order."""

import threading
from collections.abc import Sequence

from msgspec import Struct

from evalkit.providers.request import Request
from evalkit.replay.cassette import Cassette
from evalkit.replay.recording import Recording
from evalkit.replay.store import CassetteStore


class Match(Struct):
    """What looking a request up found: its recording if it has one, and the cassette that it belongs in."""

    request: Request  # with its credentials hidden
    key: str
    cassette: Cassette | None = None
    recording: Recording | None = None
    shared: bool = False

    @property
    def queue(self) -> tuple[str, str]:
        """A model may move to another host. Two tools' hosts may well have one path, and differ."""
        return self.key, self.request.base_url if self.request.kind == "http" else ""


class Cursor:
    """How far one trial of one case has got through its recordings."""

    def __init__(self, store: CassetteStore, case_id: str | None, trial: int) -> None:
        self._store = store
        self._case_id = case_id
        self.trial = trial
        self._taken: dict[tuple[str, str], int] = {}
        self._asked_host: dict[tuple[str, str], str] = {}  # by key and recorded host
        self._lock = threading.Lock()

    def take(self, match: Match, own: Cassette) -> None:
        """Fill in the match. Its recording stays None if there is none left for it."""
        queue = match.queue
        with self._lock:
            match.cassette, match.shared = own, self._case_id is None
            found = self._at_host(queue, own.find(match.key, self.trial)) or self._from_shared(match)
            position = self._taken.get(queue, 0)
            self._taken[queue] = position + 1
        if found and (position < len(found) or match.shared or match.request.kind == "embedding"):
            match.recording = found[min(position, len(found) - 1)]
        if match.cassette is own:
            own.note_played(match.recording)

    def put_back(self, matches: Sequence[Match]) -> None:
        """Leave these recordings for the call's next attempt."""
        with self._lock:
            for match in matches:
                self._taken[match.queue] = self._taken.get(match.queue, 0) - 1

    def _from_shared(self, match: Match) -> Sequence[Recording]:
        for cassette in self._store.shared():
            found = self._at_host(match.queue, cassette.find(match.key))
            if found and self._is_first_trial_to_ask(match):
                match.cassette, match.shared = cassette, True
                return found
        return ()

    def _is_first_trial_to_ask(self, match: Match) -> bool:
        """Trials count as separate samples of a model, so no two may get one reply."""
        if match.request.kind != "chat":
            return True
        return self._store.first_trials.setdefault((self._case_id, match.key), self.trial) == self.trial

    def _at_host(self, queue: tuple[str, str], found: Sequence[Recording]) -> Sequence[Recording]:
        """The recordings made for the request's host, or else those of one that this run has not called."""
        key, asked = queue
        if not asked:
            return found
        hosts = list(dict.fromkeys(each.request.base_url for each in found))
        free = (host for host in hosts if self._asked_host.get((key, host), asked) == asked)
        chosen = asked if asked in hosts else next(free, asked)
        self._asked_host.setdefault((key, chosen), asked)
        return [each for each in found if each.request.base_url == chosen]
