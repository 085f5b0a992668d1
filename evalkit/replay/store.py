"""A suite's folder of cassettes: one per case, and one for the calls that a process makes only once."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

from msgspec.structs import replace

from evalkit.core.errors import EvalkitError
from evalkit.core.plain import digest
from evalkit.replay.cassette import Cassette
from evalkit.replay.matcher import Matcher
from evalkit.replay.recording import Recording
from evalkit.replay.redaction import Secrets
from evalkit.replay.stored_text import StoredText

SHARED = "_shared.json"

# Lower case only, since "A" and "a" are one file on Windows and macOS. Windows reserves the rest.
_SAFE_NAME = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))[a-z0-9][a-z0-9._-]{0,99}")


def file_name(case_id: str) -> str:
    if _SAFE_NAME.fullmatch(case_id):
        return f"{case_id}.json"
    readable = re.sub(r"[\W_]+", "-", case_id)[:40].strip("-") or "case"
    return f"{readable}+{digest(case_id)}.json"


class CassetteStore:
    """The cassettes in one folder, with the matcher that indexes them and the secrets kept out of them."""

    def __init__(self, folder: Path, normalise: Sequence[str] = (), secrets: Secrets | None = None) -> None:
        self.folder = folder
        self.folders = [folder]  # all that it plays from
        self.matcher = Matcher(normalise)
        self.secrets = Secrets() if secrets is None else secrets
        self.secrets.folder = folder
        self.texts = StoredText(folder)
        self.first_trials: dict[tuple[str | None, str], int] = {}  # which got a shared reply, by case and key
        self._shared: list[Cassette] = []
        self._in_use: WeakValueDictionary[str, Cassette] = WeakValueDictionary()
        self._lock = threading.Lock()

    def cassette(self, case_id: str) -> Cassette:
        """A case's cassette. Players that hold it at once share one object, so no save undoes another's."""
        cassette = self._in_use.get(case_id) or self.open(self.folder / file_name(case_id), case_id)
        with self._lock:
            return self._in_use.setdefault(case_id, cassette)

    def open(self, path: Path, case_id: str | None = None) -> Cassette:
        """A file in this store's folder."""
        return Cassette(path, self.matcher, case_id, self.texts)

    def shared(self) -> list[Cassette]:
        """This suite's shared cassette, then the other suites'.

        Suites share modules, and only the first suite to run in a process sees their one-off calls.
        """
        with self._lock:
            if not self._shared:
                others = sorted(set(self.folder.parent.glob(f"*/{SHARED}")) - {self.folder / SHARED})
                self._shared = [
                    self.open(self.folder / SHARED),
                    *(Cassette(path, self.matcher) for path in others),
                ]
            return self._shared

    def model_base_urls(self) -> Iterator[str]:
        for path in (path for folder in self.folders for path in folder.glob("*.json")):
            with suppress(EvalkitError):  # whoever plays it reports what is wrong with it
                requests = [each.request for each in self.open(path).recordings]
                yield from {each.base_url for each in requests if each.model is not None}

    def share(self, recordings: Sequence[Recording], *, replacing: bool = False) -> None:
        own = self.shared()[0]
        copies = [replace(each, turn=0, trial=0, scope="suite") for each in recordings]
        with self._lock:
            if replacing:
                own.remove({old for each in copies for old in own.find(self.matcher.key(each.request))})
            for copy in [each for each in copies if not own.find(self.matcher.key(each.request))]:
                own.add(copy)
        own.commit()
