"""Builds a small project on disk, and runs commands in it as a user would."""

import atexit
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import mkdtemp
from textwrap import dedent

from tests import forking, in_process

REPOSITORY = Path(__file__).parent.parent
_IMPORTS = re.compile(r"^\s*(?:from (\w+)|import ([\w., ]+))", re.MULTILINE)
_CLIENTS = {"openai", "httpx", "requests", "urllib3"}
_SDKS = {"agents", "anthropic", "google", "langchain", "langchain_core", "langchain_openai", "langgraph"}
_SDKS |= {"pydantic_ai", "aiohttp"}
_SERVERS = "TEST_FORK_SERVERS"
_CACHES = {"__pycache__", "last-run"}
_NOT_INHERITED = ("GITHUB_", "OPENAI_", "ANTHROPIC_", "PYTEST_", "CHAT_", "EMBEDDING_")


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def suite(self):
        return self.json["suites"][0]


class Project:
    def __init__(self, root, is_in_process=False):
        self.root, self.is_in_process = root, is_in_process
        root.mkdir(parents=True, exist_ok=True)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text), encoding="utf-8")
        # Python would take an edit within the same second, of the same length, for the cached version.
        shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
        return path

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def edit(self, name, old, new):
        text = self.read(name)
        assert old in text
        self.write(name, text.replace(old, new))

    def goldset(self, name, rows):
        return self.write(f"goldsets/{name}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))

    def copy_shipped(self):
        """Make this a copy of the repository's own graphs and suites."""
        for folder in (
            "graphs",
            "goldsets",
            "cassettes",
            "calibration",
            "reports/baselines",
            "reports/calibrations",
        ):
            shutil.copytree(
                REPOSITORY / folder, self.root / folder, ignore=shutil.ignore_patterns("__pycache__")
            )
        shutil.copy(REPOSITORY / "evalkit.toml", self.root)
        return self

    def files(self):
        paths = (path for path in self.root.rglob("*") if path.is_file() and _CACHES.isdisjoint(path.parts))
        return {path.relative_to(self.root).as_posix(): path.read_bytes() for path in paths}

    def start(self, *arguments, **env):
        return subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=self.root,
            env=self.env | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def python(self, *arguments, **env):
        with self.start(*arguments, **env) as process:
            try:
                out, err = process.communicate(timeout=300)
            finally:
                process.kill()
        return Finished(process.returncode, out, err)

    def forked(self, *arguments, preload=None, **env):
        """Like `python`, but in a fork that has evalkit loaded, and the libraries that the project uses."""
        # What the interpreter reads as it starts needs a real start.
        changed = {name for name, value in (self.env | env).items() if os.environ.get(name) != value}
        if any(name.startswith(("PYTHON", "LC_", "LANG")) for name in changed - {"PYTHONPATH"}):
            return self.python(*arguments, **env)
        first, helpers = self._servers(preload)
        return Finished(*forking.run(first, arguments, self.root, self.env | env, helpers))

    def start_forked(self, *arguments, preload=None, **env):
        """Like `start`, but the process only stands in for a fork, which gets its streams and signals."""
        return self.start(*self.stand_in(preload)[1:], *arguments, **env)

    def stand_in(self, preload=None):
        """The start of a command line that does what `python` would, in a fork."""
        return [sys.executable, "-P", "-S", "-c", forking.stand_in_code(*self._servers(preload))]

    def _servers(self, preload):
        return servers_for("\n".join(path.read_text("latin-1") for path in self.root.glob("*.py")), preload)

    def pytest(self, *options, cold=False):
        # Other installed plugins are slow to load, and have no part in these tests.
        plugins = ["-p", "evalkit.pytest_plugin", "-p", "xdist.plugin", "-p", "no:cacheprovider"]
        start = self.python if cold else partial(self.forked, preload="pytest")
        return start("-m", "pytest", "-q", *plugins, *options, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")

    def run(self, *arguments, code=None, cold=False, **env):
        """Run `evalkit`, which may never print a traceback. With `code`, check the exit code too.

        It runs in a fork that has libraries loaded, or else in this process. `cold` starts a new interpreter.
        """
        if cold:
            finished = self.python("-m", "evalkit", *arguments, **env)
        elif self.is_in_process:
            finished = Finished(*in_process.run(arguments, self.root, self.env | env))
        else:
            is_live = not {"record", "stress", "--live", "--record"}.isdisjoint(map(str, arguments))
            finished = self.forked(
                "-P", "-m", "evalkit", *arguments, preload="openai" if is_live else None, **env
            )
        assert "Traceback (most recent call last)" not in finished.text, finished.text
        assert code in (None, finished.code), finished.text
        return finished


def servers_for(source, preload=None):
    """The smallest server that has what this code imports, or else `preload`, and the one for its helpers."""
    imported = {
        name for found in _IMPORTS.findall(source) for name in re.findall(r"(?<![\w.])\w+", "".join(found))
    }
    needed = "sdks" if imported & _SDKS else "openai" if imported & _CLIENTS else "plain"
    first = preload if preload and needed != "sdks" else needed
    return fork_servers() / first, fork_servers() / f"{needed}-helpers"


@cache
def forking_path():
    """A PATH for shell scripts, on which `evalkit` runs in a fork."""
    script = Path(mkdtemp(dir=fork_servers()), "evalkit")
    code = forking.stand_in_code(*servers_for(""), "-P", "-m", "evalkit")
    script.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-P", "-S", "-c", code])} "$@"\n')
    script.chmod(0o755)
    return os.pathsep.join([str(script.parent), str(Path(sys.executable).parent), os.environ["PATH"]])


def fork_servers():
    """The folder of the servers' sockets. pytest's workers share them, and each loads when first used."""
    if _SERVERS not in os.environ:
        os.environ[_SERVERS] = folder = mkdtemp()
        atexit.register(shutil.rmtree, folder)
        for name in ("plain", "openai", "sdks", "pytest", "plain-helpers", "openai-helpers", "sdks-helpers"):
            server = forking.start_server(
                Path(folder, name), "tests.preloading:preload", name.partition("-")[0]
            )
            atexit.register(server.communicate)
    return Path(os.environ[_SERVERS])
