from functools import partial
from typing import Any

import click

from evalkit.api import run_job
from evalkit.cli import options
from evalkit.cli.output import print_verdict
from evalkit.cli.progress import progress_bar
from evalkit.replay.player import Mode
from evalkit.scoring import Options, is_recorded, score_suite


@click.command("record", epilog="Example: evalkit record goldsets/routing.jsonl --jobs 8")
@options.goldsets
@options.overrides
@click.option("--all", "everything", is_flag=True, help="Record every call again.")
@options.as_json
def command(goldsets: tuple[str, ...], everything: bool, as_json: bool, **overrides: Any) -> int:
    """Call the live model for what is missing, then score.

    Exits 0 once everything is recorded, whatever the scores, and 2 if a call failed.
    """
    how = Options(Mode.RECORD_ALL if everything else Mode.RECORD, progress=progress_bar, need_baseline=False)
    verdict = run_job(partial(score_suite, options=how), goldsets, None, **overrides)
    print_verdict(verdict, as_json)
    return 0 if not verdict.problems and all(map(is_recorded, verdict.suites)) else 2
