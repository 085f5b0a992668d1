"""A team's project on disk, and the commands that the team runs in it."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tests import forking
from tests.project import Finished, servers_for


class Shell:
    """Runs Python modules beside one checkout of evalkit: in forks, or with `cold` in new processes."""

    def __init__(self, checkout, folder, world):
        self.checkout, self.folder, self.world = checkout, folder, world
        self.servers, self.cold = None, False
        self.env = {
            "PATH": os.environ["PATH"],
            # Without evalkit around them, these libraries would ask their makers for updates.
            **dict.fromkeys(["LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_OFFLINE_MODE"], "True"),
            **dict.fromkeys(["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "PYDANTIC_AI_NO_BANNER"], "True"),
            "HOME": str(folder),
            "PYTHONPATH": str(checkout),
            "PYTHONDONTWRITEBYTECODE": "1",
            "LANGSMITH_TRACING": "false",
            # Nothing here speaks TLS, and each client would load every certificate.
            "SSL_CERT_DIR": str(folder),
        }

    @contextmanager
    def serving(self):
        """Start servers of its own, for another checkout or for frameworks that the tests' do not load."""
        self.servers = self.folder / "forks", self.folder / "helpers"
        env = {name: value for name, value in self.env.items() if name != "PYTHONDONTWRITEBYTECODE"}
        start = partial(
            forking.start_server, preload="tests.truth.forks:preload", argument=self.checkout, env=env
        )
        with start(self.servers[0]), start(self.servers[1]):
            yield self

    def run(self, command, cwd, env, agent):
        """Return how the command ended, and the requests that the world got meanwhile."""
        self.world.take_log()
        if self.cold and command[0] == "evalkit":
            start = [sys.executable, "-P", "-m", *command]
            done = subprocess.run(
                start, cwd=cwd, env=self.env | env, capture_output=True, text=True, timeout=forking.TIMEOUT
            )
            return Finished(done.returncode, done.stdout, done.stderr), self.world.take_log()
        preload = "openai" if command[1] in ("record", "stress") else None
        preload = "sdks" if agent.about.get("postgres") else preload  # which has the driver loaded
        forks, helpers = self.servers or servers_for(agent.source, preload)
        ending = forking.run(forks, ["-P", "-m", *command], cwd, self.env | env, helpers)
        return Finished(*ending), self.world.take_log()


class Team:
    def __init__(self, agent, root, shell):
        self.agent, self.root, self.shell = agent, root, shell
        self.env = shell.world.env(agent)
        self.suites, self.score_options, self.options = [], [], []
        self.goldset = f"goldsets/{agent.name}.jsonl"
        self.baseline = f"reports/baselines/{agent.name}.jsonl"
        self.thorough = False
        self.leaks, self.tracebacks = [], []

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    def append(self, name, text):
        self.write(name, f"{self.read(name)}{text}\n")

    def write_cases(self, cases):
        self.write(self.goldset, "".join(json.dumps(case) + "\n" for case in cases))

    def evalkit(self, command, *options):
        arguments = ["evalkit", command, *self.suites, *options, *self.options]
        finished, requests = self.shell.run(arguments, self.root, self.env, self.agent)
        if requests and command != "record":
            self.leaks.append(f"{command} sent {requests[0]['method']} {requests[0]['path']}")
        if finished.code not in (0, 1, 2) or "Traceback (most recent call last)" in finished.err:
            self.tracebacks.append(f"{command} exited {finished.code}: {finished.err[-2000:]}")
        return finished

    def record(self):
        # This world gives `--all` the same replies, and a plain `record` starts a process to count misses.
        return self.evalkit("record", *([] if self.thorough else ["--all"]))

    def score(self):
        return self.evalkit("score", "--json", *self.score_options)

    def branch(self):
        """Commit everything as `main`, and from now on score against it, as CI does for a pull request."""
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for arguments in (["init", "-b", "main", "--template="], ["add", "."], ["commit", "-m", "Start"]):
            subprocess.run(
                [*git, *arguments], cwd=self.root, env=self.shell.env, check=True, capture_output=True
            )
        self.score_options += ["--baseline-ref", "main"]
        self.env["CI"] = "true"

    def move(self, old, new):
        Path(self.root, new).parent.mkdir(parents=True, exist_ok=True)
        (self.root / old).rename(self.root / new)
