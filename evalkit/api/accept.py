"""Making a run the baseline."""

from dataclasses import replace
from functools import partial

from evalkit.api.score import Options, check_own_files, gate_run, stored_baseline
from evalkit.core.baseline import side_of_conflict, write_baseline
from evalkit.core.files import shown
from evalkit.core.run import Run
from evalkit.gate.pairs import count, some
from evalkit.gate.verdict import Reason, SuiteVerdict, Verdict
from evalkit.replay.player import Mode
from evalkit.runner.cases import run_cases
from evalkit.runner.loader import load_suite
from evalkit.runner.stability import steady
from evalkit.settings.orphans import orphans
from evalkit.settings.project import Project
from evalkit.settings.suite import Suite


def accept_suite(
    suite: Suite, options: Options, *, allow_errors: bool = False, apart: bool = False
) -> SuiteVerdict:
    """The verdict is `pass` if the baseline was written, and shows what that changed.

    `apart` runs the second replay in a new process, which would lack a Python caller's objects and patches.
    """
    if suite.narrowed:
        raise suite.error("a run that --metric narrows cannot be accepted", "Leave the option out.")
    previous = stored_baseline(suite, settling=True)
    check_own_files(suite, previous)
    with load_suite(suite, options.mode, priced=True) as loaded, options.progress(loaded) as watch:
        run = run_cases(loaded, watch=watch)
    verdict = gate_run(run, previous, suite)
    # What is wrong with a run even beside itself, accepting cannot fix.
    lasting = gate_run(run, run, suite)
    doubts = [each for each in lasting.reasons if each.verdict == "invalid" and each.stops_accept]
    if refusals := doubts + _crashes(run, allow_errors) + _strangers(run, previous, suite):
        return replace(verdict, reasons=refusals, notes=["Nothing was accepted."])
    if options.mode is Mode.REPLAY and not suite.is_logged:
        steady(run, partial(load_suite, suite), suite.site, apart=apart and not suite.execution.on_ray)
    if side_of_conflict(suite.baseline) is not None:
        run.warnings.append("The baseline's merge conflict is settled. Changes are against your side of it.")
    write_baseline(run, suite.baseline)
    for figure in verdict.figures:
        figure.verdict = "pass"
    notes = [*dict.fromkeys([*run.warnings, *lasting.notes])]
    notes += [f"Accepted {count(len(run.cases))} as {shown(suite.baseline)}. Commit it."]
    notes += [f"`evalkit score` will still fail: {reason.text}" for reason in lasting.reasons]
    return replace(verdict, reasons=[], notes=notes, new_cases=[], has_baseline=True)


def _strangers(run: Run, previous: Run | None, suite: Suite) -> list[Reason]:
    """A baseline that names no gold set and shares no case with this one may be another gold set's."""
    if previous is None or previous.origins or not suite.ad_hoc:
        return []
    if {result.fingerprint for result in previous.cases} & {result.fingerprint for result in run.cases}:
        return []
    text = f"{shown(suite.baseline)} has none of these cases, and may be another gold set's of this name"
    return [Reason("invalid", f"{text}. Rename the gold set, or delete that baseline")]


def _crashes(run: Run, allowed: bool) -> list[Reason]:
    crashed = [result.id for result in run.cases if result.error]
    text = f"{count(len(crashed))} crashed ({some(crashed)}). Fix that, or accept it with --allow-errors"
    return [Reason("invalid", text)] if crashed and not allowed else []


def drop_gone_suites(project: Project, verdict: Verdict, named: bool) -> None:
    """Accepting every suite also accepts that one was removed. Any other baseline is left alone."""
    for orphan in list(orphans(project)) if verdict and not named else ():
        if orphan.is_gone:
            orphan.path.unlink()
        done = f"Deleted {shown(orphan.path)}, since its suite is gone." if orphan.is_gone else str(orphan)
        verdict.suites[-1].notes.append(done)
