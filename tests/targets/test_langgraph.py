import asyncio
import json
import operator
import threading
import uuid
from typing import Annotated, Literal, TypedDict

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableBranch, RunnableLambda
from langchain_core.tools import BaseTool, tool
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent
from langgraph.store.memory import InMemoryStore
from langgraph.types import CachePolicy, Command, Send, interrupt

import evalkit
from evalkit import graph as ours
from evalkit.gate.coverage import coverage_of
from evalkit.models.live import OpenAIChatModel
from evalkit.runner.cases import run_cases
from evalkit.runner.loader import load_suite
from evalkit.settings.project import load_project


class State(TypedDict, total=False):
    input: str
    route: str
    answer: str
    log: Annotated[list, operator.add]


def chain(*, state=State, **nodes):
    """A builder whose nodes run one after another."""
    builder = StateGraph(state).add_sequence(list(nodes.items()))
    return builder.add_edge(START, next(iter(nodes))).add_edge(list(nodes)[-1], END)


def logs(name):
    return lambda state: {"log": [name]}


@pytest.fixture
def run(here):
    """Runs one conversation, and returns the outcome of each turn."""

    def converse(graph, *inputs, settings=""):
        here.write("evalkit.toml", f"[suites.s]\n{settings}")
        here.goldset("s", [{"turns": [{"input": each, "expected": {"path": ["x"]}} for each in inputs]}])
        seen = []
        with load_suite(load_project().suites()[0].overridden(target=graph), detailed=True) as loaded:
            converse.run = run_cases(loaded, watch=lambda result, trials: seen.extend(trials))
        return seen[0].result.outcomes

    return converse


def tree(step):
    rounds = [[tree(inner) for inner in steps] for steps in step.rounds]
    return step.node, dict(step.writes), step.next, step.chose, step.error, rounds


def same_in_both_runtimes(make_builder, send):
    inner = make_builder(TypedDict("Inner", {"input": str, "answer": str}))
    inner.add_node("find", lambda state: None)
    inner.add_node("write", lambda state: {"answer": "found"})
    for edge in [(START, "find"), ("find", "write"), ("write", END)]:
        inner.add_edge(*edge)
    outer = make_builder(State)
    outer.add_node("route", lambda state: {"route": state["input"]})
    outer.add_node("rag", inner.compile())
    outer.add_node("fan", logs("fan"))
    outer.add_node("work", lambda item: {"log": [item["n"]]})
    outer.add_node("fail", lambda state: 1 / 0)
    outer.add_conditional_edges("route", lambda state: state["route"], ["rag", "fan", "fail", END])
    outer.add_conditional_edges("fan", lambda state: [send("work", {"n": n}) for n in range(12)], ["work"])
    for edge in [(START, "route"), ("rag", END), ("work", END), ("fail", END)]:
        outer.add_edge(*edge)
    return outer.compile()


@pytest.mark.parametrize(
    ("given", "stop_after"),
    [("rag", None), ("fan", None), ("fail", None), (END, None), ("rag", "route"), ("rag", "rag/find")],
)
def test_the_trace_and_topology_equal_those_of_our_own_runtime(run, given, stop_after):
    settings = f'stop_after = "{stop_after}"' if stop_after else ""
    found = []
    for graph in same_in_both_runtimes(StateGraph, Send), same_in_both_runtimes(ours.StateGraph, ours.Send):
        (outcome,) = run(graph, given, settings=settings)
        state = {key: value for key, value in outcome.state.items() if value}
        found.append((tree(outcome.trace.root), state, coverage_of(run.run), set(run.run.topology.edges)))
    assert found[0] == found[1]
    assert outcome.trace.path[0] == "route"


def test_commands_joins_and_edges_that_are_not_known(run):
    def declared(state) -> Command[Literal["undeclared", "left"]]:
        return Command(goto="undeclared", update={"route": "on"})

    inner = chain(hand_off=lambda state: Command(graph=Command.PARENT, goto="last", update={"answer": "up"}))
    builder = StateGraph(State).add_node(declared).add_edge(START, "declared")
    builder.add_node("undeclared", lambda state: Command(goto=["right", "left"]))
    builder.add_node("right", logs("right")).add_node("left", logs("left")).add_node("join", logs("join"))
    builder.add_edge(["left", "right"], "join").add_conditional_edges("join", lambda state: "team")
    builder.add_node("team", inner.compile(), destinations=("last",))
    builder.add_node("last", lambda state: Command(goto=END))
    (outcome,) = run(builder.compile(), "x", settings='outputs = { route = "next:declared" }')
    assert [(step.node, step.next, step.chose) for step in outcome.trace.steps] == [
        ("declared", ["undeclared"], True),
        ("undeclared", ["right", "left"], True),
        ("left", ["join"], False),
        ("right", ["join"], False),
        ("join", ["team"], True),
        ("team", ["last"], True),
        ("team/hand_off", ["last"], True),
        ("last", [END], True),
    ]
    assert (outcome.output["route"], outcome.trace.steps[5].writes) == ("undeclared", {"answer": "up"})
    coverage = coverage_of(run.run)
    assert coverage.open_ended == ["join", "last", "team/hand_off", "undeclared"]
    assert coverage.unreached() == ["declared → left"]


