"""The three jobs on one suite: score it, record it, accept it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace

from evalkit.baseline import read_baseline, write_baseline
from evalkit.errors import EvalkitError
from evalkit.files import shown
from evalkit.gate.deciding import decide
from evalkit.gate.pairing import count, some
from evalkit.gate.verdict import Reason, SuiteVerdict, Verdict, unrunnable
from evalkit.replay.player import Mode
from evalkit.run import Run
from evalkit.runner.bench import Bench, open_bench
from evalkit.runner.recording import record_cases
from evalkit.runner.running import Watcher, run_cases
from evalkit.runner.steadying import steady
from evalkit.settings.project import Project
from evalkit.settings.suite import Suite

Progress = Callable[[Bench], AbstractContextManager[Watcher | None]]


@contextmanager
def no_progress(bench: Bench) -> Iterator[None]:
    yield None


@dataclass(frozen=True)
class Options:
    mode: Mode = Mode.REPLAY
    detailed: bool = False
    progress: Progress = no_progress
    need_baseline: bool | None = None  # by default, only where CI is set


def for_each(suites: Sequence[Suite], job: Callable[[Suite], SuiteVerdict]) -> Verdict:
    """A suite that cannot run is invalid, and does not stop the others."""
    verdict = Verdict()
    for suite in suites:
        try:
            verdict.suites.append(job(suite))
        except EvalkitError as error:
            verdict.suites.append(unrunnable(suite.name, str(error)))
    return verdict


def gone_suites(project: Project) -> list[str]:
    return [
        f'{shown(path)}: the suite "{path.stem}" has this baseline but is gone. '
        "If that is meant, delete the file or run `evalkit accept`."
        for path in project.orphaned_baselines()
    ]


def stored_baseline(suite: Suite) -> Run | None:
    return read_baseline(suite.baseline) if suite.baseline.exists() else None


def run_suite(suite: Suite, options: Options) -> Run:
    with (
        open_bench(suite, options.mode, detailed=options.detailed) as bench,
        options.progress(bench) as watch,
    ):
        recording = options.mode in (Mode.RECORD, Mode.RECORD_ALL)
        return record_cases(bench, watch) if recording else run_cases(bench, watch=watch)


def score_suite(suite: Suite, options: Options) -> SuiteVerdict:
    baseline = stored_baseline(suite)
    return judge_run(run_suite(suite, options), baseline, suite, options.need_baseline)


def judge_run(
    run: Run, baseline: Run | None, suite: Suite, need_baseline: bool | None = None
) -> SuiteVerdict:
    if need_baseline is None:
        need_baseline = os.environ.get("CI", "").lower() not in ("", "0", "false")
    return decide(run, baseline, suite.settings.gate, need_baseline=need_baseline)


def is_recorded(suite: SuiteVerdict) -> bool:
    """Whether `record` did its job, whatever the scores."""
    run = suite.run
    return bool(run.cases) and not run.problems and not any(result.incidents for result in run.cases)


def accept_suite(suite: Suite, options: Options, *, allow_errors: bool = False) -> SuiteVerdict:
    """The verdict is `pass` if the baseline was written, and says what it changed."""
    if suite.narrowed:
        raise suite.error("a run that --metric narrows cannot be accepted", "Leave the option out.")
    previous = stored_baseline(suite)
    with open_bench(suite, options.mode) as bench:
        with options.progress(bench) as watch:
            run = run_cases(bench, watch=watch)
        if refusals := _refusals(run, suite, allow_errors):
            return replace(
                decide(run, previous, suite.settings.gate), reasons=refusals, notes=["Nothing was accepted."]
            )
        steady(run, bench)
    write_baseline(run, suite.baseline)
    verdict = decide(run, previous, suite.settings.gate)
    for figure in verdict.figures:
        figure.verdict = "pass"
    lasting = decide(run, run, suite.settings.gate).reasons
    notes = [*run.warnings, f"Accepted {count(len(run.cases))} as {shown(suite.baseline)}. Commit it."]
    notes += [f"`evalkit score` will still fail: {reason.text}" for reason in lasting]
    return replace(verdict, reasons=[], notes=notes, new_cases=[])


def _refusals(run: Run, suite: Suite, allow_errors: bool) -> list[Reason]:
    refusals = [each for each in decide(run, run, suite.settings.gate).reasons if each.verdict == "invalid"]
    if not allow_errors and (crashed := [result.id for result in run.cases if result.error]):
        text = f"{count(len(crashed))} crashed ({some(crashed)}). Mend that, or accept it with --allow-errors"
        refusals.append(Reason("invalid", text))
    return refusals


def drop_gone_suites(project: Project, verdict: Verdict) -> None:
    """Accepting every suite also accepts that a suite is gone."""
    for path in project.orphaned_baselines() if verdict else ():
        path.unlink()
        verdict.suites[-1].notes.append(f"Deleted {shown(path)}, since its suite is gone.")
