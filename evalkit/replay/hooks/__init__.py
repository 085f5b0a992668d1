"""Catches the calls of code that knows nothing of evalkit. Outside a session every hook passes them on."""

from functools import cache
from importlib import import_module
from types import ModuleType

from evalkit.replay.hooks import guard, threads
from evalkit.replay.hooks.imports import when_imported


@cache
def install() -> None:
    """Once per process, since a client that is built at import outlives any one session."""
    guard.install()
    threads.install()
    when_imported("httpx", _patch_httpx)
    when_imported("httpx2", _patch_httpx)
    when_imported("urllib3", _patch_urllib3)


def _patch_urllib3(library: ModuleType) -> None:
    import_module("evalkit.replay.hooks.for_urllib3").patch(library)


def _patch_httpx(library: ModuleType) -> None:
    import_module("evalkit.replay.hooks.for_httpx").patch(library)
