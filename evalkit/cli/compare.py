from pathlib import Path

import click

from evalkit.api.score import gate_run
from evalkit.cli import options
from evalkit.cli.output import print_verdict
from evalkit.core.files import shown
from evalkit.core.run import Run
from evalkit.core.saved_runs import read_runs
from evalkit.gate.verdict import Reason, Verdict
from evalkit.settings.project import load_project


@click.command("compare", epilog="Example: evalkit compare reports/baselines/routing.jsonl run.jsonl")
@click.argument("before", metavar="A", type=options.FILE)
@click.argument("after", metavar="B", type=options.FILE)
@click.option("--mode", type=click.Choice(["strict", "statistical"]), help="Override the suite's gate.mode.")
@options.as_json
def command(before: Path, after: Path, mode: str | None, as_json: bool) -> int:
    """Compare two saved runs or baselines.

    B passes or fails as if A were its baseline. `evalkit score --save FILE` saves a run.
    """
    project, verdict = load_project(), Verdict()
    pairs, alone = _paired(read_runs(before), read_runs(after))
    for old, new in pairs:
        suite = project.suite(new.suite if new.suite in project.settings.suites else old.suite)
        gate = suite.settings.gate
        coverage = gate.min_coverage if new.topology else None  # a baseline does not hold the graph
        suite = suite.with_gate(mode=mode or gate.mode, min_coverage=coverage, require_current=False)
        verdict.suites.append(gate_run(new, old, suite))
        if not old.cases or old.partial or old.problems or any(result.incidents for result in old.cases):
            text = (
                f"{shown(before)} is not a whole run that can be trusted, so it is no baseline. Save it again"
            )
            verdict.suites[-1].reasons.append(Reason("invalid", text))
    verdict.problems += [
        f'The suite "{name}" is in only one of the files. Save it in both.' for name in alone
    ]
    print_verdict(verdict, as_json)
    return verdict.exit_code


def _paired(before: list[Run], after: list[Run]) -> tuple[list[tuple[Run, Run]], list[str]]:
    """The runs to compare, and the suites that have no partner. One suite may be picked out of many."""
    if len(before) == len(after) == 1:
        return [(before[0], after[0])], []
    pairs = [(old, new) for old in before for new in after if old.suite == new.suite]
    alone = {run.suite for run in before} ^ {run.suite for run in after}
    return pairs, [] if pairs and 1 in (len(before), len(after)) else sorted(alone)
