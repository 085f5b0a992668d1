"""Recording one suite, so that what is recorded replays."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from evalkit.api.score import Options, Progress, run_suite, score_suite
from evalkit.core.baseline import side_of_conflict
from evalkit.core.errors import EvalkitError
from evalkit.core.files import shown
from evalkit.core.plain import to_json
from evalkit.core.run import CaseResult, Run
from evalkit.core.trace import Incident
from evalkit.gate.verdict import SuiteVerdict
from evalkit.replay.player import Mode, Player
from evalkit.runner.cases import Watcher, run_cases
from evalkit.runner.isolation import in_new_process
from evalkit.runner.loader import load_suite
from evalkit.runner.record import UNREPLAYABLE, unreplayable
from evalkit.runner.suite import LoadedSuite, MissedAtImport, load_cases
from evalkit.runner.trial import TrialRunner
from evalkit.settings.execution import Spent
from evalkit.settings.project import load_project
from evalkit.settings.suite import Suite

_Result = TypeVar("_Result")

_FOUR_DIGITS = re.compile(r"(?:\d[A-Za-z:.-]{0,5}){4}")
_RECORDED_AGAIN = (
    "the target keeps state that its cases share, so they were recorded again, one at a time. "
    "To pay only once, give the suite `jobs = 1`, or build the agent anew for each case."
)


def record_suite(suite: Suite, options: Options, *, apart: bool = False) -> SuiteVerdict:
    """`apart` allows new processes, which would lack a Python caller's objects and patches."""
    verdict = score_suite(suite, options, partial(_record, apart=apart and not suite.execution.on_ray))
    if side_of_conflict(suite.baseline) is not None:
        verdict.notes.append("This is against your side of a merge conflict, which `evalkit accept` settles.")
    return verdict


def _record(suite: Suite, options: Options, apart: bool) -> Run:
    """Misses right after recording may come from state that the target kept, or shared between jobs."""
    ids, started = _IdSpotter(options.progress), time.time_ns() // 1000
    run = run_suite(suite, replace(options, progress=ids.watching))
    missed = any(text.startswith(UNREPLAYABLE) for text in run.problems)
    if any(result.incidents for result in run.cases) or not (
        missed or (apart and ids.seen and not suite.url)
    ):
        return run
    replay = partial(_run_job, _misses, _as_scored(suite), apart)
    misses = replay()
    # Under --all, old recordings may have stood in for new ones that are of no use.
    is_doubtful = bool(misses) or (missed and options.mode is Mode.RECORD_ALL)
    # Misses that differ from run to run come from an id or a clock, and recording again would be in vain.
    if is_doubtful and _ran_side_by_side(run, suite) and (not misses or misses == replay()):
        paid = Counter({key: number for key, number in run.calls.items() if key[0] == "live"})
        again = partial(_record_again, mode=options.mode)
        alone = replace(suite.with_settings(jobs=1), tools_kept_since=started)
        run, suite.execution.allowance.spent = _run_job(again, alone, apart)
        run.calls += paid
        if any(result.incidents for result in run.cases):
            return run
        misses = replay()
        run.warnings += [] if misses else [_RECORDED_AGAIN]
    run.problems = [text for text in run.problems if not text.startswith(UNREPLAYABLE)] + unreplayable(misses)
    return run


class _IdSpotter:
    """Sees whether a new request holds an id or a time. One made on import misses only in a new process."""

    def __init__(self, progress: Progress) -> None:
        self.seen = False
        self._progress = progress

    @contextmanager
    def watching(self, loaded: LoadedSuite) -> Iterator[Watcher]:
        with self._progress(loaded) as progress:

            def watch(result: CaseResult, trials: list[TrialRunner]) -> None:
                self._look_at(trial.player for trial in trials)
                if progress is not None:
                    progress(result, trials)

            self._look_at([loaded.session.startup])
            yield watch

    def _look_at(self, players: Iterable[Player]) -> None:
        new = (each.request for player in players for file, each in player.used if each in file.fresh)
        self.seen = self.seen or any(_FOUR_DIGITS.search(to_json([each.path, each.payload])) for each in new)


def _ran_side_by_side(run: Run, suite: Suite) -> bool:
    return suite.settings.jobs != 1 and len(run.cases) > 2 and not suite.execution.on_ray  # one runs alone


def _as_scored(suite: Suite) -> Suite:
    """With the jobs that its settings give, since `score` will not have this command's options."""
    found = load_project().suites([shown(suite.goldset)])
    return suite.with_settings(
        jobs=next((each.settings.jobs for each in found if each.name == suite.name), None)
    )


def _run_job(job: Callable[[Suite], _Result], suite: Suite, apart: bool) -> _Result:
    result = in_new_process(partial(job, suite)) if apart else job(suite)
    if result is None:
        raise suite.error("the target ended its process when it ran again", "Run `evalkit score` to see why.")
    return result


def _misses(suite: Suite) -> dict[str, Incident]:
    try:
        run = run_suite(suite, Options())
    except MissedAtImport as error:
        cause = str(error).partition("\nRecord it with")[0]
        raise EvalkitError(f"{UNREPLAYABLE}. {cause}") from None
    first = {result.id: result.incidents[0] for result in run.cases if result.incidents}
    return {case: incident for case, incident in first.items() if incident.kind == "miss"}


def _record_again(suite: Suite, mode: Mode) -> tuple[Run, Spent]:
    return run_suite(suite, Options(mode)), suite.execution.allowance.spent


class Forecast(NamedTuple):
    """How many cases a recording will need the model for."""

    name: str
    cases: int
    need_model: int
    exact: bool

    def __str__(self) -> str:
        bound = "" if self.exact else "up to "
        return f"{self.name}: {bound}{self.need_model:,} of {self.cases:,} case(s) need the model"


def forecast(suite: Suite, everything: bool) -> Forecast:
    # A service is one process for both passes, so a replay's misses could stay in its caches.
    if everything or suite.url or not any(suite.cassettes.glob("*.json")):
        return _upper_bound(suite)
    if suite.execution.on_ray:
        return _count_misses(suite)  # workers serve one run each
    # A target may cache what it made of a miss, and would then never ask again.
    return in_new_process(partial(_count_misses, suite)) or _upper_bound(suite)


def _upper_bound(suite: Suite) -> Forecast:
    cases = len(suite.only or load_cases(suite))
    return Forecast(suite.name, cases, cases, exact=False)


def _count_misses(suite: Suite) -> Forecast:
    if not suite.execution.on_ray:
        suite = suite.with_settings(jobs=None)
    try:
        with load_suite(suite) as loaded:
            run = run_cases(loaded)
    except MissedAtImport:
        return _upper_bound(suite)
    # A case that something else cut short may need the model further on.
    causes = [result.incidents[0].kind for result in run.cases if result.incidents]
    return Forecast(suite.name, len(run.cases), len(causes), exact=set(causes) <= {"miss"})
