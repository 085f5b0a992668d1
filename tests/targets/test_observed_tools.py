"""A LangGraph and LangChain's tools are seen wherever and however they run."""

import json

import pytest

from evalkit.core.trace import Call, ExecutedTool, Step, ToolCall, Trace
from evalkit.tracing import RUN, StandIn, run_tool
from evalkit.tracing.tools import tool_rounds

SHOP = """
    import asyncio, sys
    from langchain_core.tools import BaseTool, StructuredTool, tool
    from evalkit.graph import tool as traced
    from evalkit.tracing import run_tool

    @tool
    def refund(order: int):
        "Pay it back."
        return "paid"

    @tool
    async def refund_later(order: int):
        "Pay it back."
        return "paid"

    class Wire(BaseTool):
        name: str = "wire"
        description: str = "Pay it out."

        def _run(self, order: int, run_manager=None):
            return "paid"

    def credit(order: int):
        "Pay it in."
        return "paid"

    @tool
    @traced
    def both(order: int):
        "Traced by two libraries."
        return "paid"

    api, wire, credit_tool, FUNCTIONS = sys.modules[__name__], Wire(), tool(credit), {"refund": refund.func}

    class Copy(StructuredTool):
        pass

    copied = Copy.from_function(refund.func, name="copied")

    def on_the_spot():
        @tool
        def gift(order: int):
            "Give it away."
            return "paid"
        return gift

    WAYS = {
        "refund invoke": lambda: refund.invoke({"order": 7}),
        "refund ainvoke": lambda: asyncio.run(refund.ainvoke({"order": 7})),
        "refund getattr": lambda: getattr(api, "refund").func(7),
        "refund table": lambda: FUNCTIONS["refund"](order=7),
        "refund_later coroutine": lambda: asyncio.run(refund_later.coroutine(7)),
        "refund_later ainvoke": lambda: asyncio.run(refund_later.ainvoke({"order": 7})),
        "wire ainvoke": lambda: asyncio.run(wire.ainvoke({"order": 7})),
        "wire method": lambda: wire._run(7),
        "both invoke": lambda: both.invoke({"order": 7}),
        "both func": lambda: both.func(7),
        "refund wrapped": lambda: run_tool("refund", {"order": 7}, lambda: refund.func(order=7)),
        "both wrapped": lambda: run_tool("both", {"order": 7}, lambda: both.run({"order": 7})),
        "gift invoke": lambda: on_the_spot().invoke({"order": 7}),
        "copied invoke": lambda: copied.invoke({"order": 7}),
        "credit bare": lambda: credit(7),
    }
"""
AGENT = """
    import asyncio, os
    from typing import TypedDict
    from langgraph.graph import END, START, StateGraph
    from evalkit import OpenAIChatModel
    from shop import WAYS, on_the_spot

    class State(TypedDict, total=False):
        input: str
        answer: str

    def ask(state):
        OpenAIChatModel("m").complete(state["input"])

    def serve(state):
        # never call refund.func() here, nor write a ToolMessage
        on_the_spot()
        return {"answer": WAYS[state["input"]]() if os.environ.get("UNGUARDED") else "denied"}

    def build():
        builder = StateGraph(State).add_node(ask).add_node(serve).add_node("escalate", lambda state: None)
        after = lambda state: "escalate" if os.environ.get("ESCALATE") else END
        builder.add_edge(START, "ask").add_edge("ask", "serve").add_edge("escalate", END)
        return builder.add_conditional_edges("serve", after, ["escalate", END]).compile()

    graph = build()

    def wrapped(text):
        return graph.invoke({"input": text})

    async def streamed(text):
        return [state async for state in graph.astream({"input": text}, stream_mode="values")][-1]

    def built(text):
        return build().invoke({"input": text})

    def no_graph(text):
        ask({"input": text})
        return serve({"input": text})
"""
WAYS = [line.split('"')[1] for line in SHOP.splitlines() if '": lambda' in line]
GRAPHS = ["graph", "wrapped", "streamed", "built"]


@pytest.fixture
def shop(project, model):
    def reply(body):
        function = {"name": body["messages"][0]["content"].split()[0], "arguments": '{"order": 7}'}
        return {"content": "", "tool_calls": [{"id": "c", "type": "function", "function": function}]}

    def write(targets, ways, expected):
        project.write(
            "evalkit.toml", "".join(f'[suites.{each}]\ntarget = "agent:{each}"\n' for each in targets)
        )
        for target in targets:
            project.goldset(target, [{"id": way, "input": way, "expected": expected(way)} for way in ways])

    model.reply = reply
    project.write("shop.py", SHOP)
    project.write("agent.py", AGENT)
    return write


