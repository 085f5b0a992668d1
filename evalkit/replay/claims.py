"""Which recording answers a request. Identical requests take theirs in recorded order."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evalkit.replay.exchange import Request
from evalkit.replay.recording import Recording
from evalkit.replay.shelf import Shelf

if TYPE_CHECKING:
    from evalkit.replay.cassette import Cassette


@dataclass(slots=True)
class Slot:
    """Where one request's recording is, or would go."""

    request: Request  # with its credentials hidden
    key: str
    home: "Cassette | None" = None
    recording: Recording | None = None
    shared: bool = False

    @property
    def queue(self) -> tuple[str, str]:
        """A model may move to another host. Two tools' hosts may well have one path, and differ."""
        return self.key, self.request.base_url if self.request.kind == "http" else ""


class Claims:
    """What one trial of one case has taken so far."""

    def __init__(self, shelf: Shelf, case_id: str | None, trial: int) -> None:
        self._shelf = shelf
        self._case_id = case_id
        self._trial = trial
        self._taken: dict[tuple[str, str], int] = {}
        self._stand_ins: dict[tuple[str, str], str] = {}  # who asks for a key at a recorded host
        self._lock = threading.Lock()

    def claim(self, slot: Slot, own: "Cassette") -> None:
        """Fill in the slot. Its recording stays None if there is none left for it."""
        queue = slot.queue
        with self._lock:
            slot.home, slot.shared = own, self._case_id is None
            found = self._at_host(queue, own.find(slot.key, self._trial)) or self._from_shared(slot)
            position = self._taken.get(queue, 0)
            self._taken[queue] = position + 1
        if found and (position < len(found) or slot.shared or slot.request.kind == "embedding"):
            slot.recording = found[min(position, len(found) - 1)]

    def give_back(self, slot: Slot) -> None:
        with self._lock:
            self._taken[slot.queue] = self._taken.get(slot.queue, 0) - 1

    def _from_shared(self, slot: Slot) -> Sequence[Recording]:
        for cassette in self._shelf.shared():
            found = self._at_host(slot.queue, cassette.find(slot.key))
            if found and self._is_first_trial_to_ask(slot):
                slot.home, slot.shared = cassette, True
                return found
        return ()

    def _is_first_trial_to_ask(self, slot: Slot) -> bool:
        """Trials count as separate samples of a model, so no two may get one reply."""
        if slot.request.kind != "chat":
            return True
        return self._shelf.first_askers.setdefault((self._case_id, slot.key), self._trial) == self._trial

    def _at_host(self, queue: tuple[str, str], found: Sequence[Recording]) -> Sequence[Recording]:
        """Those of the request's own host, or else of a recorded host that no other stands in for."""
        key, asked = queue
        if not asked:
            return found
        hosts = list(dict.fromkeys(each.request.base_url for each in found))
        free = (host for host in hosts if self._stand_ins.get((key, host), asked) == asked)
        chosen = asked if asked in hosts else next(free, asked)
        self._stand_ins.setdefault((key, chosen), asked)
        return [each for each in found if each.request.base_url == chosen]