def test_tools_and_graphs_in_threads_are_listed_as_they_were_handed_out(run):
    def work(name):
        ours.tool(lambda: None, name=name)()
        chain(**{f"{name}1": logs(name), f"{name}2": logs(name)}).compile().invoke({})

    def target(text):
        second_is_over = threading.Event()
        first = threading.Thread(target=lambda: second_is_over.wait(20) and work("a"))
        second = threading.Thread(target=work, args=["b"])
        first.start(), second.start(), second.join()
        if text == "barrier":
            work("c")
        second_is_over.set(), first.join()
        return "done"

    free, held = (outcome.trace for outcome in run(target, "free", "barrier"))
    assert ([call.name for call in free.tools], free.path) == (["a", "b"], ["a1", "a2", "b1", "b2"])
    assert [call.name for call in held.tools] == ["b", "c", "a"]


@pytest.mark.parametrize(("text", "open_ended"), [("stay", []), ("jump", ["first"])])
def test_a_node_with_an_edge_is_open_ended_once_it_is_seen_to_jump(run, text, open_ended):
    builder = StateGraph(State).add_edge(START, "first").add_edge("first", END).add_edge("other", END)
    builder.add_node("first", lambda state: Command(goto="other") if state["input"] == "jump" else None)
    run(builder.add_node("other", logs("other")).compile(), text)
    assert coverage_of(run.run).open_ended == open_ended


@pytest.mark.parametrize("is_async", [False, True])
def test_each_model_call_belongs_to_its_node(here, model, is_async):
    chat, together = OpenAIChatModel("m", base_url=model.url), threading.Barrier(2, timeout=20)

    def ask(name, wait=False):
        if wait:
            together.wait()
        return {"log": [chat.complete(name).text]}

    def router(state):
        ask("outer")
        return ["b", "a"]

    inner = chain(deep=lambda state: ask("outer/deep")).compile()

    def outer(state):
        inner.invoke(state)
        return ask("outer")

    async def outer_async(state):
        await inner.ainvoke(state)
        return ask("outer")

    builder = StateGraph(State).add_node("outer", outer_async if is_async else outer).add_edge(START, "outer")
    builder.add_node("b", lambda state: ask("b", True)).add_node("a", lambda state: ask("a", True))
    graph = builder.add_conditional_edges("outer", router).compile()
    here.goldset("s", [{"id": "c", "input": "x", "expected": {"path": ["outer/deep", "b"]}}])
    assert evalkit.record(target=graph).to_json()["suites"][0]["metrics"]["path_match"]["value"] == 1
    calls = json.loads(here.read("cassettes/s/c.json"))["calls"]
    assert sorted(call["node"] for call in calls) == ["a", "b", "outer", "outer", "outer/deep"]
    assert all(call["node"] == call["request"]["body"]["messages"][0]["content"] for call in calls)


