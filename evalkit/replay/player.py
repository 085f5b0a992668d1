"""Answers one case's calls: from its cassette, or from the live service when told to."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from enum import Enum
from typing import TYPE_CHECKING

from evalkit.errors import CassetteMiss, EvalkitError, describe
from evalkit.replay import embeddings
from evalkit.replay.exchange import Request, Response
from evalkit.replay.live import Send, is_failure, send_patiently
from evalkit.replay.miss import explain_miss, explain_used_up
from evalkit.replay.replies import read_reply
from evalkit.replay.shelf import Shelf
from evalkit.trace import Call, Incident, IncidentKind, Source, Step, current_step

if TYPE_CHECKING:
    from evalkit.replay.cassette import Cassette
    from evalkit.replay.recording import Recording

_RETRIES = 3


class Mode(Enum):
    REPLAY = "replay"
    RECORD = "record"  # call the service for what is missing
    RECORD_ALL = "record all"
    LIVE = "live"  # call the service, and store nothing


@dataclass(slots=True)
class _Slot:
    """Where one request's recording is, or would go."""

    request: Request
    key: str
    home: "Cassette | None" = None
    recording: "Recording | None" = None
    shared: bool = False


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
        self.counts: Counter[tuple[str, str | None]] = Counter()  # by source and model
        self.used: list[tuple[Cassette, Recording]] = []
        self._cassette = cassette
        self._claims: dict[str, int] = {}
        self._incidents: dict[object, tuple[Incident, Step | None]] = {}
        self._lock = threading.RLock()
        self._in_flight = 0
        self._waited = 0.0
        self._waiting_since = 0.0

    @property
    def cassette(self) -> "Cassette":
        with self._lock:
            if self._cassette is None:
                case_id = self.case_id
                self._cassette = self.shelf.shared()[0] if case_id is None else self.shelf.cassette(case_id)
            return self._cassette

    @property
    def incidents(self) -> list[Incident]:
        return [incident for incident, _ in list(self._incidents.values())]

    @property
    def broken_steps(self) -> list[Step | None]:
        return [step for _, step in list(self._incidents.values())]

    @property
    def waited(self) -> float:
        """Seconds spent on live calls, which do not count against a case's timeout."""
        return self._waited + (time.monotonic() - self._waiting_since if self._in_flight else 0)

    def play(self, request: Request, send: Send) -> Response:
        """The response to `request`. `send` makes the live call; in replay it is never used."""
        if self.closed:
            raise CassetteMiss(f'A call was made after case "{self.case_id}" had ended.')
        texts = embeddings.texts_of(request)
        parts = [embeddings.asking_for(request, text) for text in texts] or [request]
        slots = [self._claim(part, reusable=bool(texts)) for part in parts]
        wanted = [
            at for at, slot in enumerate(slots) if slot.recording is None or self.mode is Mode.RECORD_ALL
        ]
        if wanted and self.mode is Mode.REPLAY:
            raise self._miss(slots[wanted[0]])
        responses = {at: slot.recording.response for at, slot in enumerate(slots) if slot.recording}
        if wanted:
            if len(wanted) < len(slots):
                request = embeddings.asking_for(request, [texts[at] for at in wanted])
            response, latency = self._send(request, send, slots[wanted[0]])
            answers = embeddings.split(response, len(wanted)) if texts else [response]
            if is_failure(response.status) or (answers is None and len(slots) > 1):
                return self._fail(slots[wanted[0]], response)
            responses.update(zip(wanted, answers or [response], strict=True))
            self._keep([(slots[at], responses[at]) for at in wanted], latency)
        self._enter(slots, "live" if wanted else "replayed")
        return embeddings.join([responses[at] for at in range(len(slots))]) if texts else responses[0]

    def note(self, kind: IncidentKind, text: str, key: object = None) -> None:
        """Note an incident where the agent cannot hide it, whatever it does with the exception."""
        step = current_step.get()
        node = "judge" if self.judging else (step.node or None) if step else None
        incident = Incident(kind, node, self.shelf.secrets.clean(text))
        self._incidents.setdefault(key or incident, (incident, step))

    def close(self) -> None:
        self.closed = True
        if self.mode is not Mode.REPLAY:
            for cassette in {cassette for cassette, _ in list(self.used)}:
                cassette.save()

    @contextmanager
    def active(self) -> "Iterator[Player]":
        token = current_player.set(self)
        try:
            yield self
        finally:
            current_player.reset(token)

    def _claim(self, request: Request, reusable: bool) -> _Slot:
        request = self.shelf.secrets.clean_request(request)
        slot = _Slot(request, self.shelf.keys.of(request))
        if self.mode is Mode.LIVE:
            return slot
        try:
            slot.home, found = self.cassette, self.cassette.find(slot.key, self.trial)
            slot.shared = self.case_id is None
            if not found:
                holder = next((each for each in self.shelf.shared() if each.find(slot.key)), None)
                if holder is not None:
                    slot.home, found, slot.shared = holder, holder.find(slot.key), True
        except EvalkitError as error:
            self.note("damaged", str(error))
            raise CassetteMiss(str(error)) from None
        with self._lock:
            position = self._claims.get(slot.key, 0)
            self._claims[slot.key] = position + 1
        if len(found) > 1 and slot.request.kind == "http":
            found = self._from_same_host(found, request, position)
        if found and (reusable or slot.shared or position < len(found)):
            slot.recording = found[min(position, len(found) - 1)]
        return slot

    def _from_same_host(
        self, found: "Sequence[Recording]", request: Request, position: int
    ) -> "list[Recording]":
        """Tools may ask two hosts for one path at once. Each then gets its own host's reply."""
        taken = {recording for _, recording in self.used}
        free = [each for each in found if each not in taken and each.request.base_url == request.base_url]
        return [*free[:1]] * len(found) if free and position < len(found) else list(found)

    def _miss(self, slot: _Slot) -> CassetteMiss:
        if recorded := self.cassette.find(slot.key, self.trial):
            text = explain_used_up(len(recorded))
        else:
            used = {recording for _, recording in self.used}
            spare = [
                each for each in self.cassette.recordings if each not in used and each.trial == self.trial
            ]
            text = explain_miss(
                slot.request, [each for each in spare if each.judge == self.judging], self.shelf.keys
            )
        self.note("miss", text)
        self._enter([slot], "missed")
        return CassetteMiss(f"The code {text}")

    def _send(self, request: Request, send: Send, slot: _Slot) -> tuple[Response, float]:
        # The caller's own retries of a call that has already failed here get one attempt each.
        retries = 0 if slot.key in self._incidents else _RETRIES
        with self._lock:
            if not self._in_flight:
                self._waiting_since = time.monotonic()
            self._in_flight += 1
        try:
            return send_patiently(request, send, retries, Exception)
        except BaseException as error:
            self._note_failure(slot, describe(error))
            raise
        finally:
            with self._lock:
                self._waited, self._waiting_since = self.waited, time.monotonic()
                self._in_flight -= 1

    def _fail(self, slot: _Slot, response: Response) -> Response:
        self._note_failure(slot, response.summary())
        return replace(response, headers={**response.headers, "x-should-retry": "false"})

    def _note_failure(self, slot: _Slot, cause: str) -> None:
        with self._lock:
            self._claims[slot.key] = self._claims.get(slot.key, 1) - 1
        url = slot.request.base_url + slot.request.path
        self.note("failed", f"made a live call to {url} that failed: {cause}", key=slot.key)
        self._enter([slot], "failed")

    def _keep(self, answered: list[tuple[_Slot, Response]], latency: float) -> None:
        from evalkit.replay.recording import Recording

        step = current_step.get()
        for slot, response in answered:
            self._incidents.pop(slot.key, None)
            reply = read_reply(response)
            recording = Recording(
                slot.request,
                self.shelf.secrets.clean_response(response),
                node=(step.node or None) if step else None,
                turn=self.turn,
                trial=0 if slot.shared else self.trial,
                judge=self.judging,
                model=reply.model or slot.request.model,
                input_tokens=reply.input_tokens,
                output_tokens=reply.output_tokens,
                latency=round(latency / len(answered), 4),
            )
            if slot.home is not None:
                slot.home.add(recording, replacing=slot.recording)
            slot.recording = slot.recording or recording
        try:
            for home in {slot.home for slot, _ in answered if slot.home}:
                home.save_if_due()
        except EvalkitError as error:
            self.note("damaged", str(error))

    def _enter(self, slots: list[_Slot], source: Source) -> None:
        """Count the call, and put it in the trace unless it belongs to the process and not to the case."""
        first = slots[0]
        with self._lock:
            self.counts[source, (first.recording and first.recording.model) or first.request.model] += 1
            self.used += [(slot.home, slot.recording) for slot in slots if slot.home and slot.recording]
        step = current_step.get()
        if step is not None:
            step.calls += [self._call(slot, source, step) for slot in slots if not slot.shared]

    def _call(self, slot: _Slot, source: Source, step: Step) -> Call:
        request, recording = slot.request, slot.recording
        call = Call(request.kind, source, step.node or None, self.judging, request.model)
        call.request = request.body if call.kind != "http" else f"{request.method} {request.path}"
        call.request_digest = slot.key
        if recording is not None and source != "failed":
            reply = read_reply(recording.response)
            call.model, call.latency = recording.model, recording.latency
            call.input_tokens, call.output_tokens = recording.input_tokens, recording.output_tokens
            call.reply, call.tool_calls = reply.text, reply.tool_calls
            call.reply_digest = recording.response.digest()
        return call


current_player: ContextVar[Player | None] = ContextVar("evalkit_player", default=None)
_bypassing: ContextVar[bool] = ContextVar("evalkit_bypassing", default=False)


def find_player() -> Player | None:
    """The player that must answer a call made here. None outside the harness, and inside `unplayed`."""
    return None if _bypassing.get() else current_player.get()


@contextmanager
def unplayed() -> Iterator[None]:
    """For a live call that a player has asked for, which must not be caught a second time on its way out."""
    token = _bypassing.set(True)
    try:
        yield
    finally:
        _bypassing.reset(token)
