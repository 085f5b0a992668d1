"""Blame names a tool whose result changed, and the node that dropped a key."""

import pytest

pytestmark = pytest.mark.in_process

TOOLS = """
    from evalkit.graph import tool

    @tool
    def price(count):
        return count * 2

    def run(text):
        return {"answer": str(price(int(text)))}
"""
GRAPH = """
    from evalkit.graph import END, START, StateGraph

    graph = StateGraph(dict)
    graph.add_node("read", lambda state: {"kind": state["input"]})
    graph.add_node("check", lambda state: {"answer": "none" if state["input"] == "0" else state["kind"]})
    for edge in [(START, "read"), ("read", "check"), ("check", END)]:
        graph.add_edge(*edge)
    run = graph.compile()
"""


def blamed(project, source, answers, old, new):
    project.write("agent.py", source)
    project.write("evalkit.toml", '[suites.shop]\ntarget = "agent:run"')
    project.goldset("shop", [{"input": text, "expected": {"answer": answers[text]}} for text in answers])
    project.run("accept", code=0)
    project.edit("agent.py", old, new)
    [worse] = project.run("score", "--json", code=1).suite["regressions"]
    return worse["node"], worse["cause"]


def test_a_tool_is_named_for_its_result(project):
    _, cause = blamed(project, TOOLS, {"3": "6"}, "* 2", "* 3")
    assert 'the tool "price" gave a different result' in cause


def test_a_tool_is_not_named_for_its_arguments(project):
    assert "price" not in blamed(project, TOOLS, {"3": "6"}, "int(text)", "int(text) + 1")[1]


def test_a_dropped_key_is_blamed_for_a_later_crash(project):
    assert blamed(project, GRAPH, {"0": "none", "3": "3"}, '{"kind"', '{"kinds"')[0] == "read"
