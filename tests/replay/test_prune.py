import pytest

AGENT = """
    import os
    import urllib3

    def get(path):
        return urllib3.request("GET", os.environ["OPENAI_BASE_URL"] + path).json()["path"]

    INDEX = get("/index-1")
    CACHE = {}

    def run(text):
        return get(f"/ask-1/{text}")

    def cached(text):
        if not CACHE:
            CACHE["first"] = get(f"/cache/{text}")
        return text
    """


@pytest.fixture
def recorded(suite, project):
    project.write("agent.py", AGENT)
    suite.cases("one", "two")
    suite.configure(target="agent:run")
    project.run("record", code=0)
    return project


def test_prune_lists_and_deletes_only_when_told(suite, recorded):
    suite.cases("one")
    recorded.edit("agent.py", "-1", "-2")
    before = recorded.files()
    assert "Nothing was pruned" in recorded.run("prune", "--delete", code=2).text
    assert recorded.files() == before
    recorded.run("record", code=0)
    before = recorded.files()
    assert recorded.run("prune", code=0).out.splitlines()[:3] == [
        "cassettes/suite/one.json: 1 of 2 calls unused",
        "cassettes/suite/two.json: all 1 call unused",
        "cassettes/suite/_shared.json: 1 of 2 calls unused",
    ]
    assert recorded.files() == before
    recorded.run("prune", "--delete", code=0)
    assert "ask-1" not in suite.stored()
    assert "index-1" not in suite.stored()
    recorded.run("score", code=0)


def test_prune_refuses_after_a_crash(suite, recorded):
    recorded.edit("agent.py", '    return get(f"/ask', "    assert text == 'one'\n    return get(f\"/ask")
    assert 'case "two" crashed' in recorded.run("prune", "--delete", code=2).text
    assert len(suite.calls("two")) == 1


def test_prune_keeps_a_shared_call_that_only_another_suite_needs(suite, recorded):
    recorded.write("plain.py", "def run(text): return text")
    recorded.write("goldsets/other.jsonl", recorded.read("goldsets/suite.jsonl"))
    recorded.write(
        "evalkit.toml", '[suites.suite]\ntarget = "plain:run"\n[suites.other]\ntarget = "agent:run"'
    )
    recorded.run("record", "other", code=0)
    assert "may need them: other" in recorded.run("prune", "suite", "--delete", code=0).text
    recorded.run("prune", "--delete", code=0)
    recorded.run("score", "other", code=0)


def test_prune_keeps_what_a_case_needs_when_it_runs_first(suite, recorded):
    suite.configure(target="agent:cached")
    for order in (["two", "one"], ["one", "two"]):
        suite.cases(*order)
        recorded.run("record", code=0)
    recorded.run("prune", "--delete", code=0)
    assert "ask-1" not in suite.stored()
    suite.cases("two")
    recorded.run("score", code=0)
