"""Making a run the baseline."""

from dataclasses import replace

from evalkit.baseline import write_baseline
from evalkit.files import shown
from evalkit.gate.pairing import count, some
from evalkit.gate.verdict import Reason, SuiteVerdict, Verdict
from evalkit.run import Run
from evalkit.runner.bench import open_bench
from evalkit.runner.running import run_cases
from evalkit.runner.steadying import steady
from evalkit.scoring import Options, gate_run, stored_baseline
from evalkit.settings.project import Project
from evalkit.settings.suite import Suite


def accept_suite(suite: Suite, options: Options, *, allow_errors: bool = False) -> SuiteVerdict:
    """The verdict is `pass` if the baseline was written, and shows what that changed."""
    if suite.narrowed:
        raise suite.error("a run that --metric narrows cannot be accepted", "Leave the option out.")
    previous = stored_baseline(suite)
    with open_bench(suite, options.mode) as bench:
        with options.progress(bench) as watch:
            run = run_cases(bench, watch=watch)
        # What is wrong with a run even beside itself, accepting cannot mend. A judge may be calibrated later.
        doubts = [
            each
            for each in gate_run(run, run, suite.with_gate(min_kappa=None)).reasons
            if each.verdict == "invalid"
        ]
        if refusals := doubts + _crashes(run, allow_errors):
            return replace(gate_run(run, previous, suite), reasons=refusals, notes=["Nothing was accepted."])
        steady(run, bench)
    write_baseline(run, suite.baseline)
    verdict, lasting = gate_run(run, previous, suite), gate_run(run, run, suite)
    for figure in verdict.figures:
        figure.verdict = "pass"
    notes = [*lasting.notes, f"Accepted {count(len(run.cases))} as {shown(suite.baseline)}. Commit it."]
    notes += [f"`evalkit score` will still fail: {reason.text}" for reason in lasting.reasons]
    return replace(verdict, reasons=[], notes=notes, new_cases=[])


def _crashes(run: Run, allowed: bool) -> list[Reason]:
    crashed = [result.id for result in run.cases if result.error]
    text = f"{count(len(crashed))} crashed ({some(crashed)}). Mend that, or accept it with --allow-errors"
    return [Reason("invalid", text)] if crashed and not allowed else []


def drop_gone_suites(project: Project, verdict: Verdict) -> None:
    """Accepting every suite also accepts that a suite is gone."""
    for path in project.orphaned_baselines() if verdict else ():
        path.unlink()
        verdict.suites[-1].notes.append(f"Deleted {shown(path)}, since its suite is gone.")
