"""Answers one case's calls: from its cassette, or from the live service when told to."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from enum import Enum
from typing import TYPE_CHECKING, Any

from evalkit.errors import CassetteMiss, EvalkitError, describe
from evalkit.replay import embeddings
from evalkit.replay.claims import Claims, Slot
from evalkit.replay.context import current_player, find_player, unplayed
from evalkit.replay.entries import call_of, recording_of
from evalkit.replay.exchange import Request, Response
from evalkit.replay.live import Send, Waiting, Withheld, has_failed, send_patiently
from evalkit.replay.miss import explain_miss, explain_used_up
from evalkit.replay.recording import Recording
from evalkit.replay.shelf import Shelf
from evalkit.trace import Incident, IncidentKind, Source, Step, current_step

if TYPE_CHECKING:
    from evalkit.replay.cassette import Cassette

__all__ = ["Mode", "Player", "current_player", "find_player", "unplayed"]

_RETRIES = 3


class Mode(Enum):
    REPLAY = "replay"
    RECORD = "record"  # call the service for what is missing
    RECORD_ALL = "record all"
    LIVE = "live"  # call the service, and store nothing


class Player:
    """One trial of one case. With no `case_id` it plays the calls made while a target is imported."""

    def __init__(
        self,
        shelf: Shelf,
        case_id: str | None,
        mode: Mode = Mode.REPLAY,
        trial: int = 0,
        cassette: "Cassette | None" = None,
    ) -> None:
        self.shelf = shelf
        self.case_id = case_id
        self.mode = mode
        self.trial = trial
        self.turn = 0
        self.judging = False
        self.closed = False
        self.abandoned = False  # closed from outside while it ran: a timeout, or Ctrl-C
        self.counts: Counter[tuple[str, str | None]] = Counter()  # by source and model
        self.used: list[tuple[Cassette, Recording]] = []
        self._cassette = cassette
        self._claims = Claims(shelf, case_id, trial)
        self._incidents: dict[object, tuple[Incident, Step | None]] = {}
        self._written: set[Cassette] = set()
        self._waiting = Waiting()
        self._thread = threading.get_ident()
        self._lock = threading.RLock()

    @property
    def cassette(self) -> "Cassette":
        if self._cassette is None:  # threads that race here get the same one from the shelf
            case_id = self.case_id
            self._cassette = self.shelf.shared()[0] if case_id is None else self.shelf.cassette(case_id)
        return self._cassette

    @property
    def incidents(self) -> list[Incident]:
        return [incident for incident, _ in list(self._incidents.values())] if self._incidents else []

    @property
    def broken_steps(self) -> list[Step | None]:
        return [step for _, step in list(self._incidents.values())]

    @property
    def waited(self) -> float:
        """Seconds spent on live calls, which do not count against a case's timeout."""
        return self._waiting.seconds

    @property
    def is_over(self) -> bool:
        """Whether a thread that still names this player may be working for someone else by now."""
        return self.closed

    def play(self, request: Request, send: Send) -> Response:
        """The response to `request`. `send` makes the live call; in replay it is never used."""
        texts = embeddings.texts_of(request)
        slots = self.claim(request, texts)
        if not texts and (recording := slots[0].recording) and not self._is_wanted(slots[0]):
            self.enter(slots, "replayed")
            return recording.response
        wanted = [at for at, slot in enumerate(slots) if self._is_wanted(slot)]
        if wanted and self.mode is Mode.REPLAY:
            raise self.miss(slots[wanted[0]])
        responses = {at: slot.recording.response for at, slot in enumerate(slots) if slot.recording}
        if wanted:
            if len(wanted) < len(slots):
                request = embeddings.asking_for(request, [texts[at] for at in wanted])
            asked = [slots[at] for at in wanted]
            response, latency = self._send(request, send, asked)
            answers = embeddings.split(response, len(wanted)) if texts else [response]
            if has_failed(request, response) or (answers is None and len(slots) > 1):
                self._note_failure(asked, response.summary())
                return replace(response, headers={**response.headers, "x-should-retry": "false"})
            for at, answer in zip(wanted, answers or [response], strict=True):
                responses[at] = self._keep(slots[at], answer, latency / len(wanted))
            with suppress(EvalkitError):  # the agent might catch it, and `close` will meet it again
                self._save(now=self.closed)
        self.enter(slots, "live" if wanted else "replayed")
        return embeddings.join([responses[at] for at in range(len(slots))]) if texts else responses[0]

    def claim(self, request: Request, texts: list[Any]) -> list[Slot]:
        """Take the request's recording, or one for each of the `texts` that it wants embedded."""
        self._check_open()
        if not texts:
            return [self._claim(request)]
        return [self._claim(embeddings.asking_for(request, text)) for text in texts]

    def give_back(self, slots: list[Slot]) -> None:
        """Leave these recordings for the call's next attempt."""
        for slot in slots:
            self._claims.give_back(slot)

    def enter(self, slots: list[Slot], source: Source) -> None:
        """Count the call, and put it in the trace unless it belongs to the process and not to the case."""
        first, step = slots[0], current_step.get()
        with self._lock:
            self.counts[source, (first.recording and first.recording.model) or first.request.model] += 1
        for slot in slots:
            if slot.home and slot.recording:
                self.used.append((slot.home, slot.recording))
            if step is not None and (not slot.shared or self._is_imported(slot)):
                step.add_call(call_of(slot, source, step.node or None, self.judging))

    def miss(self, slot: Slot) -> CassetteMiss:
        text = self._explain(slot)
        self.note("miss", text)
        self.enter([slot], "missed")
        return CassetteMiss(f"The code {text}")

    def note(self, kind: IncidentKind, text: str, key: object = None) -> None:
        """Note an incident where the agent cannot hide it, whatever it does with the exception."""
        if self.abandoned:
            return
        step = current_step.get()
        node = "judge" if self.judging else (step.node or None) if step else None
        incident = Incident(kind, node, self.shelf.secrets.clean(text))
        self._incidents.setdefault(key or incident, (incident, step))

    def close(self) -> None:
        if not self.closed:
            self.abandoned = self.case_id is not None and threading.get_ident() != self._thread
        self.closed = True
        if self._written:
            self._save(now=True)

    @contextmanager
    def active(self) -> "Iterator[Player]":
        token = current_player.set(self)
        try:
            yield self
        finally:
            current_player.reset(token)

    def _check_open(self) -> None:
        if self.closed:
            raise CassetteMiss(f'A call was made after case "{self.case_id}" had ended.')

    def _claim(self, request: Request, is_second_try: bool = False) -> Slot:
        try:
            slot = self._slot_for(request)
            if self.mode is not Mode.LIVE:
                self._claims.claim(slot, self.cassette)
        except EvalkitError as error:
            self.note("damaged", str(error))
            raise CassetteMiss(str(error)) from None
        if slot.recording is None and not is_second_try and self._shows_a_credential(slot.request):
            self._claims.give_back(slot)
            return self._claim(slot.request, is_second_try=True)
        return slot

    def _slot_for(self, request: Request) -> Slot:
        keys, key = self.shelf.keys, None
        if self.mode is Mode.REPLAY and not keys.normalise and request.kind != "http":
            key = keys.of(request)
            if self.cassette.find(key, self.trial):  # stored word for word, so searched for credentials then
                return Slot(request, key)
        cleaned = self.shelf.secrets.clean_request(request)
        return Slot(cleaned, key if key and cleaned is request else keys.of(cleaned))

    def _shows_a_credential(self, request: Request) -> bool:
        """Worth a closer look only at a request that has no recording."""
        secrets = self.shelf.secrets
        secrets.learn_environment()  # the target may have loaded a .env file by now
        if self.mode is Mode.REPLAY:
            secrets.learn_hidden(request, (each.request for each in self.cassette.recordings))
        return secrets.clean_request(request) != request

    def _is_wanted(self, slot: Slot) -> bool:
        if slot.recording is None or slot.home is None:
            return True
        # Each once only, and never another suite's, whose other recordings rest on it.
        return (
            self.mode is Mode.RECORD_ALL
            and slot.home.path.parent == self.shelf.folder
            and slot.recording not in slot.home.fresh
        )

    def _explain(self, slot: Slot) -> str:
        if recorded := self.cassette.find(slot.key, self.trial):
            return explain_used_up(len(recorded))
        used = {recording for _, recording in self.used}
        own = [
            each
            for each in self.cassette.recordings
            if (each.trial, each.judge) == (self.trial, self.judging)
        ]
        spare = [each for each in own or self.shelf.shared()[0].recordings if each not in used]
        return explain_miss(slot.request, spare, self.shelf.keys)

    def _send(self, request: Request, send: Send, slots: list[Slot]) -> tuple[Response, float]:
        def send_while_open(asked: Request) -> Response:
            self._check_open()
            return send(asked)

        # A host that has just been given up on gets one attempt a call, or each case would wait in vain.
        host, unreachable = request.base_url, self.shelf.unreachable
        retries = 0 if slots[0].key in self._incidents or host in unreachable else _RETRIES
        try:
            with self._waiting.call():
                answered = send_patiently(request, send_while_open, retries, Exception, self.shelf.turnstile)
        except Withheld as limit:
            self.note("miss", f"made a call that was not sent: {limit}.")
            self.enter(slots[:1], "missed")
            raise
        except BaseException as error:
            unreachable.add(host)
            self._note_failure(slots, describe(error))
            raise
        unreachable.discard(host)
        return answered

    def _note_failure(self, slots: list[Slot], cause: str) -> None:
        self.give_back(slots)
        url = slots[0].request.base_url + slots[0].request.path
        self.note("failed", f"made a live call to {url} that failed: {cause}", key=slots[0].key)
        self.enter(slots[:1], "failed")

    def _keep(self, slot: Slot, response: Response, latency: float) -> Response:
        """Returns what the caller gets: a model's reply as it will replay, and a tool's with its tokens."""
        self._incidents.pop(slot.key, None)
        step = current_step.get()
        recording = recording_of(slot.request, self.shelf.secrets.clean_response(response, slot.request))
        recording.node, recording.judge = (step.node or None) if step else None, self.judging
        recording.turn, recording.trial = self.turn, 0 if slot.shared else self.trial
        recording.latency = round(latency, 4)
        if slot.home is not None:
            slot.home.add(recording, replacing=slot.recording)
            self._written.add(slot.home)
        slot.recording = slot.recording or recording
        return response if slot.request.kind == "http" else recording.response

    def _save(self, now: bool) -> None:
        for cassette in list(self._written):
            if now or cassette.is_due:
                cassette.hide(self.shelf.secrets)
                cassette.save()

    def _is_imported(self, slot: Slot) -> bool:
        """Such a call is in the shared cassette only because its case is unknown. It has no latency."""
        return self.case_id is not None and slot.recording is not None and slot.recording.latency is None
