"""Scoring and recording one suite: run it, then gate it."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.core.baseline import changed_keys, read_baseline, side_of_conflict
from evalkit.core.errors import EvalkitError, bad_input
from evalkit.core.files import shown
from evalkit.core.run import SPELLING, CaseResult, Kind, Run
from evalkit.gate.cases import incident_texts
from evalkit.gate.comparison import Terms
from evalkit.gate.coverage import coverage_reasons
from evalkit.gate.rules import decide
from evalkit.gate.verdict import PromptEdit, Reason, SuiteVerdict, Verdict, unrunnable
from evalkit.replay.player import Mode
from evalkit.replay.store import CassetteStore
from evalkit.runner.cases import Watcher, run_cases
from evalkit.runner.loader import load_suite
from evalkit.runner.suite import LoadedSuite
from evalkit.runner.trial import TrialRunner
from evalkit.runner.unused_calls import unused_notes
from evalkit.settings.orphans import orphans, unaccounted
from evalkit.settings.project import Project
from evalkit.settings.suite import Suite

if TYPE_CHECKING:
    from evalkit.gate.reference import Reference

Progress = Callable[[LoadedSuite], AbstractContextManager[Watcher | None]]
# It is given the suite's name and metrics, the case, and that case in the baseline.
TraceWatcher = Callable[[str, Mapping[str, Kind], CaseResult, CaseResult | None], None]


@contextmanager
def no_progress(loaded: LoadedSuite) -> Iterator[None]:
    yield None


@dataclass(frozen=True)
class Options:
    mode: Mode = Mode.REPLAY
    detailed: bool = False  # keep every trace
    on_trace: TraceWatcher | None = None  # sees each case with its trace, which need not be kept
    progress: Progress = no_progress
    priced: bool = False  # work out costs, for a summary
    saved: bool = False  # the run will be written to a file, so it keeps every output
    need_baseline: bool | None = None  # by default, only where CI is set
    baseline_ref: str | None = None
    allow_baseline_change: bool = False
    baseline: Run | None = None  # the one that reports will set this suite beside, once it is read

    @property
    def in_ci(self) -> bool:
        """Whether whatever has no baseline to be compared with is invalid."""
        if self.need_baseline is not None:
            return self.need_baseline
        return self.baseline_ref is not None or os.environ.get("CI", "").lower() not in ("", "0", "false")


def for_each(suites: Sequence[Suite], job: Callable[[Suite], SuiteVerdict]) -> Verdict:
    """A suite that cannot run is invalid, and does not stop the others."""
    verdict = Verdict()
    for suite in suites:
        try:
            verdict.suites.append(job(suite))
        except EvalkitError as error:
            verdict.suites.append(unrunnable(suite.name, str(error)))
    return verdict


def note_left_out(project: Project, verdict: Verdict, named: bool, options: Options) -> None:
    """After the suites have run: the baselines and gold sets that belong to none."""
    notes, scored = verdict.suites[-1].notes, {suite.name for suite in verdict.suites}
    if not named:
        for orphan in orphans(project):
            (notes if orphan.ad_hoc and orphan.goldset and not options.in_ci else verdict.problems).append(
                str(orphan)
            )
        notes += [
            f"{shown(path)} was not scored, since no suite in the settings has it."
            for path in project.unlisted_goldsets()
        ]
    elif options.in_ci:
        verdict.problems += map(str, unaccounted(project, scored))
    if options.baseline_ref is not None:
        from evalkit.gate.reference import gone_since

        for text in gone_since(options.baseline_ref, project, scored, named):
            if options.allow_baseline_change:
                notes.append(text)
            else:
                verdict.problems.append(f"{text} If that is meant, pass --allow-baseline-change.")


def stored_baseline(suite: Suite, *, settling: bool = False) -> Run | None:
    """With `settling`, a baseline that a merge left in conflict is read as this branch had it."""
    if settling and (ours := side_of_conflict(suite.baseline)) is not None:
        return read_baseline(suite.baseline, lambda: ours) if ours else None
    return read_baseline(suite.baseline) if suite.baseline.exists() else None


def check_own_files(suite: Suite, baseline: Run | None) -> None:
    """Two gold sets with one file name would be one suite, and each would destroy the other's files."""
    for origin in baseline.origins if baseline else ():
        other = suite.root / origin.goldset
        if (origin.ad_hoc or suite.ad_hoc) and other.is_file() and other.resolve() != suite.goldset.resolve():
            cause = f'{shown(other)} is the suite "{suite.name}" already, and has {shown(suite.baseline)}'
            next_step = (
                "Rename one file, or give each a suite in the settings. To replace it, delete that baseline."
            )
            raise bad_input(shown(suite.goldset), cause, next_step)


