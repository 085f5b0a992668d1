import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
from msgspec import structs

from evalkit.api.score import Options
from evalkit.api.selection import Selection, score_and_remember
from evalkit.cli import options
from evalkit.cli.gating import Reports, gate_suites, gating_options
from evalkit.cli.progress import progress_bar
from evalkit.replay.player import Mode

_DAY = 86_400


def _parse_shard(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text)
    if match is None or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter("write it as I/N, with I from 1 to N, as in 2/4.")
    return int(match[1]), int(match[2])


@click.command("score", epilog="Example: evalkit score goldsets/routing.jsonl")
@options.goldsets
@options.selection
@options.overrides
@options.live
@options.execution
@gating_options
@click.option("--html", type=options.FILE, help="Write the run as one web page, with every trace.")
@click.option("--save", type=options.FILE, help="Save the run, for `compare` and `merge`.")
@click.option("--save-outputs", type=options.FILE, help="Save each case's input and output, for `pairwise`.")
@click.option(
    "--shard", metavar="I/N", callback=_parse_shard, help="Run one part of each suite, for `merge`."
)
@click.option("--watch", is_flag=True, help="Score again whenever a file is saved.")
@click.option("--pdb", is_flag=True, help="Stop in the debugger where a case crashes.")
def command(watch: bool, **given: Any) -> int:
    """Replay, score, and compare with the baseline.

    A GOLDSET is a file of cases or a suite's name. With none, every suite is scored.

    Exit codes: 0 pass, 1 something got worse, 2 the run cannot be trusted.
    """
    used = {name for name in ("pdb", "live", "shard", "as_json") if given[name]}
    if given["shard"] and given["selection"] != Selection():
        raise click.UsageError("--shard does not go with --case, --tag or --failed.")
    if given["pdb"] and (given["as_json"] or given["execution"].on_ray):
        raise click.UsageError("--pdb does not go with --json or --executor ray.")
    if watch and used:
        raise click.UsageError("--watch does not go with --pdb, --live, --shard or --json.")
    if watch:
        from evalkit.cli.watch import watch as watch_files

        watch_files(partial(_score, **given))
    return _score(**given)


def _score(
    goldsets: tuple[str, ...],
    live: bool,
    baseline_ref: str | None,
    allow_baseline_change: bool,
    shard: tuple[int, int] | None,
    pdb: bool,
    **given: Any,
) -> int:
    reports = Reports(**{name: given.pop(name) for name in Reports.__annotations__})
    how = Options(
        Mode.LIVE if live else Mode.REPLAY,
        detailed=bool(reports.save_outputs),
        on_trace=reports.traces.add if reports.traces else None,
        priced=reports.shows_cost,
        saved=bool(reports.save or shard),
        progress=progress_bar,
        baseline_ref=baseline_ref,
        allow_baseline_change=allow_baseline_change,
    )
    given["execution"] = structs.replace(given["execution"], in_processes=True)
    if pdb:
        from evalkit.cli.debugger import PostMortem

        how = replace(how, progress=PostMortem(nosigint=True).watching)
        given |= {"jobs": 1, "timeout": given["timeout"] or _DAY}  # time at a breakpoint is no hang
    if shard is None:
        return reports.deliver(gate_suites(score_and_remember, goldsets, how, **given))
    from evalkit.api.shards import score_shard

    reports.save = reports.save or Path(".evalkit", "shards", f"{shard[0]}-of-{shard[1]}.jsonl")
    return reports.deliver(
        gate_suites(partial(score_shard, number=shard[0], total=shard[1]), goldsets, how, **given)
    )
