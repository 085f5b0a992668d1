"""One file of recordings."""

import threading
import time
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.core.plain import digest
from evalkit.replay.matcher import Matcher
from evalkit.replay.older_judging import Judging, judging_of
from evalkit.replay.recording import Recording
from evalkit.replay.redaction import Secrets
from evalkit.replay.stored_text import StoredText

if TYPE_CHECKING:
    from evalkit.replay.cassette_format import Layout
    from evalkit.replay.folder import CassetteFile


class Cassette:
    """The recordings in one file. A file that does not exist yet is an empty cassette."""

    def __init__(
        self, path: Path, matcher: Matcher, case: str | None = None, texts: StoredText | None = None
    ) -> None:
        from evalkit.replay.cassette_format import Contents  # a suite with no calls never needs it

        self.path = path
        self.matcher = matcher
        self.contents = Contents.read(path, texts or StoredText(path.parent))  # as it was read
        self.case = case or self.contents.case
        self.recordings: list[Recording] = []
        self.fresh: set[Recording] = set()  # those that this process made
        self._all = [*self.contents.recordings]  # with those that a later take has superseded
        self._superseded: dict[Recording, Recording] = {}  # each with the one that plays in its place
        self._by_key: dict[tuple[str, int], list[Recording]] = {}
        self._take = 0
        self._played: Recording | None = None
        self._place: int | None = None  # for the next new call; None is the end
        self._secrets_hidden = 0
        self._lock = threading.RLock()
        self._unsaved = False
        self._is_held = False
        self._next_save = 0.0
        self._writer: tuple[Layout, CassetteFile] | None = None
        self._texts_written: set[str] = set()
        self._reindex()

    def find(self, key: str, trial: int = 0) -> Sequence[Recording]:
        """The recordings of one request, in the order that they were made."""
        return self._by_key.get((key, trial), ())

    def place(self, at: int) -> tuple[Path, int]:
        """The file that holds `recordings[at]`, and its position there."""
        return self.path, at

    @cached_property
    def judging(self) -> Judging:
        return judging_of(self.recordings)

    @property
    def unplayable(self) -> int:
        """How many stored calls can never play, as after a merge: superseded ones, and incomplete ones."""
        return len(self._superseded) + len(self.contents.lacking)

    @property
    def lack(self) -> str | None:
        """Why some of the file's calls could not be read."""
        if not (lacking := self.contents.lacking):
            return None
        return (
            f"{len(lacking)} call(s) in {self.path.name} need {lacking[min(lacking)]}, which is missing. "
            "Commit or copy the `_text` folder along with the cassettes."
        )

    def note_played(self, recording: Recording | None) -> None:
        """Follow a run, to store its new calls behind the old call at which it went another way.

        Branches that changed different steps then add to different places, and git needs no merge driver.
        """
        if recording is not None:
            self._played = recording
        elif self._place is None:
            with self._lock:
                self._place = self._all.index(self._played) + 2 if self._played in self._all else 1

    def add(self, recording: Recording, replacing: Recording | None = None) -> None:
        """After a replacement nothing is saved until `commit`, since the old calls rest on the old reply."""
        with self._lock:
            self._unsaved = True
            # Later than every take in the file, whatever this machine's clock says.
            self._take = self._take or max([time.time_ns() // 1000, *(each.take + 1 for each in self._all)])
            recording.take = self._take
            self.fresh.add(replacing or recording)
            if replacing is not None:
                self._is_held, recording.repeat = True, replacing.repeat
                for name in Recording.__struct_fields__:  # in place, so that it keeps its position
                    setattr(replacing, name, getattr(recording, name))
                return
            alike = self._by_key.setdefault(self._identity(recording), [])
            recording.repeat = max(((each.repeat or 0) + 1 for each in alike), default=0)
            place = len(self._all) if self._place is None else min(self._place, len(self._all))
            if alike and place < len(self._all):
                place = max(place, self._all.index(alike[-1]) + 1)
            self._place = None if self._place is None else place + 1
            self._all.insert(place, recording)
            self.recordings.append(recording)
            alike.append(recording)

    def remove(self, unwanted: Collection[Recording], *, unplayable: bool = False) -> None:
        """Remove these and what they superseded, or with `unplayable` all that can never play."""
        with self._lock:
            gone = {old for old, new in self._superseded.items() if unplayable or new in unwanted}
            kept = [each for each in self._all if each not in unwanted and each not in gone]
            self._unsaved |= len(kept) < len(self._all)
            if unplayable and self.contents.lacking:
                self._unsaved = True
                self._open_writer()[0].unreadable.clear()
            self._all = kept
            self._reindex()

    def commit(self) -> None:
        """Save, with the replacements."""
        with self._lock:
            self._is_held = False
            self.save()

    def rewrite(self) -> None:
        """Save in today's format, and without what a merge left behind."""
        self._unsaved = True
        self.save()

    def save(self) -> None:
        with self._lock:
            if not self._unsaved or self._is_held:
                return
            started = time.monotonic()
            layout, file = self._open_writer()
            lines, texts = layout.lines(self._all, self.fresh)
            file.write(self.case, lines, texts)
            self._texts_written.update(texts)
            if withdrawn := self._texts_written - texts.keys():
                from evalkit.replay.folder import delete_unused_texts

                # They may hold a value that has since proved to be a credential.
                delete_unused_texts(self.contents.texts, among=withdrawn)
                self._texts_written -= withdrawn
            self._unsaved = False
            self._next_save = started + 5 * (time.monotonic() - started)

    @property
    def is_due(self) -> bool:
        """Whether to save now. Saving after each of many quick calls would take quadratic time."""
        return time.monotonic() >= self._next_save

    def hide(self, secrets: Secrets) -> None:
        """Redact the new recordings again, since a value may prove to be a credential only later."""
        with self._lock:
            if self._secrets_hidden == len(secrets):
                return
            self._secrets_hidden = len(secrets)
            for each in self.fresh:
                hidden = (
                    secrets.clean_request(each.request),
                    secrets.clean_response(each.response, each.request),
                )
                self._unsaved |= hidden != (each.request, each.response)
                each.repeat = each.repeat if hidden[0] == each.request else None
                each.request, each.response = hidden
            self._reindex()

    def _open_writer(self) -> "tuple[Layout, CassetteFile]":
        from evalkit.replay.cassette_format import Layout
        from evalkit.replay.folder import CassetteFile

        self._writer = self._writer or (Layout(self.contents), CassetteFile(self.contents))
        return self._writer

    def _reindex(self) -> None:
        by_key: dict[tuple[str, int], list[Recording]] = {}
        for recording in self._all:
            by_key.setdefault(self._identity(recording), []).append(recording)
        superseded: dict[Recording, Recording] = {}
        for identity, alike in by_key.items():
            if len(alike) > 1 or alike[0].repeat is None:
                by_key[identity] = _latest_takes(alike, superseded)
        self._superseded = superseded
        self._index([each for each in self._all if each not in superseded], by_key)

    def _index(self, recordings: list[Recording], by_key: dict[tuple[str, int], list[Recording]]) -> None:
        self.recordings, self._by_key = recordings, by_key  # in one step, since `find` takes no lock
        vars(self).pop("judging", None)

    def _identity(self, recording: Recording) -> tuple[str, int]:
        return self.matcher.key(recording.request), recording.trial


def _latest_takes(alike: list[Recording], superseded: dict[Recording, Recording]) -> list[Recording]:
    """Where two branches, or two processes, recorded the same call, choose the later. Note the others."""
    free = max((each.repeat + 1 for each in alike if each.repeat is not None), default=0)
    for each in alike:
        if each.repeat is None:
            each.repeat, free = free, free + 1
    if len({each.repeat for each in alike}) == len(alike):
        return alike
    rivals: dict[object, list[Recording]] = {}
    for each in alike:
        request = each.request
        host = request.base_url if request.kind == "http" else ""
        rivals.setdefault(
            (each.repeat, host, digest([request.path, request.payload, request.headers])), []
        ).append(each)
    chosen = [max(each, key=lambda rival: rival.take) for each in rivals.values()]
    for latest, group in zip(chosen, rivals.values(), strict=True):
        superseded.update((rival, latest) for rival in group if rival is not latest)
    return chosen
