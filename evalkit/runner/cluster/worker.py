"""One worker: a Ray actor that keeps the suite loaded, with a private folder of cassettes."""

import os
import threading
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray

from evalkit.core.case import Case
from evalkit.core.errors import EvalkitError
from evalkit.core.files import write_verbatim
from evalkit.core.plain import plain
from evalkit.core.run import CaseResult, Run
from evalkit.goldset import GoldSet
from evalkit.replay.cassette import Cassette
from evalkit.replay.folder import names_in
from evalkit.replay.matcher import Matcher
from evalkit.replay.player import Mode
from evalkit.replay.recording import Recording
from evalkit.replay.store import SHARED
from evalkit.replay.stored_text import StoredText
from evalkit.runner.cases import run_cases
from evalkit.runner.cluster.cassettes import Parcel
from evalkit.runner.cluster.hub import HubMeter
from evalkit.runner.record import record_cases
from evalkit.runner.suite import load_locally, meter_of
from evalkit.settings.suite import Suite


@dataclass(frozen=True)
class Orders:
    suite: Suite
    goldset: GoldSet  # without its cases
    mode: Mode
    detailed: bool
    priced: bool
    threads: int
    hub: Any  # None in replay


@dataclass(frozen=True)
class _ShippedSuite(Suite):
    """Its root is the copy that Ray unpacked, which the workers of a machine share."""

    private: Path = Path()

    @property
    def cassettes(self) -> Path:
        return self.private / "cassettes" / self.name


class Worker:
    """An error that the user can fix is returned, so that Ray neither wraps nor logs it."""

    def open(
        self, name: str, orders: Orders, variables: dict[str, str], shared: list[list[Recording]]
    ) -> Counter[tuple[str, str | None]] | EvalkitError:
        """Returns the calls that importing the target made."""
        os.environ.update(variables)
        self._exits = ExitStack()
        private = Path(self._exits.enter_context(TemporaryDirectory(prefix="evalkit-")))
        suite = _ShippedSuite(**vars(replace(orders.suite, root=Path.cwd())), private=private)
        _lay_out(shared, suite.cassettes)
        self._private = f"{private.as_posix()}/"
        self._outbox = _Outbox(suite.cassettes, Matcher(suite.settings.normalise), orders.hub)
        meter = HubMeter(meter_of(suite), orders.hub, name, self._outbox.send)
        suite = suite.with_settings(jobs=orders.threads)
        try:
            opening = load_locally(suite, orders.goldset, orders.mode, orders.detailed, orders.priced, meter)
            self._loaded = self._exits.enter_context(opening)
        except EvalkitError as error:
            return error
        finally:
            self._outbox.send()
        return self._loaded.session.startup.counts

    def run(self, cases: list[Case], files: dict[str, str]) -> Run | EvalkitError:
        loaded = replace(self._loaded, goldset=replace(self._loaded.goldset, _cases=cases))
        try:
            self._outbox.begin(files)
            if loaded.session.mode in (Mode.RECORD, Mode.RECORD_ALL):
                run = record_cases(loaded, lambda *_: self._outbox.send())
            else:
                run = run_cases(loaded)
        except EvalkitError as error:
            return error
        finally:
            self._outbox.send()
        run.calls -= loaded.session.startup.counts
        for result in run.cases:
            self._make_portable(result)
        return run

    def close(self) -> None:
        self._exits.close()

    def _make_portable(self, result: CaseResult) -> None:
        """The driver knows neither this machine's paths nor the target's classes."""
        result.incidents = tuple(
            each._replace(text=each.text.replace(self._private, "")) for each in result.incidents
        )
        trials = result.detail.trials if result.detail else ()
        for outcome in (outcome for trial in trials for outcome in trial.outcomes):
            outcome.state, outcome.exception = plain(outcome.state), None
            for step in outcome.trace.root.walk():
                step.writes = plain(step.writes)
                for tool in step.tools:
                    tool.arguments, tool.result = plain(tool.arguments), plain(tool.result)


def _lay_out(shared: list[list[Recording]], own: Path) -> None:
    for at, recordings in enumerate(shared):
        folder = own.with_name(f"{own.name}-{at:04}") if at else own
        cassette = Cassette(folder / SHARED, Matcher())
        for recording in recordings:
            cassette.add(recording)
        cassette.save()


class _Outbox:
    """Posts what has been saved to the folder, which is to say after its credentials were hidden."""

    def __init__(self, folder: Path, matcher: Matcher, hub: Any) -> None:
        self._folder = folder
        self._matcher = matcher
        self._hub = hub
        self._lock = threading.Lock()
        self._posted = self._versions()
        self._known: set[str] = set()
        self._new_shared()

    def begin(self, files: dict[str, str]) -> None:
        """Swap the last batch's cassettes for these."""
        with self._lock:
            for name in self._versions().keys() - {SHARED}:
                (self._folder / name).unlink()
            for name, text in files.items():
                write_verbatim(self._folder / name, [text], durable=False)
            self._posted = self._versions()

    def send(self) -> None:
        if self._hub is None:
            return
        with self._lock:
            now = self._versions()
            changed = {name for name, _ in now.items() ^ self._posted.items()}
            if changed:
                files = {name: self._text(name) for name in changed - {SHARED}}
                shared = self._new_shared() if SHARED in changed else []
                ray.get(self._hub.post.remote(Parcel(shared, files, self._texts(files))))
            self._posted = now

    def _text(self, name: str) -> str | None:
        path = self._folder / name
        return path.read_text(encoding="utf-8") if path.exists() else None

    def _texts(self, files: dict[str, str | None]) -> dict[str, Any]:
        stored = StoredText(self._folder)
        names = {name for text in files.values() for name in names_in(text or "")}
        return {name: stored.read(name) for name in names if stored.path(name).exists()}

    def _versions(self) -> dict[str, tuple[int, int, int]]:
        found = {path.name: path.stat() for path in self._folder.glob("*.json")}
        return {name: (each.st_ino, each.st_mtime_ns, each.st_size) for name, each in found.items()}

    def _new_shared(self) -> list[Recording]:
        recordings = Cassette(self._folder / SHARED, self._matcher).recordings
        new = [each for each in recordings if self._matcher.key(each.request) not in self._known]
        self._known.update(self._matcher.key(each.request) for each in new)
        return new
