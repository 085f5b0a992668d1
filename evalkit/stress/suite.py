"""Stresses one suite in the way that the command asks for."""

from collections.abc import Callable
from dataclasses import dataclass

from evalkit.core.errors import EvalkitError
from evalkit.core.files import shown
from evalkit.runner.rerun_tools import RerunNotice
from evalkit.settings.suite import Suite
from evalkit.stress.fault_runner import FaultRunner, open_fault_runner
from evalkit.stress.faults import Fault
from evalkit.stress.findings import Report, Trigger
from evalkit.stress.inputs import vary_inputs
from evalkit.stress.reproduce import reproduce
from evalkit.stress.saved import save_findings, stressed
from evalkit.stress.search import Search


@dataclass(frozen=True)
class Plan:
    seed: int = 0
    budget: int | None = None
    allow: tuple[str, ...] = ()
    invariants: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()  # all, if none is named
    faults: tuple[Fault, ...] | None = None  # these and no search, on the one case
    inputs: bool = False
    variants: tuple[str, ...] = ()
    live: bool = False
    save: bool = False


def stress_suite(suite: Suite, plan: Plan, say: Callable[[str], None] | None = None) -> Report:
    """What was found stands, even if the run then cannot go on."""
    report = Report(suite.name, suite.goldset)
    try:
        with open_fault_runner(stressed(suite, plan.allow, plan.invariants)) as runner:
            if say is not None:
                notice = RerunNotice(suite.name, suite.settings.recorded_tools, say)
                notice.from_cassettes(suite.cassettes)
                notice.from_target(runner.loaded)
            _carry_out(plan, runner, report)
            report.problems += runner.problems()
    except EvalkitError as error:
        report.problems.append(str(error))
    if plan.save:
        _save(report, plan, suite)
    return report


def _carry_out(plan: Plan, runner: FaultRunner, report: Report) -> None:
    cases = [runner.case(id) for id in dict.fromkeys(plan.cases)] or list(runner.loaded.goldset)
    budget = plan.budget or runner.suite.settings.stress.budget
    report.cases = len(cases)
    if plan.faults is not None:
        for finding in reproduce(runner, Trigger(cases[0].id, plan.faults)):
            report.add(finding)
        report.runs = 1
    elif plan.inputs:
        vary_inputs(runner, report, cases, plan.variants, budget=budget, seed=plan.seed, live=plan.live)
    else:
        Search(runner, report, budget, plan.seed).run(cases)


def _save(report: Report, plan: Plan, suite: Suite) -> None:
    findings = [finding for finding in report.findings.values() if not finding.live]
    if len(findings) < len(report.findings):
        report.notes.append("Findings that needed the live model are not saved. Add those inputs as cases.")
    if not findings:
        return
    try:
        save_findings(findings, suite, list(plan.allow), list(plan.invariants))
    except EvalkitError as error:
        report.problems.append(str(error))
    else:
        report.notes.append(f"Saved in {shown(suite.saved_findings)}, which `score` and pytest check.")
