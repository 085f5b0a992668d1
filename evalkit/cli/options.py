"""The options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

_Function = TypeVar("_Function", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[_Function], _Function]:
    def decorate(function: _Function) -> _Function:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


goldsets = click.argument("goldsets", nargs=-1, metavar="[GOLDSET]...")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")
live = click.option("--live", is_flag=True, help="Call the model, and leave the cassettes alone.")
target = click.option("--target", help="module:attribute of a function or compiled graph, or a URL.")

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
    click.option("--jobs", type=int, help="Cases to run at once.  [default: 1 in replay, 4 live]"),
    click.option("--timeout", type=float, help="Seconds before a case counts as crashed.  [default: 30]"),
    click.option("--repeat", type=int, help="Separate trials of each case.  [default: 1]"),
)
