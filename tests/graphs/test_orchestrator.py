import threading
from dataclasses import replace
from graphlib import CycleError

import pytest

from evalkit import ModelError
from graphs.orchestrator import graph
from graphs.orchestrator.registry import AGENTS
from graphs.orchestrator.tasks import moved, new_task
from tests.graphs.orchestrating import REPLIES, Orchestra, Team, plan
from tests.project import REPOSITORY

STARTED = ["PENDING", "ASSIGNED", "RUNNING"]
MARCH = "revenue in Mar: 45100"


def rounds(result):
    return [[step.node for step in steps] for steps in result.trace.root.rounds]


def statuses(state):
    return {name: task["status"] for name, task in state["tasks"].items()}


def changed(name, **changes):
    return [replace(agent, **changes) if agent.name == name else agent for agent in AGENTS]


def test_independent_agents_share_a_round_and_the_writer_waits_for_its_figures():
    team = Team([plan(writer="tell Sam", chart="churn bars", data="March revenue")])
    result = Orchestra(team).run()
    assert rounds(result)[2:] == [
        ["assign"],
        ["data", "chart"],
        ["assign"],
        ["writer"],
        ["assign"],
        ["aggregate"],
    ]
    assert team.shown_to("writer")[0][-1] == f"{MARCH}\ntell Sam"
    assert [call.name for call in result.trace.tools] == ["fetch_metric", "draw_chart", "compose_message"]
    assert all(task["history"] == [*STARTED, "DONE"] for task in result.state["tasks"].values())
    figures, chart, message = result.state["answer"].split("\n\n")
    assert (figures, message, result.state["outcome"]) == (MARCH, "**Revenue**\nIt grew.", "done")
    assert "bar [38, 35, 36, 44, 33, 31, 34, 29, 27, 28, 24, 26]" in chart


def test_the_analysis_is_worked_out_from_the_figures():
    assert Orchestra(Team([plan(analysis="trend")])).ask()["answer"] == (
        "revenue: +55% from Jan to Dec, mean 51117, lowest in Jan (41200), highest in Dec (64000)"
    )


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_as_many_agents_run_at_once_as_the_limit_allows(limit):
    together = threading.Barrier(limit, timeout=20)
    first = threading.Semaphore(limit)
    running, counts = [], []

    def work(metric: str) -> str:
        running.append(metric)
        counts.append(len(running))
        if first.acquire(blocking=False):
            together.wait()
            threading.Event().wait(0.05)  # room for one too many to start
        running.pop()
        return metric

    scripts = {name: [REPLIES["analysis"]] for name in REPLIES}
    team = Team([plan(data="a", analysis="b", chart="c")], **scripts)
    agents = [replace(agent, tool=work) for agent in AGENTS]
    assert Orchestra(team, agents=agents, concurrency=limit).ask()["outcome"] == "done"
    assert max(counts) == limit


def test_a_task_that_times_out_fails_alone():
    released = threading.Event()

    def hang(metric: str) -> str:
        return str(released.wait(60))

    team = Team([plan(data="revenue", analysis="trend")])
    try:
        state = Orchestra(team, agents=changed("analysis", tool=hang, timeout=0.05)).ask()
    finally:
        released.set()
    assert state["tasks"]["analysis"]["history"] == [*STARTED, "FAILED"]
    assert state["answer"] == f"{MARCH}\n\ntrend: Sorry, this could not be done."
    assert state["outcome"] == "partial"


def test_a_failing_tool_stops_the_task_that_needs_it_and_no_other():
    def broken(metric: str, months: list[str]) -> str:
        raise ConnectionError("password=hunter2")

    team = Team([plan(data="revenue", chart="churn", writer="tell Sam")])
    state = Orchestra(team, agents=changed("data", tool=broken)).ask()
    assert statuses(state) == {"data": "FAILED", "chart": "DONE", "writer": "FAILED"}
    assert (state["tasks"]["writer"]["history"], team.shown_to("writer")) == (["PENDING", "FAILED"], [])
    assert "hunter2" not in str(state)


@pytest.mark.parametrize(
    "reply", ["", "No.", REPLIES["data"][:-3], '{"metric": 4, "months": {}}', '{"colour": "red"}', "[]"]
)
def test_an_agents_bad_reply_calls_no_tool_and_fails_its_task(reply):
    result = Orchestra(Team([plan(data="revenue")], data=[reply])).run("收入")
    assert (result.state["answer"], result.state["outcome"]) == ("revenue: 抱歉，此项未能完成。", "failed")
    assert result.trace.tools == []


def test_a_task_beyond_its_agent_is_escalated_once():
    team = Team([plan(data="rent", analysis="trend", writer="memo")], data=['{"metric":"other","months":[]}'])
    orchestra = Orchestra(team)
    state = orchestra.ask("Rent, please")
    assert state["tasks"]["data"]["history"] == [*STARTED, "NEED_HELP", "ESCALATED"]
    assert statuses(state) == {"data": "ESCALATED", "analysis": "DONE", "writer": "FAILED"}
    assert orchestra.tickets() == [((state["trace_id"], "ana", "", "data"), "Rent, please")]


def test_without_a_model_an_agent_uses_its_template_or_asks_for_help():
    down = [ModelError("down", status=503)] * 3
    state = Orchestra(Team([plan(data="churn", chart="churn")], data=down, chart=down)).ask()
    assert statuses(state) == {"data": "DONE", "chart": "ESCALATED"}
    assert state["answer"].startswith("churn in Jan: 38, Feb: 35")


@pytest.mark.parametrize(
    "reply", [f"```json\n{plan(data='a')}\n```", f"Plan {{}}: {plan(data=' a ', chart='', writer=None)}."]
)
def test_untidy_replies_are_understood(reply):
    state = Orchestra(Team([reply], data=[f"Here:\n```\n{REPLIES['data']}\n```"])).ask()
    assert (state["routes"], state["subtasks"], state["answer"]) == (["data"], {"data": "a"}, MARCH)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "{}",
        '["data"]',
        plan(data="a", chart="b")[:-3],
        plan(data="a", lawyer="b"),
        plan(data=["a"]),
        plan(steps={"data": "a"}),
        plan(data="a", analysis="b", chart="c", writer="d"),
    ],
)
def test_a_reply_that_is_no_plan_goes_to_a_person(reply):
    orchestra = Orchestra(Team([reply]))
    result = orchestra.run()
    assert result.trace.path == ["admit", "plan", "fallback"]
    assert (result.state["routes"], result.state["outcome"], len(orchestra.tickets())) == ([], "escalated", 1)


@pytest.mark.parametrize(
    ("text", "outcome"), [(" \n", "empty"), ("x" * 2001, "too_long")], ids=["empty", "long"]
)
def test_a_request_that_cannot_be_served_reaches_no_model(text, outcome):
    result = Orchestra(Team([])).run(text)
    assert (result.trace.path, result.state["outcome"]) == (["admit"], outcome)


def test_a_task_cannot_skip_a_status():
    with pytest.raises(ValueError, match="from PENDING to DONE"):
        moved(new_task("a"), "DONE")


def test_agents_that_wait_for_each_other_are_refused():
    with pytest.raises(CycleError):
        Orchestra(Team([]), agents=changed("data", needs=("writer",)))


def test_the_page_draws_this_graph():
    assert graph.mermaid().strip() in (REPOSITORY / "docs/graphs/orchestrator.md").read_text(encoding="utf-8")
