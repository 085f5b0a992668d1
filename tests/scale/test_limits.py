"""Input past the stated limits is refused, under a cap on memory and on processor time."""

import shutil

import pytest

from tests.agents import ASKING, recorded, routed
from tests.fake_model import FakeModel
from tests.project import Project

CAPPED = """
    import resource
    from pathlib import Path
    from evalkit.cli import main

    # On top of what the fork holds, in which numpy has a buffer for each core.
    sizes = Path("/proc/self/statm")
    held = int(sizes.read_text().split()[5]) * resource.getpagesize() if sizes.exists() else 0
    resource.setrlimit(resource.RLIMIT_DATA, (held + 350_000_000,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
    main()
"""
FILES = ["goldsets/routing.jsonl", "cassettes/routing/a.json", "reports/baselines/routing.jsonl"]


@pytest.fixture(scope="module")
def sound_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("sound"))
    with FakeModel() as model:
        project.env["OPENAI_BASE_URL"] = model.url
        recorded(project, ASKING, [routed("a")])
    return project.root


@pytest.fixture
def refusal(project, sound_project):
    shutil.copytree(sound_project, project.root, dirs_exist_ok=True)
    project.write("capped.py", CAPPED)

    def refusal(*arguments):
        finished = project.forked("capped.py", "score", *arguments)
        assert finished.code == 2, finished.text
        assert "Traceback" not in finished.text
        return finished.text

    return refusal


@pytest.mark.parametrize("name", [*FILES, "cases.csv", "cases.json", "evalkit.toml"])
def test_a_line_far_larger_than_the_memory(project, refusal, name):
    with (project.root / name).open("wb") as file:
        file.truncate(4_000_000_000)  # sparse, so it takes no room on the disk
    text = refusal(*([name, "--target", "agent:run"] if name.startswith("cases") else []))
    assert name in text
    assert "limit" in text


@pytest.mark.parametrize("name", [*FILES, "cases.json"])
def test_a_million_levels_of_nesting(project, refusal, name):
    project.write(name, '[{"input": ' * 500_000 + "1" + "}]" * 500_000)
    text = refusal(*([name, "--target", "agent:run"] if name.startswith("cases") else []))
    assert name in text
    assert "nested more than 100 levels deep" in text


def test_settings_nested_without_end(project, refusal):
    project.write("evalkit.toml", "suites = " + "[" * 100_000 + "]" * 100_000)
    assert "evalkit.toml" in refusal()