@pytest.mark.parametrize("is_async", [False, True])
def test_tools_and_messages_are_traced_without_their_random_ids(run, is_async):
    second_ran = threading.Event()

    def look_up(id: int) -> str:
        """Look up an order."""
        second_ran.set() if id == 2 else second_ran.wait(20)
        return f"order {id}"

    async def look_up_async(id: int) -> str:
        """Look up an order."""
        return await asyncio.to_thread(look_up, id)

    @tool
    def refund() -> str:
        """Always fails."""
        raise ValueError("no money")

    def plan(state):
        asked = [("look_up", {"id": 1}), ("look_up", {"id": 2}), ("made_up", {"x": 1}), ("refund", {})]
        calls = [{"name": name, "args": args, "id": uuid.uuid4().hex} for name, args in asked]
        return {"messages": [AIMessage("", tool_calls=calls, id=uuid.uuid4().hex)]}

    tools = [tool("look_up")(look_up_async if is_async else look_up), refund]
    reply = lambda state: {"messages": [{"role": "assistant", "content": "Done.", "id": uuid.uuid4().hex}]}  # noqa: E731
    inner = chain(state=MessagesState, plan=plan, tools=ToolNode(tools, handle_tool_errors=True), reply=reply)
    graph = chain(state=MessagesState, agent=inner.compile()).compile()
    (first,), (second,) = run(graph, "Hello"), run(graph, "Hello")
    assert tree(first.trace.root) == tree(second.trace.root)
    assert first.trace.steps[1].writes["messages"][0]["tool_calls"][0]["args"] == {"id": 1}
    assert (first.state["messages"][0].content, first.output["answer"]) == ("Hello", "Done.")
    assert [
        (call.name, call.arguments, call.result, bool(call.error)) for call in first.trace.steps[2].tools
    ] == [
        ("look_up", {"id": 1}, "order 1", False),
        ("look_up", {"id": 2}, "order 2", False),
        ("made_up", {"x": 1}, None, True),
        ("refund", {}, None, True),
    ]
    assert isinstance(first.state["messages"][2], ToolMessage)


async def as_prompt(state):
    return state["messages"]


async def as_model(state, runtime):
    return RunnableLambda(lambda messages: AIMessage("Done."))


async def as_node(state):
    return {"messages": [AIMessage("Done.")]}


class AsyncTool(BaseTool):
    name: str = "work"
    description: str = "Work."

    def _run(self):
        raise NotImplementedError("use the async version")

    async def _arun(self):
        return "Done."


MODEL = RunnableLambda(lambda messages: AIMessage("Done."))
ASK = lambda state: {"messages": [AIMessage("", tool_calls=[{"name": "work", "args": {}, "id": "1"}])]}  # noqa: E731
ASYNC_ALONE = {
    "prompt": lambda: create_react_agent(MODEL, [], prompt=as_prompt),
    "chain as prompt": lambda: create_react_agent(MODEL, [], prompt=RunnableLambda(as_prompt)),
    "prompt, chosen model": lambda: create_react_agent(lambda *_: MODEL, [], prompt=as_prompt),
    "model": lambda: create_react_agent(as_model, []),
    "subgraph": lambda: chain(state=MessagesState, inner=create_react_agent(as_model, [])).compile(),
    "branch": lambda: chain(state=MessagesState, n=RunnableBranch((bool, as_node), dict)).compile(),
    "tool": lambda: chain(state=MessagesState, ask=ASK, tools=ToolNode([AsyncTool()])).compile(),
}


@pytest.mark.filterwarnings("ignore:create_react_agent")
@pytest.mark.parametrize("part", ASYNC_ALONE)
def test_a_graph_runs_asynchronously_where_a_part_of_it_must(run, part):
    (outcome,) = run(ASYNC_ALONE[part](), "Hello")
    assert (outcome.error, outcome.output["answer"]) == (None, "Done.")


@pytest.mark.filterwarnings("ignore:create_react_agent")
def test_a_prebuilt_agent_that_can_run_both_ways_is_invoked(run):
    model = RunnableLambda(lambda messages: AIMessage("invoked"), afunc=as_node)
    assert run(create_react_agent(model, [], prompt="Be brief."), "Hello")[0].output["answer"] == "invoked"


def test_the_users_own_message_is_not_the_answer(run):
    (outcome,) = run(chain(state=MessagesState, idle=lambda state: None).compile(), "Paris")
    assert "answer" not in outcome.output


def test_an_input_that_the_graph_would_drop_is_invalid(run):
    graph = chain(state=TypedDict("Asked", {"question": str}), echo=lambda state: state).compile()
    run(graph, "x")
    assert 'takes no "input"' in run.run.cases[0].incidents[0].text
    assert run(graph, "x", settings='inputs = "question"')[0].state == {"question": "x"}


@pytest.mark.parametrize("is_async", [False, True])
def test_the_next_turn_answers_an_interrupt(run, is_async):
    def confirm(state):
        return {"answer": repr([interrupt("Sure?"), interrupt("Really?")])}

    async def confirm_async(state):
        return confirm(state)

    users_saver = InMemorySaver()
    inner = chain(state=TypedDict("Inner", {"answer": str}), confirm=confirm_async if is_async else confirm)
    graph = chain(draft=logs("draft"), approval=inner.compile(users_saver), send=logs("send")).compile(
        users_saver
    )
    asked, again, done, anew = run(graph, "pay", "yes", {"sure": False}, "pay more")
    assert (asked.state["__interrupt__"], again.state["__interrupt__"]) == (["Sure?"], ["Really?"])
    assert asked.trace.path == anew.trace.path == ["draft", "approval", "approval/confirm"]
    assert done.trace.path == ["approval", "approval/confirm", "send"]
    assert done.state == {"input": "pay", "answer": "['yes', {'sure': False}]", "log": ["draft", "send"]}
    assert anew.state["log"] == ["draft", "send", "draft"]
    assert not any(step.error for step in asked.trace.steps)
    assert list(users_saver.list(None)) == []


