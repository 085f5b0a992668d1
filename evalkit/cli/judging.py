"""The options of the commands that run a judge outside a suite."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from evalkit.calibration.asking import How
from evalkit.cli import options
from evalkit.replay.player import Mode

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OPTIONS = [
    click.option("--metric", help="The judge metric, such as judge:accuracy."),
    click.option("--suite", help="Use this suite's judge."),
    click.option("--record", is_flag=True, help="Call the model for what the cassettes lack."),
    options.live,
    click.option(
        "--jobs", type=click.IntRange(1, 1024), default=4, show_default=True, help="Live calls at once."
    ),
    options.as_json,
]


def judge_options(function: _Function) -> _Function:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def how_to_ask(record: bool, live: bool, jobs: int) -> How:
    if record and live:
        raise click.UsageError("--record stores the calls and --live does not. Give one of the two.")
    return How(Mode.RECORD if record else Mode.LIVE, jobs, _progress) if record or live else How()


def _progress(rows: Iterable[Any], total: int) -> Iterable[Any]:
    from tqdm import tqdm

    return tqdm(rows, total=total, unit="row", mininterval=0.1 if sys.stderr.isatty() else 10)
