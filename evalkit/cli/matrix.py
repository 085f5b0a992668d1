from pathlib import Path
from typing import Any

import click

from evalkit.api.matrix import run_matrix
from evalkit.cli import options
from evalkit.cli.output import print_json, print_text
from evalkit.cli.progress import progress_bar
from evalkit.core.files import write_whole
from evalkit.report.blocks import Paragraph
from evalkit.report.matrix import headline, matrix_blocks, matrix_json, render_matrix
from evalkit.report.terminal import as_terminal
from evalkit.settings.project import load_project


@click.command("matrix", epilog="Example: evalkit matrix routing --record --html matrix.html")
@click.argument("name", metavar="SUITE")
@click.option("--record", is_flag=True, help="Call the models for what the cassettes lack.")
@click.option(
    "--html",
    type=options.FILE,
    help="Write a page that plots quality against cost.",
)
@click.option("--jobs", type=int, help="How many cases run at once.  [default: 1 in replay, 4 live]")
@options.execution
@options.as_json
def command(name: str, record: bool, html: Path | None, as_json: bool, **overrides: Any) -> int:
    """Compare models or prompts on quality, cost and latency.

    Each is a table [suites.SUITE.variants.NAME] in the settings. Exits 0 whatever the scores, and 2 if a
    variant's run is incomplete, as when a call is not recorded.
    """
    suite, *others = load_project().suites([name])
    if others:
        raise suite.error("several suites have this gold set", "Give one suite's name.")
    matrix = run_matrix(suite.overridden(**overrides), record=record, progress=progress_bar)
    if html is not None:
        write_whole(html, render_matrix(matrix))
    if as_json:
        print_json(matrix_json(matrix))
    else:
        print_text(
            as_terminal([Paragraph(headline(matrix)), *matrix_blocks(matrix)], most=len(matrix.columns))
        )
    return 0 if matrix.is_whole else 2
