"""Scoring and recording one suite: run it, then gate it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from evalkit.baseline import read_baseline
from evalkit.errors import EvalkitError
from evalkit.files import shown
from evalkit.gate.deciding import behind, decide
from evalkit.gate.verdict import Reason, SuiteVerdict, Verdict, unrunnable
from evalkit.metrics.soundness import forbidden_in_vain
from evalkit.replay.player import Mode
from evalkit.run import Run
from evalkit.runner.bench import Bench, open_bench
from evalkit.runner.recording import record_cases
from evalkit.runner.running import Watcher, run_cases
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
    baseline_ref: str | None = None
    allow_baseline_change: bool = False


def for_each(suites: Sequence[Suite], job: Callable[[Suite], SuiteVerdict]) -> Verdict:
    """A suite that cannot run is invalid, and does not stop the others."""
    verdict = Verdict()
    for suite in suites:
        try:
            verdict.suites.append(job(suite))
        except EvalkitError as error:
            verdict.suites.append(unrunnable(suite.name, str(error)))
    return verdict


def note_left_out(project: Project, verdict: Verdict) -> None:
    """After a run of every suite: the baselines and gold sets that belong to none."""
    verdict.problems += project.gone_suites()
    verdict.suites[-1].notes += [
        f"{shown(path)} was not scored, since no suite in the settings has it."
        for path in project.unlisted_goldsets()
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


def score_suite(
    suite: Suite, options: Options, run: Callable[[Suite, Options], Run] = run_suite
) -> SuiteVerdict:
    """The baseline is read first, so that a damaged one stops the command before any call is made."""
    own = stored_baseline(suite)
    if options.baseline_ref is None:
        return judge_run(run(suite, options), own, suite, options.need_baseline)
    from evalkit.gate.reference import Reference

    reference = Reference(options.baseline_ref, suite.root)
    suite, baseline, notes = reference.choose(suite, own, options.allow_baseline_change)
    verdict = judge_run(run(suite, options), baseline, suite, need_baseline=True, own=own)
    verdict.notes += notes
    if not options.allow_baseline_change and (dropped := reference.dropped_findings(suite)):
        verdict.reasons.append(
            Reason("invalid", f"{dropped}. If that is meant, pass --allow-baseline-change")
        )
    return verdict


def judge_run(
    run: Run, baseline: Run | None, suite: Suite, need_baseline: bool | None = None, own: Run | None = None
) -> SuiteVerdict:
    """Gate the run, and try the saved stress findings again."""
    if need_baseline is None:
        need_baseline = os.environ.get("CI", "").lower() not in ("", "0", "false")
    verdict = gate_run(run, baseline, suite, need_baseline, own)
    if suite.saved_findings.exists():
        from evalkit.stress.saved import recheck_saved

        recheck_saved(verdict, suite)
    return verdict


def gate_run(
    run: Run, baseline: Run | None, suite: Suite, need_baseline: bool = False, own: Run | None = None
) -> SuiteVerdict:
    """`own` is the checkout's baseline, where `baseline` is another's. It is the one that must be current."""
    gate, hidden_model = suite.settings.gate, suite.url is not None and not suite.shows_calls
    verdict = decide(run, baseline, gate, need_baseline=need_baseline, hidden_model=hidden_model)
    verdict.reasons += [Reason("invalid", text) for text in forbidden_in_vain(run, suite.settings.stop_after)]
    if hidden_model:
        verdict.notes.append("The service ran live, and its model calls cannot be seen without proxy_port.")
    if gate.require_current and (accepted := own or baseline):
        verdict.reasons += behind(run, accepted, gate)
        if accepted is not baseline and not verdict.exit_code:
            verdict.reasons += _against_own(decide(run, accepted, gate, hidden_model=hidden_model))
    if gate.min_kappa is not None or any(name.startswith("judge:") for name in run.metrics):
        from evalkit.gate.judges import assess_judges

        assess_judges(verdict, suite)
    return verdict


def _against_own(verdict: SuiteVerdict) -> list[Reason]:
    """The branch may have accepted a gain or a new case, and broken it since. The ref would not show that."""
    reasons = verdict.reasons if verdict.exit_code else []
    return [Reason("invalid", f"by this checkout's own baseline, {reason.text}") for reason in reasons]


def is_recorded(suite: SuiteVerdict) -> bool:
    """Whether `record` did its job, whatever the scores."""
    run = suite.run
    return bool(run.cases) and not run.problems and not any(result.incidents for result in run.cases)