def test_parallel_interrupts_are_answered_by_node(run):
    builder = StateGraph(State)
    for name in ("b", "a"):
        builder.add_node(name, lambda state, name=name: {"log": [name + interrupt(name)]}).add_edge(
            START, name
        )
    asked, half, done = run(builder.compile(), "go", {"b": "2"}, "1")
    assert (asked.state["__interrupt__"], half.state["__interrupt__"]) == (["a", "b"], ["a"])
    assert done.state["log"] == ["a1", "b2"]


def test_the_next_turn_goes_on_from_a_breakpoint(run):
    graph = chain(a=logs("a"), b=logs("b"), c=logs("c")).compile(interrupt_before=["b", "c"])
    outcomes = run(graph, "go", "yes", {"route": "edited"})
    assert [outcome.trace.path for outcome in outcomes] == [["a"], ["b"], ["c"]]
    assert outcomes[-1].state == {"input": "go", "route": "edited", "log": ["a", "b", "c"]}


def test_cases_share_no_thread_store_or_cache(here):
    store, threads = InMemoryStore(), []
    store.put(("facts",), "seeded", {})

    def remember(state, config, *, store):
        threads.append(config["configurable"]["thread_id"])
        store.put(("facts",), threads[-1], {})
        return {"log": [len(store.search(("facts",)))]}

    builder = StateGraph(State).add_node(remember, cache_policy=CachePolicy()).add_edge(START, "remember")
    graph = builder.compile(InMemorySaver(), store=store, cache=InMemoryCache())
    graph = graph.with_config(configurable={"thread_id": "production"})
    here.goldset("s", [{"input": "same", "expected": {"state": {"log": [2]}}}] * 3)
    assert evalkit.score(target=graph).to_json()["suites"][0]["metrics"]["state_match"]["value"] == 1
    assert (len({*threads, "production"}), len(store.search(("facts",)))) == (4, 1)


def test_the_functional_api_is_traced(run):
    @task
    def double(text):
        return text * 2

    @entrypoint()
    def flow(given):
        return {"answer": double(double(given["input"]).result()).result()}

    (outcome,) = run(flow, "a")
    assert (outcome.output["answer"], outcome.trace.path) == ("aaaa", ["flow", "flow/double", "flow/double"])


@pytest.mark.parametrize("fault", ["team/pick", "team/worse", "team/write"])
def test_blame_names_the_inner_node(here, fault):
    def build(broken):
        async def pick(state):
            return Command(goto=END if broken == "team/pick" else ["slow", "worse"])

        async def slow(state):
            await asyncio.sleep(20 if broken == "team/worse" else 0)
            return {"messages": [AIMessage("thinking", id=uuid.uuid4().hex)]}

        async def worse(state):
            assert broken != "team/worse"

        def write(state):
            return {"messages": [AIMessage("wrong" if broken == "team/write" else "right")]}

        inner = StateGraph(MessagesState).add_node(pick).add_node(slow).add_node(worse).add_node(write)
        inner.add_edge(START, "pick").add_edge(["slow", "worse"], "write")
        greet = lambda state: {"messages": [AIMessage("hello", id=uuid.uuid4().hex)]}  # noqa: E731
        return chain(state=MessagesState, greet=greet, team=inner.compile()).compile()

    here.goldset("s", [{"id": "c", "input": "x", "expected": {"answer": "right"}}])
    assert evalkit.accept(target=build(None)).exit_code == 0
    verdict = evalkit.score(target=build(fault))
    assert (verdict.exit_code, verdict.to_json()["suites"][0]["regressions"][0]["node"]) == (1, fault)


def test_a_graph_outside_the_harness_runs_as_it_did(run):
    graph = chain(a=logs("a"), b=logs("b")).compile()
    assert run(graph, "x", settings='stop_after = "a"')[0].state["log"] == ["a"]
    assert graph.invoke({})["log"] == ["a", "b"]
