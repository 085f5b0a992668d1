"""Making a run the baseline."""

from dataclasses import replace

from evalkit.baseline import write_baseline
from evalkit.files import shown
from evalkit.gate.deciding import decide
from evalkit.gate.pairing import count, some
from evalkit.gate.verdict import Reason, SuiteVerdict, Verdict
from evalkit.run import Run
from evalkit.runner.bench import open_bench
from evalkit.runner.running import run_cases
from evalkit.runner.steadying import steady
from evalkit.scoring import Options, stored_baseline
from evalkit.settings.project import Project
from evalkit.settings.suite import Suite


def accept_suite(suite: Suite, options: Options, *, allow_errors: bool = False) -> SuiteVerdict:
    """The verdict is `pass` if the baseline was written, and shows what that changed."""
    if suite.narrowed:
        raise suite.error("a run that --metric narrows cannot be accepted", "Leave the option out.")
    previous, gate = stored_baseline(suite), suite.settings.gate
    with open_bench(suite, options.mode) as bench:
        with options.progress(bench) as watch:
            run = run_cases(bench, watch=watch)
        # What is wrong with a run even beside itself, accepting cannot mend.
        lasting = decide(run, run, gate).reasons
        if refusals := [each for each in lasting if each.verdict == "invalid"] + _crashes(run, allow_errors):
            return replace(decide(run, previous, gate), reasons=refusals, notes=["Nothing was accepted."])
        steady(run, bench)
    write_baseline(run, suite.baseline)
    verdict = decide(run, previous, gate)
    for figure in verdict.figures:
        figure.verdict = "pass"
    notes = [*run.warnings, f"Accepted {count(len(run.cases))} as {shown(suite.baseline)}. Commit it."]
    notes += [f"`evalkit score` will still fail: {reason.text}" for reason in lasting]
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
