import json
import sys

import pytest

from evalkit import cli
from tests.project import Finished


@pytest.fixture
def run(project, monkeypatch, capsys, forked_helpers):
    """Runs `evalkit` in the project's folder, within this process."""
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments, code=0):
        for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY"):
            monkeypatch.setenv(name, project.env.get(name, ""))
        finished = Finished(cli.run([*map(str, arguments)]), *capsys.readouterr())
        assert "Traceback" not in finished.text, finished.text
        assert finished.code == code, finished.text
        return finished

    return run


@pytest.fixture
def rows(project):
    def write(name, rows):
        project.write(name, "".join(json.dumps(row) + "\n" for row in rows))
        return name

    return write
