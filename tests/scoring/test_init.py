"""The first five minutes, from a real installation."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.project import REPOSITORY


def test_the_starter_passes_offline_and_catches_a_regression(project):
    project.run("init", code=0)
    suite = project.run("score", "--json", code=0, CI="true").suite
    assert suite["calls"] == {"replayed": 8, "live": 0, "missed": 0}
    project.edit("starter_agent.py", '"billing", "technical"', '"technical"')
    project.run("score", code=1)


def test_nothing_is_overwritten(project):
    project.write(".github/workflows/evalkit.yml", "mine")
    assert "kept   .github/workflows/evalkit.yml" in project.run("init", code=0).out
    assert project.read(".github/workflows/evalkit.yml") == "mine"
    (project.root / "evalkit.toml").unlink()
    project.write("pyproject.toml", "[tool.evalkit]")
    files = project.files()
    assert "nothing was written" in project.run("init", code=0).out
    assert project.files() == files


def call(*command, cwd=None):
    done = subprocess.run([*map(str, command)], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """The project's files as they are now, in a git repository of their own."""
    folder = tmp_path / "source"
    for name in ("evalkit", "graphs", "tests"):
        shutil.copytree(REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, folder)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "source"]):
        call("git", *words, cwd=folder)
    return folder


def install_and_score(requirement, tmp_path):
    uv, environment, folder = (sys.executable, "-m", "uv"), tmp_path / "environment", tmp_path / "new"
    call(*uv, "venv", "--python", sys.executable, environment)
    call(*uv, "pip", "install", "--python", environment, requirement, cwd=tmp_path)
    folder.mkdir()
    call(environment / "bin/evalkit", "init", cwd=folder)
    assert call(environment / "bin/evalkit", "score", cwd=folder).startswith("PASS")
    assert "9 passed" in call(environment / "bin/pytest", cwd=folder)


@pytest.mark.installs
def test_from_the_wheel(source, tmp_path):
    call(sys.executable, "-m", "uv", "build", "--wheel", source)
    [wheel] = (source / "dist").glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"evalkit"}
    assert "evalkit/py.typed" in names
    install_and_score(wheel, tmp_path)


@pytest.mark.installs
def test_from_a_git_url(source, tmp_path):
    install_and_score(f"git+{source.as_uri()}", tmp_path)
