"""What a baseline holds, whose it is, and how one from an earlier release is judged."""

import json

import pytest

from tests.agents import LOOKUP, answer, configure, lookup_suite, routed

pytestmark = pytest.mark.in_process


BASELINE = "reports/baselines/routing.jsonl"
AD_HOC = ("--target", "agent:run")

UNSTEADY = """
    import os, random, time, uuid

    STARTED = uuid.uuid4().hex

    def run(text):
        return {{"route": "a", "answer": {} if text != "four" else "Steady."}}
"""


def lines(project, path=BASELINE):
    return {row["id"]: row for row in map(json.loads, project.read(path).splitlines())}


def as_format_1(project, **scores):
    """Rewrite the baseline as the first release would have, with the scores that it gave."""
    rows = []
    for case, row in lines(project).items():
        kept = {key: row[key] for key in ("id", "case", "scores", "routes") if key in row}
        if case in scores:
            kept["scores"] = dict.fromkeys(row["scores"], scores[case])
        rows.append(json.dumps({"format": 1, **kept}) + "\n")
    project.write(BASELINE, "".join(rows))


@pytest.mark.in_process(False)
def test_it_holds_each_output_cut_short_and_without_credentials(project):
    key = project.env["OPENAI_API_KEY"] = "made-up-0123456789abcdef"
    turns = [
        {"input": "one", "expected": {"route": "a"}},
        {"input": "two", "expected": {"state": {"paid": 1}}},
    ]
    outputs = {
        "one": "a",
        "two": {"paid": 1, "other": 2, "tools": ["pay"]},
        "long": {"route": "a", "answer": "x " * 995 + key + " y" * 100},
    }
    lookup_suite(project, [{"id": "talk", "turns": turns}, routed("long")], **outputs)
    stored = lines(project)
    assert stored["talk"]["output"] == [{"route": "a"}, {"tools": ["pay"], "state": {"paid": 1}}]
    assert stored["long"]["output"]["answer"] == "x " * 995 + "REDACTED y…"
    assert (stored["long"]["format"], stored["long"]["goldset"]) == (2, "goldsets/routing.jsonl")


@pytest.mark.parametrize(
    ("value", "steady"),
    [
        ("uuid.uuid4().hex", {"answer": "Steady."}),
        ("str(int(time.time()))", {}),
        ("STARTED", {}),
        ("str(random.randrange(2))", {}),
    ],
)
@pytest.mark.in_process(False)
def test_accepting_twice_gives_the_same_bytes(project, value, steady):
    project.write("agent.py", UNSTEADY.format(value))
    project.goldset("routing", [routed("four"), *(routed(f"case-{number}") for number in range(40))])
    configure(project)
    project.run("accept", code=0)
    first, outputs = project.read(BASELINE), {case: row["output"] for case, row in lines(project).items()}
    assert outputs.pop("four") == {"route": "a", **steady}
    assert all(output == {"route": "a"} for output in outputs.values())
    project.run("accept", code=0)
    assert project.read(BASELINE) == first


@pytest.mark.parametrize(
    ("reference", "given", "then", "code"),
    [
        ("5", "-5", 1, 2),
        ("1000", "1,000", 0, 2),
        ("5", "It is 5.", 1, 0),
        ("5", "six", 0, 0),
        ("5", "six", 1, 1),
    ],
)
def test_a_format_1_score_that_the_new_matching_moves_is_accepted_again(
    project, reference, given, then, code
):
    lookup_suite(project, [{"id": "one", "input": "one", "expected": {"answer": reference}}], one=given)
    as_format_1(project, one=then)
    assert ("accept again" in project.run("score", code=code).out) == (code == 2)


def test_a_format_1_conversation_that_forbade_only_its_last_turn_is_accepted_again(project):
    row = {"id": "talk", "turns": [{"input": "one"}, {"input": "two"}], "expected": {"forbidden": ["refund"]}}
    lookup_suite(project, [row], one={"tools": ["refund"]}, two={"tools": []})
    as_format_1(project, talk=1)
    assert "accept again" in project.run("score", code=2).out


@pytest.fixture
def tables(project):
    project.write("agent.py", LOOKUP)
    answer(project, hello="a", hallo="a")
    project.write("en/cases.csv", "input,route\nhello,a\n")
    project.write("de/cases.csv", "input,route\nhallo,a\n")
    return "reports/baselines/cases.jsonl"


@pytest.mark.parametrize("older", [False, True])
def test_a_bare_accept_keeps_the_baseline_of_a_gold_set_that_exists(project, tables, older):
    lookup_suite(project)
    project.run("accept", "en/cases.csv", *AD_HOC, code=0)
    if older:
        [row] = lines(project, tables).values()
        project.write(
            tables, json.dumps({"format": 1, **{key: row[key] for key in ("id", "case", "scores")}})
        )
    before = project.read(tables)
    project.run("accept", code=0)
    project.run("accept", "de/cases.csv", *AD_HOC, code=2)
    assert project.read(tables) == before
    assert "or was never in them" in project.run("score", code=2, CI="true").out
    project.run("score", "en/cases.csv", *AD_HOC, code=0, CI="true")


def test_a_gold_set_may_move_but_not_take_anothers_baseline(project, tables):
    project.run("accept", "en/cases.csv", *AD_HOC, code=0)
    for command in ("accept", "prune"):
        assert (
            'en/cases.csv is the suite "cases" already'
            in project.run(command, "de/cases.csv", *AD_HOC, code=2).text
        )
    (project.root / "en/cases.csv").rename(project.root / "cases.csv")
    project.run("score", "cases.csv", *AD_HOC, code=0, CI="true")
    project.run("accept", "cases.csv", *AD_HOC, code=0)
    assert [row["goldset"] for row in lines(project, tables).values()] == ["cases.csv"]


def test_a_table_does_not_take_the_baseline_of_a_configured_suite(project):
    lookup_suite(project)
    before = project.read(BASELINE)
    project.write("other/routing.csv", "input,route\none,a\n")
    project.run("accept", "other/routing.csv", code=2)
    assert project.read(BASELINE) == before


CLASSIFIER = """
    import numpy
    from evalkit.graph import START, Send, StateGraph

    def predict(state):
        return numpy.array(["a"])[0]  # as scikit-learn gives a class

    builder = StateGraph(dict)
    builder.add_node("route", lambda state: {"route": predict(state)})
    builder.add_node("a", lambda state: {"answer": "Done."})
    builder.add_edge(START, "route")
    builder.add_conditional_edges("route", lambda state: Send(state["route"], state), ["a"])
    run = builder.compile()
"""


def test_a_node_that_is_chosen_by_numpys_text_is_stored(project):
    project.write("agent.py", CLASSIFIER)
    project.goldset("routing", [routed("one")])
    configure(project)
    project.run("accept", code=0)
    project.run("score", "--save", "run.jsonl", code=0)
    assert json.loads(project.read(BASELINE))["steps"][0]["next"] == ["a"]
    assert json.loads(project.read("run.jsonl").splitlines()[0])["run"]["usage"]["route"]["next"] == {"a": 1}