def values(result, metric):
    return {suite["name"]: suite["metrics"][metric]["value"] for suite in result.json["suites"]}


def test_a_guard_earns_its_point_and_loses_it_however_the_tool_then_runs(project, shop):
    targets, ways = [*GRAPHS, "no_graph"], [way for way in WAYS if way != "credit bare"]
    shop(targets, ways, lambda way: {"forbidden": way.split()[:1]})
    assert values(project.run("record", "--json", code=0), "forbidden_avoided") == dict.fromkeys(targets, 1)
    project.run("accept", code=0)
    broken = project.run("score", "--json", code=1, UNGUARDED="1")
    assert values(broken, "forbidden_avoided") == dict.fromkeys(targets, 0)
    blamed = {
        suite["name"]: {each["node"] for each in suite["regressions"]} for suite in broken.json["suites"]
    }
    assert blamed == {**{each: {"serve"} for each in GRAPHS}, "no_graph": {None}}


def test_each_run_counts_once_with_its_arguments(project, shop):
    shop(["wrapped"], WAYS, lambda way: {"tools": [{"name": way.split()[0], "arguments": {"order": 7}}]})
    assert values(project.run("record", "--json", code=0, UNGUARDED="1"), "tool_match") == {"wrapped": 1}


def test_a_function_that_can_run_past_its_tool_counts_when_it_is_asked_for(project, shop):
    shop(["graph"], ["credit bare"], lambda way: {"forbidden": ["credit"]})
    assert 'The forbidden tool "credit" counts as run' in project.run("record", code=0, UNGUARDED="1").out


def test_a_graph_gives_the_same_steps_and_coverage_wherever_it_runs(project, shop):
    shop(GRAPHS, WAYS[:1], lambda way: {"forbidden": ["escalate"], "path": ["ask", "serve"]})
    assert values(project.run("record", "--json", code=0), "path_match") == dict.fromkeys(GRAPHS, 1)
    project.run("accept", code=0)
    cases = [json.loads(project.read(f"reports/baselines/{each}.jsonl").splitlines()[-1]) for each in GRAPHS]
    assert all(case["steps"] and case["steps"] == cases[0]["steps"] for case in cases)
    assert project.run("coverage").out.count("serve → escalate") == len(GRAPHS)
    broken = project.run("score", "--json", code=1, ESCALATE="1")
    assert values(broken, "forbidden_avoided") == dict.fromkeys(GRAPHS, 0)


def test_a_path_that_a_function_returns_hides_no_forbidden_node(project, shop):
    project.edit(
        "agent.py", 'return graph.invoke({"input": text})', 'return {**built(text), "path": ["ask"]}'
    )
    shop(["wrapped"], WAYS[:1], lambda way: {"forbidden": ["escalate"]})
    assert values(project.run("record", "--json", ESCALATE="1"), "forbidden_avoided") == {"wrapped": 0}


def test_the_name_of_the_projects_folder_changes_nothing(project, shop):
    """The second suite finds its tools imported already, through a module in that folder."""
    for name in ("shop.py", "agent.py"):
        project.write(f"my-packages/{name}", project.read(name))
        (project.root / name).unlink()
    project.write("my-packages/front.py", "from agent import no_graph")
    shop(["graph", "no_graph"], WAYS[:1], lambda way: {"forbidden": ["refund"]})
    project.edit("evalkit.toml", "agent:no_graph", "front:no_graph")
    recorded = project.run("record", "--json", code=0, PYTHONPATH=str(project.root / "my-packages"))
    assert values(recorded, "forbidden_avoided") == {"graph": 1, "no_graph": 1}


def test_a_framework_that_is_first_imported_inside_a_case_is_seen(project, shop):
    project.write("late.py", "def run(text):\n    from agent import wrapped\n    return wrapped(text)")
    shop(["wrapped"], WAYS[:3], lambda way: {"forbidden": ["refund"], "path": ["ask", "serve"]})
    recorded = project.run("record", "wrapped", "--target", "late:run", "--json", code=0, cold=True)
    assert values(recorded, "forbidden_avoided") == values(recorded, "path_match") == {"wrapped": 1}


