from functools import partial
from typing import Any

import click
from msgspec.structs import replace

from evalkit.api.accept import accept_suite, drop_gone_suites
from evalkit.api.score import Options
from evalkit.api.selection import run_job
from evalkit.cli import options
from evalkit.cli.output import print_verdict
from evalkit.cli.progress import progress_bar
from evalkit.replay.player import Mode


@click.command("accept", epilog="Example: evalkit accept goldsets/routing.jsonl")
@options.goldsets
@options.overrides
@options.live
@options.execution
@click.option("--allow-errors", is_flag=True, help="Accept a run in which cases crashed.")
@options.as_json
def command(
    goldsets: tuple[str, ...], live: bool, allow_errors: bool, as_json: bool, **overrides: Any
) -> int:
    """Replay, and save the result as the baseline for later runs.

    A GOLDSET is a file of cases or a suite's name. With none, it accepts every suite, and deletes the
    baselines of suites that were removed.
    """
    overrides["execution"] = replace(overrides["execution"], in_processes=True)
    how = Options(Mode.LIVE if live else Mode.REPLAY, progress=progress_bar)
    job = partial(accept_suite, options=how, allow_errors=allow_errors, apart=True)
    verdict = run_job(job, goldsets, drop_gone_suites, **overrides)
    print_verdict(verdict, as_json)
    return verdict.exit_code
