from functools import partial
from typing import Any

import click

from evalkit.api import note_gone_suites, run_job
from evalkit.cli import options
from evalkit.cli.output import print_verdict
from evalkit.cli.progress import progress_bar
from evalkit.replay.player import Mode
from evalkit.scoring import Options, score_suite


@click.command("score", epilog="Example: evalkit score goldsets/routing.jsonl")
@options.goldsets
@options.overrides
@options.live
@options.as_json
def command(goldsets: tuple[str, ...], live: bool, as_json: bool, **overrides: Any) -> int:
    """Replay, score, and compare with the baseline.

    A GOLDSET is a file or a suite's name. With none, every suite is scored.
    """
    job = partial(score_suite, options=Options(Mode.LIVE if live else Mode.REPLAY, progress=progress_bar))
    verdict = run_job(job, goldsets, note_gone_suites, **overrides)
    print_verdict(verdict, as_json)
    return verdict.exit_code