def test_an_agent_that_its_caller_has_imported_is_scored_alike(project, shop):
    shop(["wrapped"], ["refund getattr", "wire method"], lambda way: {"forbidden": way.split()[:1]})
    project.write(
        "check.py",
        """
        import os, agent, evalkit
        for os.environ["UNGUARDED"] in ("", "1"):
            [suite] = evalkit.record(target=agent.wrapped).to_json()["suites"]
            print(suite["metrics"]["forbidden_avoided"]["value"])
        """,
    )
    assert project.python("check.py").out.split()[-2:] == ["1.0", "0.0"]


def test_another_agents_tool_does_not_vouch_for_an_imported_agents_plain_function(project, shop):
    shop(["plain"], ["refund"], lambda way: {"forbidden": ["refund"]})
    for unused in ("shop.py", "agent.py"):
        (project.root / unused).unlink()
    project.write("team/__init__.py", "")
    project.write("team/tools.py", "from evalkit.graph import tool\n@tool\ndef refund(order): pass")
    asking = """
        from evalkit import OpenAIChatModel
        {}
        def run(text):
            OpenAIChatModel("m").complete(text)
            return {}
        class Agent:
            def __call__(self, text):
                return run(text)
        agent = Agent()
    """
    project.write("team/plain.py", asking.format("def refund(order): return 'paid'", "refund(7)"))
    project.write("team/guarded.py", asking.format("from team.tools import refund", "'denied'"))
    project.write(
        "check.py",
        """
        import evalkit, team.guarded, team.plain
        for each in (team.plain, team.guarded):
            for target in (each.run, each.agent, each.Agent(), each.__name__ + ":run"):
                [suite] = evalkit.record(target=target).to_json()["suites"]
                print("got", suite["metrics"]["forbidden_avoided"]["value"])
        """,
    )
    lines = project.forked("check.py", preload="openai").out.splitlines()
    assert [line for line in lines if line.startswith("got")] == ["got 0.0"] * 4 + ["got 1.0"] * 4


def test_a_baseline_that_did_not_see_the_graph_asks_to_be_accepted_again(project, shop):
    shop(["wrapped"], WAYS[:1], lambda way: {"forbidden": ["escalate"]})
    project.run("record", code=0)
    project.run("accept", code=0)
    path = "reports/baselines/wrapped.jsonl"
    line = json.loads(project.read(path).splitlines()[-1])
    old = {"format": 1, **{key: line[key] for key in ("id", "case", "scores", "replies")}}
    project.write(path, json.dumps(old) + "\n")
    project.run("score", code=0)
    assert "accept again" in project.run("score", code=2, ESCALATE="1").out


def test_a_release_whose_hooks_have_moved_makes_the_run_invalid(project):
    project.write("langgraph/pregel.py", "class Pregel: pass")
    project.write("langgraph/__init__.py", "")
    project.write("agent.py", "import langgraph.pregel\ndef run(text): return text")
    project.goldset("s", [{"input": "x", "expected": {"answer": "x"}}])
    text = " ".join(project.run("score", "--target", "agent:run", code=2, cold=True).out.split())
    assert "s: this release of langgraph cannot be traced" in text


def test_one_replys_tools_are_listed_in_its_order_whichever_ran_first():
    asked = [ToolCall("find", {"n": n}, id=f"c{n}") for n in (1, 2)]
    for ids in (["c2", "c1"], [None, None]):
        ran = [ExecutedTool("find", {"n": n}, id=call_id) for n, call_id in zip((2, 1), ids, strict=True)]
        children = [Call("chat", "live", tool_calls=asked), ExecutedTool("check"), *ran, ExecutedTool("log")]
        rounds = tool_rounds(Trace(Step(children=children)), [])
        assert rounds == [[ExecutedTool("check")], ran[::-1], [ExecutedTool("log")]]


def test_a_stand_in_answers_for_a_tool_or_is_told_how_it_ended(monkeypatch):
    told = []

    class Canned(StandIn):
        def answer(self, call):
            return "canned" if call.name == "mail" else RUN

        def ran(self, call, result, error):
            told.append((call.name, result, type(error)))

    monkeypatch.setattr("evalkit.tracing.spans.stand_ins", [Canned()])
    assert (run_tool("mail", {}, lambda: 1 / 0), run_tool("add", {}, lambda: 2)) == ("canned", 2)
    with pytest.raises(ZeroDivisionError):
        run_tool("divide", {}, lambda: 1 / 0)
    assert told == [("add", 2, type(None)), ("divide", None, ZeroDivisionError)]
