"""What holds for any graph."""

import asyncio
import time
from collections import Counter
from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.graph import END, START, MemoryCheckpoints, StateGraph, pause
from tests.graph.shapes import Log, logs, rounds, single

NAMES = "abcdefg"
quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)
some_nodes = st.sets(st.sampled_from(NAMES))
# Forward edges, each plain, chosen by a router, or passed over by it.
shapes = st.dictionaries(
    st.sampled_from(list(combinations(NAMES, 2))), st.sampled_from(["plain", "taken", "skipped"]), min_size=4
)


def build(shape, action=logs, laps=1):
    """With more than one lap, the whole shape is the body of a loop."""
    builder = StateGraph(Log).add_node("fork", logs("fork")).add_node("join", logs("join"))
    builder.add_edge(START, "fork")
    builder.add_conditional_edges(
        "join", lambda s: "fork" if s["log"].count("join") < laps else END, ["fork", END]
    )
    for name in NAMES:
        builder.add_node(name, action(name)).add_edge(name, "join")
        if not any(target == name for _, target in shape):
            builder.add_edge("fork", name)
    for (source, target), kind in shape.items():
        if kind == "plain":
            builder.add_edge(source, target)
        else:
            builder.add_conditional_edges(
                source, lambda s, kind=kind: kind, {"taken": target, "skipped": END}
            )
    return builder.compile(MemoryCheckpoints())


@quick
@given(shapes, st.integers(1, 3))
def test_each_started_node_runs_once_a_lap_after_all_that_led_to_it(shape, laps):
    started = {name for name in NAMES if not any(target == name for _, target in shape)}
    followed = sorted(edge for edge, kind in shape.items() if kind != "skipped")
    for source, target in followed:
        if source in started:
            started.add(target)
    result = build(shape, laps=laps).run({})
    log = result.state["log"]
    assert Counter(log) == dict.fromkeys([*started, "fork", "join"], laps)
    assert log == result.trace.path == log[: len(started) + 2] * laps
    position = {name: number for number, names in enumerate(rounds(result)) for name in names}
    assert all(position[source] < position[target] for source, target in followed if source in started)


@quick
@given(shapes, some_nodes, some_nodes, some_nodes)
def test_timing_async_and_nesting_change_nothing(shape, slow, awaited, nested):
    def action(name):
        def plain(state):
            time.sleep(0.001 * (name in slow))
            return {"log": [name]}

        async def coroutine(state):
            await asyncio.sleep(0.001 * (name in slow))
            return {"log": [name]}

        function = coroutine if name in awaited else plain
        return single(function) if name in nested else function

    expected, result = build(shape).run({}), build(shape, action).run({})
    assert (result.state, rounds(result)) == (expected.state, rounds(expected))


@quick
@given(shapes, some_nodes, some_nodes, some_nodes, st.data())
def test_pauses_and_failures_change_nothing_and_repeat_no_finished_node(shape, asking, failing, nested, data):
    finished = []

    def action(name):
        def node(state):
            answer = pause(name) if name in asking else name
            if name in failing:
                failing.remove(name)
                raise ConnectionError
            finished.append(name)
            return {"log": [answer]}

        return single(node) if name in nested else node

    graph, result = build(shape, action, laps=2), None
    while result is None or result.questions:
        try:
            if (stored := graph.peek("t")) is None:
                result = graph.run({}, thread="t")
            else:
                chosen = [data.draw(st.sampled_from(stored.questions))] if stored.questions else []
                result = graph.resume("t", {question.id: question.value for question in chosen})
        except ConnectionError:
            result = None
    assert result.state == build(shape, laps=2).invoke({})
    assert sorted(finished) == sorted(name for name in result.state["log"] if name in set(NAMES))
