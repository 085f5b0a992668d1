"""Finds the recordings that no case uses, by replaying each suite in a process of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from evalkit.errors import EvalkitError
from evalkit.replay.cassette import Cassette
from evalkit.replay.keys import Keys
from evalkit.replay.player import Player
from evalkit.replay.shelf import SHARED, Shelf, file_name
from evalkit.run import CaseResult, Run
from evalkit.runner.apart import in_new_process
from evalkit.runner.bench import open_bench
from evalkit.runner.running import run_cases
from evalkit.runner.trial import Trial
from evalkit.settings.suite import Suite

_Call = tuple[Path, int]  # a cassette, and a position in it


class _Use(NamedTuple):
    """What one case's trials played."""

    keys: set[str]
    positions: set[int]  # in its own cassette


class Unused(NamedTuple):
    path: Path
    positions: list[int]
    total: int

    def delete(self) -> None:
        cassette = Cassette(self.path, Keys())
        cassette.remove({cassette.recordings[at] for at in self.positions})
        cassette.save()


@dataclass
class Findings:
    unused: list[Unused] = field(default_factory=list)
    needed_shared: set[_Call] = field(default_factory=set)
    not_replayed: list[str] = field(default_factory=list)  # folders whose suites may need any shared call


def find_unused(suites: Sequence[Suite]) -> Findings:
    """Raises unless every suite runs to its end, since a case that stops early leaves its calls unused."""
    found = Findings()
    for suite in suites:
        own = _replay_alone(suite)
        found.unused += own.unused
        found.needed_shared |= own.needed_shared
    folders = [suite.cassettes for suite in suites]
    shared = [Cassette(folder / SHARED, Keys()) for folder in folders]
    spare = [_unused(each, {at for path, at in found.needed_shared if path == each.path}) for each in shared]
    if any(each.positions for each in spare):
        others = {path.parent for path in folders[0].parent.glob("[!_]*/*.json")} - set(folders)
        found.not_replayed = sorted(folder.name for folder in others)
        found.unused += [] if others else [each for each in spare if each.positions]
    return found


def _replay_alone(suite: Suite) -> Findings:
    """In one process, a module that two suites import would make its calls for the first alone."""
    try:
        if (found := in_new_process(_replay, suite)) is not None:
            return found
        cause = f"{suite.name}: the replay ended its process."
    except EvalkitError as error:
        cause = str(error)
    raise EvalkitError(f"{cause}\nNothing was pruned: only a complete run shows what is unused.")


def _replay(suite: Suite) -> Findings:
    use_by_file: dict[str, _Use] = {}

    def note_use(result: CaseResult, trials: list[Trial]) -> None:
        use_by_file[file_name(result.id)] = _use_of([trial.player for trial in trials])

    with open_bench(suite) as bench:
        _check_complete(run_cases(bench, watch=note_use))
    shelf, found = bench.session.shelf, Findings()
    uses = [*use_by_file.values(), _use_of([bench.session.startup, bench.session.strays])]
    asked = {key for use in uses for key in use.keys}
    needed = set(asked)
    for path in sorted(set(shelf.folder.glob("*.json")) - {shelf.folder / SHARED}):
        cassette, use = shelf.open(path), use_by_file.get(path.name)
        kept = set() if use is None else use.positions | _spared_by_a_cache(cassette, use, asked, shelf)
        needed |= {shelf.keys.of(cassette.recordings[at].request) for at in kept}
        if len(kept) < len(cassette.recordings):
            found.unused.append(_unused(cassette, kept))
    found.needed_shared = {
        (cassette.path, at)
        for cassette in shelf.shared()
        for at, recording in enumerate(cassette.recordings)
        if shelf.keys.of(recording.request) in needed
    }
    return found


def _use_of(players: list[Player]) -> _Use:
    used = {recording for player in players for _, recording in player.used}
    own = {player.cassette for player in players if player.used}
    return _Use(
        {players[0].shelf.keys.of(recording.request) for recording in used},
        {at for cassette in own for at, recording in enumerate(cassette.recordings) if recording in used},
    )


def _spared_by_a_cache(cassette: Cassette, use: _Use, asked: set[str], shelf: Shelf) -> set[int]:
    """The calls that another case may have spared this one, and that it would make if it ran first."""
    keys = [shelf.keys.of(recording.request) for recording in cassette.recordings]
    callers = [(recording.node, recording.request.kind) for recording in cassette.recordings]
    cached = {at for at, key in enumerate(keys) if any(shared.find(key) for shared in shelf.shared())}
    # Where the case did fill the cache itself, its other calls from that place are out of date.
    filled = {callers[at] for at in cached & use.positions}
    return {
        at
        for at, key in enumerate(keys)
        if key not in use.keys and (key in asked or (at in cached and callers[at] not in filled))
    }


def _unused(cassette: Cassette, kept: set[int]) -> Unused:
    total = len(cassette.recordings)
    return Unused(cassette.path, [at for at in range(total) if at not in kept], total)


def _check_complete(run: Run) -> None:
    causes = [*run.problems]
    for result in run.cases:
        causes += [f'case "{result.id}" {incident.text}' for incident in result.incidents]
        causes += [f'case "{result.id}" crashed with {result.error}'] if result.error else []
    if causes or not run.cases:
        raise EvalkitError(f"{run.suite}: {causes[0] if causes else 'there are no cases'}")
