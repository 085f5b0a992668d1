"""Runs the `evalkit` command in the test's own process, at a third of a fork's cost.

It suits a project whose code returns, prints nothing and changes no library. Mark its tests `in_process`.
"""

import io
import os
import sys
import threading
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from importlib import invalidate_caches
from unittest.mock import patch


def run(arguments, cwd, env):
    """Return the exit code, output and errors."""
    from evalkit import cli
    from evalkit.core.scrubber import output

    output.__init__()  # or it would still hide the credentials that an earlier command met
    with (
        chdir(cwd),
        patch.dict(os.environ, {name: str(value) for name, value in env.items()}, clear=True),
        patch.object(sys, "path", list(sys.path)),
        patch.object(threading, "excepthook", threading.__excepthook__),
        _imported_anew(cwd),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
    ):
        return cli.run([*map(str, arguments)]), out.getvalue(), err.getvalue()


@contextmanager
def _imported_anew(folder):
    """The project's modules are read as they are now, and are gone afterwards."""
    names = {path.stem for path in folder.glob("*.py")}
    others = {name: sys.modules.pop(name) for name in names & sys.modules.keys()}
    before = set(sys.modules)
    invalidate_caches()
    try:
        yield
    finally:
        for name in sys.modules.keys() - before:
            if str(getattr(sys.modules[name], "__file__", "")).startswith(str(folder)):
                del sys.modules[name]
        sys.modules.update(others)
