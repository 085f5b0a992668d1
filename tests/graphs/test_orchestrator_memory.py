from graphs.orchestrator.memory import blank, remember
from tests.graphs.orchestrating import Orchestra, Team, plan


def test_a_later_turn_recalls_the_earlier_one_but_not_its_tasks():
    team = Team([plan(data="March revenue", chart="churn"), plan(data="April")])
    orchestra = Orchestra(team)
    first = orchestra.ask("First", thread="t")
    second = orchestra.ask("And April?", thread="t")
    assert team.shown_to("plan")[1][-3:] == [
        "First",
        '{"data":"March revenue","chart":"churn"}',
        "And April?",
    ]
    assert team.shown_to("data")[1][-3:] == [
        "March revenue",
        '{"metric":"revenue","months":["Mar"]}',
        "April",
    ]
    assert list(second["tasks"]) == ["data"]
    assert first["trace_id"] != second["trace_id"]


def test_an_agent_sees_nothing_of_another_agents_memory():
    team = Team([plan(writer="about project Heron"), plan(data="revenue", chart="churn", writer="again")])
    orchestra = Orchestra(team)
    orchestra.ask("Write about project Heron", thread="t")
    orchestra.ask("More", thread="t")
    assert "Heron" in str(team.shown_to("writer")[1])
    assert "Heron" not in str(team.shown_to("data") + team.shown_to("chart"))


def test_nothing_passes_to_another_conversation_or_user():
    team = Team([plan(writer="about Heron"), *[plan(writer="hello")] * 3])
    orchestra = Orchestra(team)
    orchestra.ask("Heron", user="ana", thread="one")
    for user, thread in [("bo", "two"), ("ana", "three"), ("ana", None)]:
        assert "Heron" not in str(orchestra.ask("Hello", user=user, thread=thread))
    assert "Heron" not in str(team.shown_to("plan")[1:] + team.shown_to("writer")[1:])


def test_a_conversation_is_closed_to_other_users():
    orchestra = Orchestra(Team([plan(writer="about Heron")] * 2))
    orchestra.ask(user="ana", thread="t")
    for _ in range(2):
        refused = orchestra.ask(user="bo", thread="t")
        assert (refused["answer"], refused["tasks"]) == ("This conversation belongs to someone else.", {})
    assert orchestra.ask(user="ana", thread="t")["outcome"] == "done"


def test_the_summary_starts_after_twenty_messages():
    memory = blank()
    for turn in range(10):
        memory = remember(memory, f"ask {turn}", "ok")
    assert (len(memory["messages"]), memory["summary"]) == (20, "")
    memory = remember(memory, "ask 10", "ok")
    assert (len(memory["messages"]), memory["messages"][0], memory["summary"]) == (20, "ask 1", "ask 0")


def test_ids_and_dates_outlive_the_summary():
    first = "Order A-1001 and #77, due 2026-03-14 or 5 March 2026，订单INV2041于3月5日, Mar: 36"
    subtasks = [first, *(f"a long and rambling subtask, number {turn}" for turn in range(24))]
    team = Team([plan(writer=subtask) for subtask in subtasks])
    orchestra = Orchestra(team)
    memory = [orchestra.ask(thread="t") for _ in subtasks][-1]["memory"]["writer"]
    assert (len(memory["messages"]), len(memory["summary"])) == (20, 200)
    assert "A-1001" not in str([memory["messages"], memory["summary"]])
    assert (
        "\nFacts: A-1001, #77, 2026-03-14, 5 March 2026, INV2041, 3月5日\n" in team.shown_to("writer")[-1][-1]
    )
