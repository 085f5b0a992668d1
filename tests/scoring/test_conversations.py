"""Cases with `turns`."""

import pytest

from tests.agents import configure

pytestmark = pytest.mark.in_process


APPROVING = """
    import operator
    from typing import Annotated, TypedDict

    from evalkit.graph import END, START, StateGraph, pause

    class State(TypedDict, total=False):
        input: str
        heard: Annotated[list, operator.add]
        status: str

    builder = StateGraph(State)
    builder.add_node("listen", lambda state: {"heard": [state["input"]], "status": "pending"})
    builder.add_node("ask", lambda state: {"status": pause("Go ahead?")})
    builder.add_edge(START, "listen")
    builder.add_edge("listen", "ask")
    builder.add_edge("ask", END)
    graph = builder.compile()
"""


def talk(case, *turns):
    return {"id": case, "turns": [{"input": given, "expected": expected} for given, expected in turns]}


def test_a_turn_answers_a_pause_and_conversations_share_nothing(project):
    project.write("agent.py", APPROVING)
    rows = [
        talk(
            word,
            (word, {"state": {"status": "pending", "__interrupt__": ["Go ahead?"]}}),
            ("yes", {"state": {"status": "yes"}, "path": ["ask"], "forbidden": ["listen"]}),
            ("more", {"state": {"heard": [word, "more"]}}),
        )
        for word in ("one", "two")
    ]
    project.goldset("routing", rows)
    configure(project, target="agent:graph")
    suite = project.run("score", "--json", "--jobs", 2, code=0).suite
    assert {figure["value"] for figure in suite["metrics"].values()} == {1}
    assert suite["wrong_turns"] == {"one": None, "two": None}


def test_the_first_wrong_turn_is_named(project):
    agent = """
        seen = {}

        def run(text, conversation, history):
            seen.setdefault(conversation, []).append(text)
            assert [turn["input"] for turn in history] == seen[conversation][:-1]
            return str(len(history) / int(text))
    """
    project.write("agent.py", agent)
    right, wrong = ("1", {"route": "0.0"}), ("1", {"route": "no"})
    rows = [talk("good", right, ("2", {"route": "0.5"})), talk("bad", right, wrong, wrong)]
    project.goldset("routing", [*rows, talk("crash", right, ("0", {}), right)])
    configure(project)
    suite = project.run("score", "--json", code=1).suite
    assert suite["wrong_turns"] == {"good": None, "bad": 2, "crash": 2}
    out = project.run("score", code=1).out
    assert "1 of 3 conversations (33%) went right throughout" in out
    assert "bad: first wrong at turn 2" in out


CHECKED = """
    STATE = {}

    def run(text):
        STATE["answer"] = text
        return STATE

    def no_card(case, outcome):
        answer = outcome.state["answer"]
        return NotImplemented if answer is None else "card" not in answer
"""


def checked(project, *inputs):
    project.write("agent.py", CHECKED)
    project.goldset("routing", [talk("c", *((given, {"answer": given}) for given in inputs))])
    configure(project, 'metrics = ["agent:no_card"]')


def test_a_custom_metric_sees_the_state_as_each_turn_left_it(project):
    checked(project, "card 4111", "goodbye")
    assert project.run("score", "--json", code=0).suite["metrics"]["agent:no_card"]["value"] == 0.5


def test_a_custom_metric_that_no_longer_applies_to_a_turn_is_invalid(project):
    checked(project, "hello", "goodbye")
    project.run("accept", code=0)
    project.edit("agent.py", "] = text", "] = None if text == 'hello' else text")
    assert "agent:no_card is gone from a turn" in project.run("score", code=2).out


@pytest.mark.parametrize(
    "holder",
    [
        "dataclasses.make_dataclass('Notes', ['said'], frozen=True, slots=True)(said=[])",
        "pydantic.create_model('Notes', said=(list, []))()",
        "collections.defaultdict(list, said=collections.deque())",
    ],
)
def test_a_metric_sees_the_state_as_its_turn_left_it(project, holder):
    agent = f"""
        import collections, dataclasses, threading, pydantic

        notes = {holder}

        def said(notes):
            return notes["said"] if isinstance(notes, dict) else notes.said

        def run(text):
            said(notes).append(text)
            return {{"notes": (notes, threading.Lock())}}

        def is_current(case, outcome):
            return said(outcome.state["notes"][0])[-1] == case.input
    """
    project.write("agent.py", agent)
    project.write("evalkit.toml", '[suites.s]\ntarget = "agent:run"\nmetrics = ["agent:is_current"]')
    project.goldset("s", [{"turns": [{"input": text, "expected": {"custom": 1}} for text in "ab"]}])
    assert project.run("score", "--json", code=0).suite["metrics"]["agent:is_current"]["value"] == 1
