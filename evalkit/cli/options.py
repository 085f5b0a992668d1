"""The options that several commands share."""

import math
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click

from evalkit.settings.execution import Allowance, Execution

_Function = TypeVar("_Function", bound=Callable[..., Any])

FILE = click.Path(dir_okay=False, path_type=Path)


def together(*options: Callable[[Any], Any]) -> Callable[[_Function], _Function]:
    def decorate(function: _Function) -> _Function:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


goldsets = click.argument("goldsets", nargs=-1, metavar="[GOLDSET]...")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")
live = click.option("--live", is_flag=True, help="Call the real model, and record nothing.")
target = click.option(
    "--target", help="The agent: module:attribute, module:factory(), langgraph.json:name or a URL."
)

# Named as the suite's settings are, for `Suite.overridden`.
overrides = together(
    target,
    click.option(
        "--metric",
        "metrics",
        multiple=True,
        callback=lambda context, parameter, names: list(names) or None,
        help="Score this metric alone. Repeat it for several.",
    ),
    click.option("--jobs", type=int, help="How many cases run at once.  [default: 1 in replay, 4 live]"),
    click.option("--timeout", type=float, help="Seconds before a case counts as crashed.  [default: 30]"),
    click.option("--repeat", type=int, help="Separate trials of each case.  [default: 1]"),
)


def _limit(
    name: str, kind: click.IntRange | click.FloatRange, metavar: str, text: str
) -> Callable[[Any], Any]:
    def finite(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
        if isinstance(value, float) and not math.isfinite(value):
            raise click.BadParameter("give a finite number.")
        return value

    return click.option(name, type=kind, metavar=metavar, callback=finite, help=text)


def selection(command: Callable[..., int]) -> Any:
    """Adds the options that narrow a run to some cases, and passes them on as one."""

    @click.option(
        "--case", "cases", multiple=True, metavar="ID", help="Run this case. Repeat it for several."
    )
    @click.option("--tag", "tags", multiple=True, metavar="TAG", help="Run the cases that have this tag.")
    @click.option("--failed", is_flag=True, help="Run the cases that the last run got wrong.")
    @wraps(command)
    def gathered(cases: tuple[str, ...], tags: tuple[str, ...], failed: bool, **given: Any) -> int:
        from evalkit.api.selection import Selection

        return command(selection=Selection(cases, tags, failed), **given)

    return gathered


def execution(command: Callable[..., int]) -> Any:
    """Adds the options that make an Execution, and passes it on as one more override."""

    @click.option(
        "--executor", type=click.Choice(["local", "ray"]), help="ray: run on RAY_ADDRESS's cluster."
    )
    @click.option(
        "--worker-env", multiple=True, metavar="PATTERN", help="Give Ray's workers these variables."
    )
    @_limit("--max-rate", click.FloatRange(0, min_open=True), "N", "Live requests a minute, with retries.")
    @_limit("--max-calls", click.IntRange(0), "N", "Send no live request after this many.")
    @_limit("--max-tokens", click.IntRange(0), "N", "Send no live request after this many tokens.")
    @_limit("--max-cost", click.FloatRange(0), "DOLLARS", "Send no live request once this is spent.")
    @wraps(command)
    def gathered(executor: str | None, worker_env: tuple[str, ...], **given: Any) -> int:
        limits = {name: given.pop(name) for name in ("max_rate", "max_calls", "max_tokens", "max_cost")}
        return command(execution=Execution(executor == "ray", worker_env, Allowance(**limits)), **given)

    return gathered
