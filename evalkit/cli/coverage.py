from functools import partial
from textwrap import indent
from typing import Any

import click

from evalkit.api.score import cover_suite
from evalkit.api.selection import run_job
from evalkit.cli import options
from evalkit.cli.output import print_json, print_text
from evalkit.gate.coverage import coverage_of
from evalkit.report.coverage import coverage_json, render_coverage


@click.command("coverage", epilog="Example: evalkit coverage routing --min 0.8")
@options.goldsets
@options.overrides
@click.option(
    "--min", "minimum", type=click.FloatRange(0, 1), help="Fail under this share, as min_coverage does."
)
@options.as_json
def command(goldsets: tuple[str, ...], minimum: float | None, as_json: bool, **overrides: Any) -> int:
    """List the nodes and conditional edges that no case reaches.

    It also draws the graph in Mermaid, with the visits to each node.
    """
    verdict = run_job(partial(cover_suite, minimum=minimum), goldsets, None, **overrides)
    found = {suite.name: (suite.run.topology, coverage_of(suite.run)) for suite in verdict.suites}
    graphs = {
        name: (topology, coverage) for name, (topology, coverage) in found.items() if topology and coverage
    }
    if not graphs and verdict:
        verdict.problems.append(
            "No target here is a graph, so there is nothing to cover. Name a graph's suite."
        )
    if as_json:
        suites = [{"name": name, **coverage_json(*graph)} for name, graph in graphs.items()]
        print_json({**verdict.to_json(), "suites": suites})
    else:
        blocks = [f"{name}\n{indent(render_coverage(*graph), '  ')}" for name, graph in graphs.items()]
        print_text(
            "\n\n".join([*blocks, *(f"{verdict.verdict.upper()}  {text}" for text in verdict.reasons)])
        )
    return verdict.exit_code