@contextmanager
def running(suite: Suite, options: Options) -> Iterator[tuple[LoadedSuite, Watcher]]:
    """The loaded suite, and a watcher that lets go of whatever no report will show of a case."""
    before = {old.id: old for old in options.baseline.cases} if options.baseline else {}
    detailed = options.detailed or options.on_trace is not None
    # Files and pages list every case, and with a ref there is a second baseline to differ from.
    lists_all = detailed or options.saved or options.baseline_ref is not None
    with (
        load_suite(suite, options.mode, detailed=detailed, priced=options.priced or options.saved) as loaded,
        options.progress(loaded) as progress,
    ):
        kinds = {metric.name: metric.kind for metric in loaded.harness.metrics}

        def watch(result: CaseResult, runners: list[TrialRunner]) -> None:
            if progress is not None:
                progress(result, runners)
            if old := before.get(result.id):  # equal texts are kept once, which counts at a million cases
                result.id = old.id
                if result.fingerprint == old.fingerprint:
                    result.fingerprint = old.fingerprint
            if options.on_trace is not None:
                options.on_trace(suite.name, kinds, result, old)
            if not options.saved and not (old and changed_keys(result, old)):
                result.output = None
                if old and not lists_all and result.scores == old.scores and SPELLING not in result.scorers:
                    result.preview = ""  # with a spelling still to be settled, its scores could yet change
            if not result.incidents and (old is None or old.requests == result.requests):
                result.prompts = ()
            if not options.detailed:
                result.detail = None

        yield loaded, watch


def run_suite(suite: Suite, options: Options) -> Run:
    with running(suite, options) as (loaded, watch):
        if options.mode in (Mode.RECORD, Mode.RECORD_ALL):
            from evalkit.runner.record import record_cases

            return record_cases(loaded, watch)
        run = run_cases(loaded, watch=watch)
        run.warnings += unused_notes(run, loaded.session.store)
        return run


def score_suite(
    suite: Suite, options: Options, run: Callable[[Suite, Options], Run] = run_suite
) -> SuiteVerdict:
    """The baseline is read first, so that a damaged one stops the command before any call is made."""
    own = stored_baseline(suite, settling=options.mode in (Mode.RECORD, Mode.RECORD_ALL))
    if options.baseline_ref is None:
        verdict = judge_run(run(suite, replace(options, baseline=own)), own, suite, options.in_ci)
        verdict.prompt_edits = find_prompt_edits(verdict.run, own, suite)
        return verdict
    from evalkit.gate.reference import Reference

    reference = Reference(options.baseline_ref, suite.root)
    theirs = reference.baseline(suite.name, suite.origin)
    options = replace(options, baseline=theirs or own)
    if options.allow_baseline_change:
        verdict = judge_run(run(suite, options), own, suite, in_ci=True)
        dropped = reference.dropped_findings(suite.saved_findings)
        reference.show_changes(verdict, suite.settings.gate, own, theirs, dropped)
    elif suite.name not in reference.suite_names():
        verdict = judge_run(run(suite, options), own, suite, in_ci=True)
        verdict.notes.append(f"This suite is not in {reference.ref}, so its own baseline and gate apply.")
    else:
        suite = suite.with_gate(reference.gate(suite.name))
        verdict = judge_run(run(suite, options), theirs, suite, in_ci=True, own=own)
        verdict.against = reference.ref
        other = "To use this checkout's, pass --allow-baseline-change."
        verdict.notes.append(f"The baseline and gate are {reference.ref}'s. {other}")
        if dropped := reference.dropped_findings(suite.saved_findings):
            verdict.add(Reason("invalid", f"{dropped}. If that is meant, pass --allow-baseline-change"))
    verdict.prompt_edits = find_prompt_edits(verdict.run, options.baseline, suite, reference)
    return verdict


def cover_suite(suite: Suite, minimum: float | None) -> SuiteVerdict:
    """Replay, and judge the coverage alone. `minimum` overrides the gate's `min_coverage`."""
    run = run_suite(suite, Options())
    reasons = [Reason("invalid", text) for text in (*run.problems, *incident_texts(run))]
    wanted = suite.settings.gate.min_coverage if minimum is None else minimum
    return SuiteVerdict(run, [*reasons, *coverage_reasons(run, wanted)])


def find_prompt_edits(
    run: Run, baseline: Run | None, suite: Suite, reference: "Reference | None" = None
) -> list[PromptEdit]:
    """The ref's cassettes are copied out only if the checkout's no longer hold an old prompt."""
    if not any(result.requests for result in run.cases):
        return []
    from tempfile import TemporaryDirectory

    from evalkit.gate.prompt_edits import prompt_edits

    with ExitStack() as exits:

        @cache
        def at_ref() -> CassetteStore:
            assert reference is not None
            folder = Path(exits.enter_context(TemporaryDirectory()))
            return CassetteStore(reference.copy_cassettes(suite.cassettes, folder), suite.settings.normalise)

        store = CassetteStore(suite.cassettes, suite.settings.normalise)
        return prompt_edits(run, baseline, store, at_ref if reference else None)


def judge_run(
    run: Run, baseline: Run | None, suite: Suite, in_ci: bool, own: Run | None = None
) -> SuiteVerdict:
    """Gate the run, and try the saved stress findings again."""
    verdict = gate_run(run, baseline, suite, in_ci, own)
    if suite.saved_findings.exists():
        from evalkit.stress.saved import recheck_saved

        recheck_saved(verdict, suite)
    return verdict


def gate_run(
    run: Run, baseline: Run | None, suite: Suite, in_ci: bool = False, own: Run | None = None
) -> SuiteVerdict:
    """`own` is the checkout's baseline, where `baseline` is a git ref's."""
    settings, hidden_model = suite.settings, suite.url is not None and not suite.shows_calls
    return decide(
        run, baseline, Terms(settings.gate, suite.root, settings.stop_after, in_ci, hidden_model, own)
    )


def is_recorded(suite: SuiteVerdict) -> bool:
    """Whether `record` did its job, whatever the scores."""
    run = suite.run
    return bool(run.cases) and not run.problems and not any(result.incidents for result in run.cases)
