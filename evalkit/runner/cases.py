"""Runs a suite's cases and gathers the Run."""

from collections.abc import Callable, Iterable

from evalkit.core.case import Case
from evalkit.core.run import CaseResult, Evidence, Run, Spent, Usage
from evalkit.metrics.evidence import check_soundness
from evalkit.replay.player import Mode
from evalkit.replay.store import SHARED
from evalkit.runner.caches import note_caches
from evalkit.runner.metrics import unread_columns
from evalkit.runner.pool import Pool
from evalkit.runner.rate_limits import LIVE_JOBS
from evalkit.runner.results import case_result
from evalkit.runner.spellings import Respeller
from evalkit.runner.suite import LoadedSuite
from evalkit.runner.tally import add_evidence, add_topology, add_usage
from evalkit.runner.tools import note_tools
from evalkit.runner.trial import TrialRunner
from evalkit.runner.unused_calls import count_recordings

Watcher = Callable[[CaseResult, list[TrialRunner]], None]


def run_cases(
    loaded: LoadedSuite,
    cases: Iterable[Case] | None = None,
    *,
    mode: Mode | None = None,
    watch: Watcher | None = None,
) -> Run:
    """Run these cases, or all. `mode` overrides the session's, and `watch` sees each case as it ends."""
    mode = mode or loaded.session.mode
    if loaded.run_elsewhere:
        return loaded.run_elsewhere(loaded, cases, mode, watch)
    run = run_part(loaded, loaded.cases if cases is None else cases, mode, watch)
    run.add(outside_cases(loaded))
    return conclude(run, loaded)


def outside_cases(loaded: LoadedSuite) -> Run:
    """What the target did while it was imported, and what no case can be named for. Ask after the last."""
    problems = [
        each.text if each.kind == "damaged" else f"outside any case, the target {each.text}"
        for each in loaded.session.incidents
    ]
    problems += loaded.harness.target.problems()
    return Run(loaded.suite.name, calls=loaded.session.startup.counts.copy(), problems=problems)


def conclude(run: Run, loaded: LoadedSuite) -> Run:
    """Fill in, and check, what is known only once all the parts of a run have been added up."""
    suite = loaded.suite
    run.goldset, run.origins, run.narrowed = suite.argument(), [suite.origin], suite.narrowed
    run.cases.sort(key=lambda result: result.id)
    run.partial = len(run.cases) < len(loaded.goldset)
    run.chosen_from = None if suite.only is None else len(loaded.goldset)
    if not suite.execution.on_ray or not loaded.run_elsewhere:  # a cluster's workers have looked
        run.warnings += unread_columns(loaded.goldset, loaded.harness.metrics, run)
    check_soundness(run)
    return run


def run_part(loaded: LoadedSuite, cases: Iterable[Case], mode: Mode, watch: Watcher | None) -> Run:
    """Run these cases on this process's threads."""
    suite, session = loaded.suite, loaded.session
    run = Run(suite.name, metrics={each.name: each.kind for each in loaded.harness.metrics})
    run.topology, run.warnings = loaded.harness.target.topology, [*loaded.goldset.warnings]
    prices = suite.prices if loaded.detailed or loaded.priced or run.shows_spend else None
    run.evidence = Evidence({each.name: each.reads for each in loaded.harness.metrics})

    has_shared = mode is not Mode.LIVE and (suite.cassettes / SHARED).exists()
    respeller = Respeller(
        loaded.goldset.spellings, [*run.evidence.tools, *(run.topology.paths() if run.topology else ())]
    )
    respeller.recall(None if suite.only is None else suite.baseline)
    # A watcher that shows traces must see a case's final scores.
    later = watch if loaded.detailed and mode in (Mode.REPLAY, Mode.LIVE) else None

    def on_done(case: Case, trials: list[TrialRunner]) -> None:
        result = case_result(case, trials, loaded)
        run.cases.append(result)
        respeller.note(result, trials)
        note_tools(run, trials, loaded)
        note_caches(result, trials, run.evidence, has_shared)
        if mode is Mode.REPLAY:
            count_recordings(run.recordings, result, trials)
        spent = None
        for trial in trials:
            add_evidence(run.evidence, trial)
            add_topology(run, trial.result)
            if trial.player.counts or result.steps or result.calls:
                run.calls.update(trial.player.counts)
                spent = spent or Usage()
                add_usage(run.usage, trial.result, prices, spent)
        result.spent = None if spent is None else Spent.of(spent, len(trials))
        if watch is not None and not (later and respeller.holds(result)):
            watch(result, trials)

    def jobs() -> int:
        # The first case is recorded alone, so that whatever the target builds on first use is built once.
        default = 1 if mode is Mode.REPLAY or not run.cases else LIVE_JOBS
        wanted = (
            1 if mode in (Mode.RECORD, Mode.RECORD_ALL) and not run.cases else suite.settings.jobs or default
        )
        return min(wanted, loaded.harness.target.most_jobs() or wanted)

    def new_trial(case: Case, number: int) -> TrialRunner:
        return TrialRunner(case, loaded.harness, session.player(case.id, number, mode))

    def trials_of(case: Case) -> int:
        return len(case.trials) if case.trials and suite.is_logged else suite.settings.repeat

    pool = Pool(new_trial, on_done, jobs, trials_of, suite.settings.timeout)
    pool.run(cases)
    respeller.settle(lambda case, runners: case_result(case, runners, loaded), run.evidence, later)
    return run
