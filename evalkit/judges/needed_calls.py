"""Which of a calibration's recorded calls `calibrate` could still play."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path

from evalkit.core.errors import EvalkitError
from evalkit.core.run import RUBRIC
from evalkit.judges.calibrate import cassettes_of
from evalkit.judges.calibrations import stored_calibrations
from evalkit.judges.rows import read_labelled
from evalkit.judges.rubrics import PREFIX, is_rubric, load_rubric, rubric_names
from evalkit.judges.selection import Chosen, choose_judge
from evalkit.judges.standalone import ask_one
from evalkit.replay.network import Network
from evalkit.replay.player import Mode, Player
from evalkit.replay.store import CassetteStore
from evalkit.settings.project import Project


def needed_calls(folder: Path, project: Project) -> set[tuple[Path, int]]:
    """Each as a cassette and a position in it. Raises unless some judge replays its labelled rows whole."""
    stored = stored_calibrations(project.root)
    known = {*project.root.glob("calibration/*"), *(project.root / each.source for each in stored)}
    files = [file for file in sorted(known) if file.is_file() and cassettes_of(file, project.root) == folder]
    if not files:
        raise EvalkitError("its labelled rows are not in calibration/, and no stored calibration names them")
    store, needed = CassetteStore(folder), set[tuple[Path, int]]()
    for file in files:
        rows = read_labelled(file, lambda warning: None)
        metrics = {*(each.metric for each in stored), *(row.review.metric for row in rows if row.review)}
        shown = [row.shown for row in rows if row.shown]
        metrics = metrics | {RUBRIC} if all(row.rubric for row in shown) else metrics - {RUBRIC}
        is_whole = False
        for chosen in _judges(project, metrics):
            plays, misses = 0, 0
            for row in shown:
                ask_one(chosen.judge_of(row), row, player := Player(store, Network(), row.id, Mode.REPLAY))
                needed.update(each.place(each.recordings.index(call)) for each, call in player.used)
                plays, misses = plays + len(player.used), misses + len(player.incidents)
            is_whole = is_whole or (plays > 0 and not misses)
        if not is_whole:
            raise EvalkitError(f"no judge of the settings replays all of {file.name}")
    return needed


def _judges(project: Project, metrics: set[str]) -> Iterator[Chosen]:
    """All that the project knows of, since nothing stores which --metric and --suite were given."""
    suites, seen = project.settings.suites, set()
    scored = {name for each in suites.values() for name in each.metrics or () if name.startswith(PREFIX)}
    names = sorted({*metrics, *scored, *(PREFIX + name for name in rubric_names(project.root))})
    for name in names:
        if is_rubric(name.removeprefix(PREFIX), project.root):
            load_rubric(name, project.root, name)  # the calls of one that does not load would look unused
    for metric, suite in product(names, [None, *suites]):
        with suppress(EvalkitError):  # it has no judge, or its rubric is gone
            chosen = choose_judge(project, metric, suite)
            if chosen.judge.scorer not in seen:
                seen.add(chosen.judge.scorer)
                yield chosen
