"""Finds the recordings that no case uses, by replaying each suite in a process of its own."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from evalkit.api.matrix import as_variant, run_apart
from evalkit.api.score import check_own_files, stored_baseline
from evalkit.core.errors import EvalkitError
from evalkit.core.files import shown
from evalkit.core.run import CaseResult, Run
from evalkit.judges.calibrate import CASSETTES
from evalkit.judges.needed_calls import needed_calls
from evalkit.replay.cassette import Cassette
from evalkit.replay.matcher import Matcher
from evalkit.replay.player import Player
from evalkit.replay.store import SHARED, CassetteStore, file_name
from evalkit.runner.cases import run_cases
from evalkit.runner.disk_reads import untracked, watch_reads
from evalkit.runner.loader import load_suite
from evalkit.runner.trial import TrialRunner
from evalkit.settings.project import Project
from evalkit.settings.suite import Suite

_Call = tuple[Path, int]  # a cassette, and a position in it


class _Use(NamedTuple):
    """What one case's trials played."""

    keys: set[str]
    positions: set[int]  # in its own cassette


class _Replay(NamedTuple):
    """What one replay of a suite showed."""

    needed: set[_Call]
    metrics: list[str]
    faults: dict[str | None, str]  # why a case, or with None the whole run, did not run to its end
    cache: str | None  # what may have held a cache from an earlier run


class Unused(NamedTuple):
    path: Path
    positions: list[int]  # among the calls that can play
    calls: int  # with those that cannot
    total: int

    def delete(self) -> None:
        cassette = Cassette(self.path, Matcher())
        cassette.remove({cassette.recordings[at] for at in self.positions}, unplayable=True)
        cassette.save()


@dataclass
class Findings:
    unused: list[Unused] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # why calls that no case used are kept


def find_unused(suites: Sequence[Suite]) -> Findings:
    """Raises unless every suite runs to its end, since a case that stops early leaves its calls unused."""
    found, needed, caches = Findings(), set[_Call](), []
    for suite in suites:
        try:
            replay = _needed_by(suite)
            variants = [as_variant(suite, name) for name in suite.settings.variants]
            replays = list(map(_replay_alone, variants))
        except EvalkitError as error:
            raise EvalkitError(
                f"{error}\nNothing was pruned: only a complete run shows what is unused."
            ) from None
        needed = needed.union(replay.needed, *(each.needed for each in replays))
        caches += [replay.cache] if replay.cache else []
        found.unused += _unused(_own_files(suite), needed)
        _add_variants(found, suite, variants, replays)
    folders = [suite.cassettes for suite in suites]
    if spare := _unused([folder / SHARED for folder in folders], needed):
        others = {path.parent for path in folders[0].parent.glob("[!_]*/*.json")} - set(folders)
        if others:
            names = ", ".join(sorted(folder.name for folder in others))
            found.notes.append(
                f"Shared calls are kept, since suites that were not replayed may need them: {names}"
            )
        elif caches:
            found.notes.append(
                f"Shared calls are kept, since a cache in {caches[0]} may have spared them in this run. "
                "A run that starts with no cache shows which are unused."
            )
        else:
            found.unused += spare
    return found


def add_calibrations(found: Findings, project: Project) -> list[Path]:
    """Add the calls of `calibrate` that no judge makes any more. Returns the folders that were looked at."""
    folders = sorted(filter(Path.is_dir, (project.root / CASSETTES).glob("*")))
    for folder in folders:
        try:
            found.unused += _unused(sorted(folder.glob("*.json")), needed_calls(folder, project))
        except EvalkitError as error:
            found.notes.append(f"{shown(folder)} is kept: {str(error).splitlines()[0].rstrip('.')}.")
    return folders


def _add_variants(found: Findings, suite: Suite, variants: list[Suite], replays: list[_Replay]) -> None:
    """A variant that is gone from the settings needs none of its calls."""
    for variant, replay in zip(variants, replays, strict=True):
        if not replay.faults:
            shared = [] if replay.cache else [variant.cassettes / SHARED]
            found.unused += _unused([*_own_files(variant), *shared], replay.needed)
        elif variant.cassettes.exists():
            found.notes.append(f"{shown(variant.cassettes)} is kept, since that variant did not run whole.")
    known = {variant.cassettes for variant in variants}
    files = sorted(suite.variants_folder.glob("*/*.json"))
    found.unused += _unused([path for path in files if path.parent not in known], set())


def _needed_by(suite: Suite) -> _Replay:
    """Replay the suite, and again as its baseline was accepted if that was with more trials or judges."""
    baseline = stored_baseline(suite)
    check_own_files(suite, baseline)
    accepted = baseline.cases if baseline else []
    replay = _replay_alone(suite)
    if replay.faults:
        raise EvalkitError(f"{suite.name}: {next(iter(replay.faults.values()))}")
    repeat = max([suite.settings.repeat, *(case.repeat or 1 for case in accepted)])
    judges = sorted({metric for case in accepted for metric in case.verdicts} - set(replay.metrics))
    if repeat == suite.settings.repeat and not judges:
        return replay
    as_accepted = suite.with_settings(repeat=repeat, metrics=[*replay.metrics, *judges])
    cases = {case.id for case in accepted}
    try:
        again = _replay_alone(replace(as_accepted, narrowed=True), cases)
        replay.needed.update(again.needed)
        unfinished = cases if None in again.faults else cases & again.faults.keys()
    except EvalkitError:
        unfinished = cases
    # Where that replay stopped early, any call that only it would make may be needed.
    files = {suite.cassettes / file_name(case) for case in unfinished}
    for path in filter(Path.exists, [*files, suite.cassettes / SHARED] if files else []):
        replay.needed.update(
            (path, at)
            for at, call in enumerate(Cassette(path, Matcher()).recordings)
            if suite.settings.repeat <= call.trial < repeat or (judges and call.judge)
        )
    return replay


