from functools import partial
from pathlib import Path
from typing import Any

import click

from evalkit.api.score import Options
from evalkit.api.shards import score_merged
from evalkit.cli import options
from evalkit.cli.gating import Reports, gate_suites, gating_options
from evalkit.core.saved_runs import read_runs


@click.command("merge", epilog="Example: evalkit merge .evalkit/shards/*.jsonl")
@click.argument("files", nargs=-1, required=True, type=options.FILE, metavar="SHARD...")
@click.option(
    "--suite", "suites", multiple=True, help="Gate this suite or gold set alone. Repeat it for several."
)
@gating_options
@click.option("--save", type=options.FILE, help="Save the whole run, for `compare`.")
def command(
    files: tuple[Path, ...],
    suites: tuple[str, ...],
    baseline_ref: str | None,
    allow_baseline_change: bool,
    **reports: Any,
) -> int:
    """Join the runs of `score --shard`, and give one verdict.

    A missing, repeated or mismatched shard is invalid, and so is a suite that no shard holds.
    """
    saved = [run for file in files for run in read_runs(file)]
    how = Options(baseline_ref=baseline_ref, allow_baseline_change=allow_baseline_change)
    return Reports(**reports).deliver(gate_suites(partial(score_merged, saved=saved), suites, how))
