"""Joins the cluster, and decides what its workers are given."""

import logging
import os
import socket
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from evalkit.core.credentials import is_secret_variable
from evalkit.core.errors import bad_input, describe
from evalkit.providers.base import PLACEHOLDER
from evalkit.providers.registry import providers
from evalkit.replay.player import Mode
from evalkit.transports.session import placeholder_keys

OPTION = "--executor ray"
# Ray stores what it ships. Cassettes go with each batch instead, since they change during a recording.
_PACKAGE = str(Path(__file__).parents[2])
_NOT_SHIPPED = [".env", ".env.*", "*.env", ".envrc", "/cassettes/", "/reports/", "/.evalkit/"]
_SECONDS_TO_CONNECT = 10


@cache
def connect(root: Path) -> None:
    if find_spec("ray") is None:
        raise bad_input(OPTION, "Ray is not installed", "Install graph-evalkit with its extra `ray`.")
    address = os.environ.get("RAY_ADDRESS", "")
    next_step = "Set RAY_ADDRESS to the host:port of a running cluster's head, or to auto."
    if address in ("", "local"):
        raise bad_input(OPTION, "RAY_ADDRESS names no cluster", next_step)
    try:
        _knock(address)
        import ray

        shipped = {"working_dir": str(root), "py_modules": [_PACKAGE], "excludes": _NOT_SHIPPED}
        ray.init(address, runtime_env=shipped, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:
        raise bad_input(OPTION, f"{address} cannot be used ({describe(error)})", next_step) from None


def _knock(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    place = urlsplit(address if "://" in address else f"//{address}")
    if place.port is not None:
        socket.create_connection((place.hostname, place.port), _SECONDS_TO_CONNECT).close()


def worker_variables(cassettes: Path, named: Sequence[str], mode: Mode) -> dict[str, str]:
    """These travel as a call's argument, never in the runtime environment, which Ray stores and logs."""
    variables = _matching([pattern for provider in providers() for pattern in provider.environment])
    if mode is Mode.REPLAY:
        with placeholder_keys(cassettes):
            keys = _matching(["*_API_KEY"])
        secret = [name for name, value in variables.items() if is_secret_variable(name, value)]
        variables |= dict.fromkeys([*keys, *secret], PLACEHOLDER)
    return variables | _matching(named)


def _matching(patterns: Sequence[str]) -> dict[str, str]:
    return {
        name: value for name, value in os.environ.items() if any(fnmatchcase(name, each) for each in patterns)
    }
