"""Agents that run their model's requests in a node of their own, as people write them."""

import pytest

AGENT = """
    import os
    from langchain_core.messages import ToolMessage
    from langchain_openai import ChatOpenAI
    from langgraph.graph import END, START, MessagesState, StateGraph
    from shop import BY_NAME, PLAIN, TOOLS, lookup

    llm = ChatOpenAI(model="m", base_url="{url}", api_key="unused")

    def agent(state):
        return {{"messages": [llm.bind_tools(TOOLS).invoke(state["messages"])]}}

    def proper(call):
        tool = BY_NAME[call["name"]]
        return tool.invoke({{}}) if tool.func else lookup()

    def inside(call):
        return BY_NAME[call["name"]].func()

    def tools(state):
        return {{"messages": [
            ToolMessage("denied" if os.environ.get("GUARD") else {run}, tool_call_id=call["id"])
            for call in state["messages"][-1].tool_calls
        ]}}

    def route(state):
        is_capped = len(state["messages"]) >= int(os.environ.get("CAP", 99))
        return "tools" if state["messages"][-1].tool_calls and not is_capped else os.environ.get("LAST", END)

    builder = StateGraph(MessagesState).add_node(agent).add_node(tools).add_node("bye", lambda state: None)
    builder.add_edge(START, "agent").add_conditional_edges("agent", route, ["tools", "bye", END])
    graph = builder.add_edge("tools", "agent").compile()
"""
SHOP = """
    from langchain_core.tools import tool
    from evalkit.graph import tool as traced

    def lookup():
        "Find the order."
        return "found"

    def refund():
        "Pay it back."
        return "paid"

    TOOLS = [tool(lookup), tool(refund)]
    BY_NAME = {each.name: each for each in TOOLS}
    PLAIN = {"lookup": lookup, "refund": refund}
"""
SEEN = ['BY_NAME[call["name"]].invoke({})', "proper(call)"]
UNSEEN = ['BY_NAME[call["name"]].func()', "inside(call)", 'PLAIN[call["name"]]()']


@pytest.fixture
def scores(project, model):
    """The model asks for lookup, then for refund, and then ends."""

    def reply(body):
        done = sum(message["role"] == "tool" for message in body["messages"])
        if done == 2:
            return {"content": "Done."}
        function = {"name": ["lookup", "refund"][done], "arguments": "{}"}
        return {"content": "", "tool_calls": [{"id": f"c{done}", "type": "function", "function": function}]}

    model.reply = reply
    project.write("shop.py", SHOP)
    project.write("evalkit.toml", '[suites.s]\ntarget = "agent:graph"')

    def record(run, expected, **environment):
        project.write("agent.py", AGENT.format(url=model.url, run=run))
        project.goldset("s", [{"input": "Money back", "expected": expected}])
        metrics = project.run("record", "--json", code=0, **environment).suite["metrics"]
        return [metrics[name]["value"] for name in sorted(metrics)]

    return record


@pytest.mark.parametrize("run", SEEN)
def test_a_guard_is_seen_to_hold_however_the_node_finds_its_tools(scores, run):
    assert scores(run, {"forbidden": ["refund"], "tools": []}, GUARD="1") == [1, 1]


@pytest.mark.parametrize("run", UNSEEN)
def test_a_tool_that_runs_as_a_plain_function_is_not_taken_for_idle(scores, run):
    assert scores(run, {"forbidden": ["refund"], "tools": ["lookup", "refund"]}) == [0, 1]


def test_a_later_request_that_is_left_unanswered_does_not_count(scores):
    assert scores(UNSEEN[2], {"tools": ["lookup"]}, CAP="4") == [1]


def test_a_request_that_a_last_node_may_serve_counts(scores):
    assert scores(UNSEEN[2], {"tools": ["lookup", "refund"]}, CAP="4", LAST="bye") == [1]


@pytest.mark.parametrize(
    ("function", "refunds"),
    [("traced(refund)", 1), ("lambda: [paying(), paying()][0]", 2), ("lambda: other(30)", 2)],
)
def test_a_tool_that_both_libraries_trace_counts_as_often_as_it_ran(project, scores, function, refunds):
    wrapped = f'tool("refund", description="Pay.")({function})'
    project.edit("shop.py", "tool(refund)", wrapped)
    project.edit(
        "shop.py",
        "TOOLS = ",
        "paying, other = traced(refund), traced(lambda cents: 'paid', name='refund')\nTOOLS = ",
    )
    assert scores(SEEN[0], {"tools": ["lookup", *["refund"] * refunds]}) == [1]
