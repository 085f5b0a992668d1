import pytest

from tests.agents import ROUTER, configure, lookup_suite, recorded, routed

pytestmark = pytest.mark.in_process


def test_coverage_lists_what_no_case_reaches_and_can_be_gated(project, model):
    recorded(project, ROUTER, [routed("hello", "chat"), routed("bye", "chat")], target="agent:graph")
    suite = project.run("coverage", "--json", code=0).suite
    assert (suite["value"], suite["unreached"]) == (3 / 5, ["rag", "route → rag"])
    assert "2 visits" in project.run("coverage", "--min", 0.6, code=0).out
    project.run("coverage", "--min", 0.61, code=1)
    configure(project, target="agent:graph", gate="min_coverage = 1")
    assert "No case reaches rag, route → rag" in project.run("score", code=1).out


def test_a_function_has_no_coverage(project):
    lookup_suite(project)
    project.run("coverage", code=2)
    configure(project, gate="min_coverage = 0.5")
    project.run("score", code=2)