def _replay_alone(suite: Suite, only: Collection[str] | None = None) -> _Replay:
    """In one process, a module that two suites import would make its calls for the first alone."""
    if (replay := run_apart(partial(_replay, only=only), suite)) is None:
        raise EvalkitError(f"{suite.name}: the replay ended its process.")
    return replay


def _replay(suite: Suite, only: Collection[str] | None) -> _Replay:
    use_by_file: dict[str, _Use] = {}

    def note_use(result: CaseResult, trials: list[TrialRunner]) -> None:
        use_by_file[file_name(result.id)] = _use_of([trial.player for trial in trials])

    read = watch_reads(suite.root, [suite.cassettes.parent, suite.goldset, suite.baseline])
    with load_suite(suite) as loaded:
        run = run_cases(
            loaded, (case for case in loaded.goldset if only is None or case.id in only), watch=note_use
        )
    services = [suite.url, *suite.settings.allow_hosts]
    cache = next(filter(None, [*map(shown, untracked(set(read), suite.root)), *services]), None)
    store, needed = loaded.session.store, set[_Call]()
    uses = [*use_by_file.values(), _use_of([loaded.session.startup, loaded.session.strays])]
    asked = {key for use in uses for key in use.keys}
    keys = set(asked)
    names = {path.name for folder in store.folders for path in folder.glob("*.json")} - {SHARED}
    for path in (store.folder / name for name in names):
        if use := use_by_file.get(path.name):
            cassette = store.open(path)
            kept = use.positions | _spared_by_a_cache(cassette, use, asked, store, warm=cache is not None)
            keys |= {store.matcher.key(cassette.recordings[at].request) for at in kept}
            needed |= set(map(cassette.place, kept))
    for cassette in store.shared():
        used = {at for at, call in enumerate(cassette.recordings) if store.matcher.key(call.request) in keys}
        needed |= set(map(cassette.place, used | _in_an_unseen_index(cassette, used)))
    return _Replay(needed, [*run.metrics], _faults(run), cache)


def _own_files(suite: Suite) -> list[Path]:
    return sorted(set(suite.cassettes.glob("*.json")) - {suite.cassettes / SHARED})


def _use_of(players: list[Player]) -> _Use:
    used = {recording for player in players for _, recording in player.used}
    own = {player.cassette for player in players if player.used}
    return _Use(
        {players[0].store.matcher.key(recording.request) for recording in used},
        {at for cassette in own for at, recording in enumerate(cassette.recordings) if recording in used},
    )


def _spared_by_a_cache(
    cassette: Cassette, use: _Use, asked: set[str], store: CassetteStore, warm: bool
) -> set[int]:
    """The calls that this case would make if it ran first, or, after a `warm` run, with nothing on disk."""
    calls = cassette.recordings
    keys = [store.matcher.key(call.request) for call in calls]
    callers = [(call.node, call.request.kind, call.judge) for call in calls]
    cached = {at for at, key in enumerate(keys) if any(shared.find(key) for shared in store.shared())}
    # A call is out of date where the case made another one from the same place.
    if warm:
        active = {callers[at] for at in use.positions}
        silent = {at for at, call in enumerate(calls) if callers[at] not in active and not call.judge}
        spared = cached | silent
    else:
        filled = {callers[at] for at in cached & use.positions}
        spared = {at for at in cached if callers[at] not in filled}
    return {at for at, key in enumerate(keys) if key not in use.keys and (key in asked or at in spared)}


def _in_an_unseen_index(shared: Cassette, used: set[int]) -> set[int]:
    """Vector stores read their files in native code, so embeddings stay unless this run built its index."""
    embeddings = {at for at, call in enumerate(shared.recordings) if call.request.kind == "embedding"}
    return set() if embeddings & used else embeddings


def _unused(paths: list[Path], needed: set[_Call]) -> list[Unused]:
    found = []
    for path in paths:
        cassette = Cassette(path, Matcher())
        spare = [at for at in range(len(cassette.recordings)) if (path, at) not in needed]
        if calls := len(spare) + cassette.unplayable:
            found.append(Unused(path, spare, calls, len(cassette.recordings) + cassette.unplayable))
    return found


def _faults(run: Run) -> dict[str | None, str]:
    faults: dict[str | None, str] = {}
    if run.problems or not run.cases:
        faults[None] = run.problems[0] if run.problems else "there are no cases"
    for result in run.cases:
        if result.incidents:
            faults[result.id] = f'case "{result.id}" {result.incidents[0].text}'
        elif result.error:
            faults[result.id] = f'case "{result.id}" crashed with {result.error}'
    return faults
