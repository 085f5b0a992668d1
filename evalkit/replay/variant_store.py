"""A variant's cassettes, which play the suite's recordings too and never change them."""

import re
from collections.abc import Sequence
from pathlib import Path

from evalkit.replay.cassette import Cassette
from evalkit.replay.recording import Recording
from evalkit.replay.redaction import Secrets
from evalkit.replay.store import SHARED, CassetteStore
from evalkit.replay.swap import Swap
from evalkit.settings.variants import Variant

_ADDRESS = re.compile(r"(URL|API_BASE|ENDPOINT|HOST)$", re.IGNORECASE)


class VariantStore(CassetteStore):
    def __init__(
        self, normalise: Sequence[str], secrets: Secrets, suite_folder: Path, variant: Variant
    ) -> None:
        super().__init__(variant.cassettes, normalise, secrets)
        self.folders = [self.folder, suite_folder]
        self.swap = Swap(variant.model, variant.base_url, {*variant.env.values()})
        self._variant = variant
        self._suite = CassetteStore(suite_folder, normalise)

    def may_borrow(self, recording: Recording) -> bool:
        """Whether the suite's recording may answer. One name may be two models at two addresses."""
        if recording.judge or recording.request.kind != "chat":
            return True
        recorded_at, env = recording.request.base_url, self._variant.env
        if self._variant.base_url is not None:
            return self.swap.address(recorded_at) == recorded_at
        named = [value for name, value in env.items() if _ADDRESS.search(name) or "://" in value[:8]]
        return not named or any(f"{value.rstrip('/')}/" in f"{recorded_at}/" for value in named)

    def open(self, path: Path, case_id: str | None = None) -> Cassette:
        return _Borrowing(path, self, case_id, self._suite.open(self._suite.folder / path.name))

    def shared(self) -> list[Cassette]:
        """Its own and the suite's, then the other suites'. Never another variant's."""
        with self._lock:
            if not self._shared:
                unwritten = self.folder / "_other-suites"
                others = (_Borrowing(unwritten, self, None, each) for each in self._suite.shared()[1:])
                self._shared = [self.open(self.folder / SHARED), *others]
            return self._shared


class _Borrowing(Cassette):
    """Plays the lender's recordings of a request before its own, and saves only its own."""

    def __init__(self, path: Path, store: VariantStore, case: str | None, lender: Cassette) -> None:
        self._lender = lender.path
        self._borrowed = {each: at for at, each in enumerate(lender.recordings) if store.may_borrow(each)}
        super().__init__(path, store.matcher, case, store.texts)

    def place(self, at: int) -> tuple[Path, int]:
        position = self._borrowed.get(self.recordings[at])
        return (self.path, at) if position is None else (self._lender, position)

    def note_played(self, recording: Recording | None) -> None:
        """New calls go at the end, since the calls before them may be in the lender's file."""

    def _index(self, recordings: list[Recording], by_key: dict[tuple[str, int], list[Recording]]) -> None:
        for each in reversed(self._borrowed):
            by_key.setdefault(self._identity(each), []).insert(0, each)
        super()._index([*recordings, *self._borrowed], by_key)
