"""A miss is not a crash, cannot be hidden, and hides nothing that had already gone wrong."""

import pytest

from tests.agents import ASKING, ROUTER, configure, recorded, routed

pytestmark = pytest.mark.in_process


ROUTES = [
    {"id": "refund", "input": "docs refund", "expected": {"route": "rag", "path": ["route", "rag"]}},
    {"id": "hello", "input": "hello", "expected": {"route": "chat", "forbidden": ["rag"]}},
]


@pytest.mark.in_process(False)
def test_a_replay_calls_no_model_and_says_where_its_replies_came_from(project, model):
    recorded(project, ASKING, [routed("a"), routed("b")])
    assert len(model.requests) == 2
    assert "2 calls replayed from fake-model" in project.run("score", code=0, OPENAI_API_KEY="").out
    assert len(model.requests) == 2
    files = project.files()
    assert project.run("score", "--live", "--json").suite["calls"] == {"replayed": 0, "live": 2, "missed": 0}
    assert project.files() == files


def test_an_edited_prompt_shows_its_diff_and_the_command_that_mends_it(project, model):
    recorded(project, ASKING, [routed("a"), routed("b"), routed("c")])
    project.edit("agent.py", "with one", "with exactly one")
    out = project.run("score", code=2).out
    assert "differs in messages[0].content" in out
    assert "- Answer with one word." in out
    assert "+ Answer with {+exactly+} one word." in out
    assert "2 other cases" in out
    assert "evalkit record goldsets/routing.jsonl" in out
    project.run("accept", code=2)
    project.run("record", "goldsets/routing.jsonl", code=0)
    project.run("score", code=0)


def test_max_unscored_never_excuses_a_miss(project, model):
    recorded(project, ASKING, [routed("a"), routed("b")], gate="max_unscored = 1.0")
    (project.root / "cassettes/routing/a.json").unlink()
    suite = project.run("score", "--json", code=2).suite
    assert (suite["errors"], suite["calls"]["missed"], suite["metrics"]["routing_accuracy"]["scored"]) == (
        0,
        1,
        1,
    )


@pytest.mark.parametrize("outputs", ["", 'outputs = {route = "next:route"}'])
def test_a_wrong_route_that_leads_to_a_miss_is_a_regression(project, model, outputs):
    recorded(project, ROUTER, ROUTES, target="agent:graph", settings=outputs)
    project.edit("agent.py", '"rag" if state', '"rag" if not state')
    suite = project.run("score", "--json", code=1).suite
    assert {(each["case"], each["metric"], each["node"]) for each in suite["regressions"]} == {
        ("refund", "routing_accuracy", "route"),
        ("refund", "path_match", "route"),
        ("hello", "routing_accuracy", "route"),
        ("hello", "forbidden_avoided", "route"),
    }


def test_a_miss_after_the_right_route_is_a_run_to_record_again(project, model):
    recorded(project, ROUTER, ROUTES, target="agent:graph", gate="min = {routing_accuracy = 1}")
    project.edit("agent.py", "Look up", "Find")
    finished = project.run("score", "--json", code=2)
    assert finished.suite["regressions"] == []
    assert 'routing/refund: node "rag" made a call' in finished.json["reasons"][0]


def test_a_route_that_a_loop_would_decide_again_is_not_wrong_yet(project, model):
    looping = ROUTER.replace('add_edge("rag", END)', 'add_edge("rag", "route")')
    looping = looping.replace('.startswith("docs")', ' and "answer" not in state')
    recorded(project, looping, [routed("docs", "chat")], target="agent:graph")
    project.edit("agent.py", "Look up", "Find")
    project.run("score", code=2)


@pytest.mark.parametrize(("key", "blank", "label"), [("route", "", "a"), ("routes", [], ["a"])])
def test_a_route_that_an_earlier_node_only_cleared_is_not_wrong_yet(project, model, key, blank, label):
    agent = f"""
        from evalkit import OpenAIChatModel
        from evalkit.graph import END, START, StateGraph

        def plan(state):
            OpenAIChatModel("m").complete("Plan it")
            return {{"{key}": {label!r}}}

        builder = StateGraph(dict)
        builder.add_node("admit", lambda state: {{"{key}": {blank!r}}})
        builder.add_node("plan", plan)
        builder.add_edge(START, "admit")
        builder.add_conditional_edges("admit", lambda state: "plan", ["plan", END])
        builder.add_edge("plan", END)
        graph = builder.compile()
    """
    recorded(project, agent, [{"input": "hello", "expected": {key: label}}], target="agent:graph")
    project.edit("agent.py", "Plan it", "Plan this")
    project.run("score", code=2)


def test_a_failure_stands_only_if_perfect_misses_could_not_offset_it(project, model):
    agent = ASKING + "\n    def wrapped(text): return 'a' if text == 'rule' else run(text)\n"
    recorded(project, agent, [routed("rule"), routed("wrong")], target="agent:wrapped", gate="max_drop = 0")
    project.edit("agent.py", "return 'a' if", "return 'b' if")
    project.run("score", code=1)
    (project.root / "cassettes/routing/wrong.json").unlink()
    project.run("score", code=2)


def test_stop_after_pays_for_nothing_later(project, model):
    rows = [{"input": "docs refund", "expected": {"route": "rag"}}]
    recorded(project, ROUTER, rows, target="agent:graph", settings='stop_after = "route"')
    assert model.requests == []


def test_show_prints_one_case(project, model):
    recorded(project, ROUTER, ROUTES, target="agent:graph")
    out = project.run("show", "routing", "refund", code=0).out
    for line in (
        "input     docs refund",
        "route: rag",
        "route → rag",
        "Look up: docs refund",
        "path_match 1.000",
    ):
        assert line in out
    assert "10 tokens in, 2 out" in out
    assert "refund" in project.run("show", "routing", "refnd", code=2).err


def test_a_forbidden_name_must_fit_something(project, model):
    recorded(project, ROUTER, ROUTES, target="agent:graph")
    project.edit("goldsets/routing.jsonl", '"forbidden": ["rag"]', '"forbidden": ["rga"]')
    assert 'forbidden name "rga"' in project.run("accept", code=2).out
    project.write("plain.py", "def run(text): return 'chat'")
    configure(project, target="plain:run", settings='metrics = ["forbidden_avoided"]')
    assert "no case outputs" in project.run("accept", code=2).out
