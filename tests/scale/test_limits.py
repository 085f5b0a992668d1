"""Input past the stated limits is refused, under a cap on memory and on processor time."""

import pytest

from tests.agents import ASKING, recorded, routed

CAPPED = """
    import resource
    from evalkit.cli import main

    resource.setrlimit(resource.RLIMIT_DATA, (400_000_000, 400_000_000))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
    main()
"""
FILES = ["goldsets/routing.jsonl", "cassettes/routing/a.json", "reports/baselines/routing.jsonl"]


@pytest.fixture
def refusal(project, model):
    recorded(project, ASKING, [routed("a")])
    project.write("capped.py", CAPPED)

    def refusal(*arguments):
        finished = project.python("capped.py", "score", *arguments, OPENBLAS_NUM_THREADS="1")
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
