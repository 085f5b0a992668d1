"""Counts the recorded calls that a replay leaves unused, to say when pruning is worthwhile."""

from collections import Counter
from contextlib import suppress

from evalkit.core.errors import EvalkitError
from evalkit.core.run import CaseResult, Run
from evalkit.replay.cassette import Cassette
from evalkit.replay.store import SHARED, CassetteStore, file_name
from evalkit.runner.trial import TrialRunner

_FEWEST = 10
_SMALLEST_SHARE = 0.2


def count_recordings(counts: Counter[str], result: CaseResult, trials: list[TrialRunner]) -> None:
    """Leaves out what another run may need: judges' calls, further trials, and calls that a cache spared."""
    used = {recording for trial in trials for _, recording in trial.player.used}
    if used and not result.error and (cassette := trials[0].player.cassette).contents.text is not None:
        store = trials[0].player.store
        counts["files"] += 1
        counts["used"] += len(used)
        counts["unused"] += cassette.unplayable
        for each in cassette.recordings:
            if each not in used and each.trial < len(trials) and not each.judge:
                counts["unused"] += not _is_shared(store.matcher.key(each.request), store)


def unused_notes(run: Run, store: CassetteStore) -> list[str]:
    used = run.recordings["used"]
    if not used or run.narrowed or not run.is_complete:
        return []
    unused = run.recordings["unused"] + sum(len(each.recordings) for each in _of_gone_cases(run, store))
    if unused < max(_FEWEST, _SMALLEST_SHARE * (unused + used)):
        return []
    return [
        f"{unused:,} of {unused + used:,} recorded calls are unused. "
        "`evalkit prune` lists them, and with --delete deletes them."
    ]


def _is_shared(key: str, store: CassetteStore) -> bool:
    with suppress(EvalkitError):  # a damaged cassette is reported by the case that needs it
        return any(cassette.find(key) for cassette in store.shared())
    return True


def _of_gone_cases(run: Run, store: CassetteStore) -> list[Cassette]:
    names = {path.name for path in store.folder.glob("*.json")} - {SHARED}
    if len(names) > run.recordings["files"]:
        gone = names.difference(file_name(result.id) for result in run.cases)
        with suppress(EvalkitError):
            return [store.open(store.folder / name) for name in gone]
    return []
