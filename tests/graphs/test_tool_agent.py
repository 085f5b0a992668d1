import json

import pytest

from evalkit import MockChatModel, ModelError
from evalkit.graph import MemoryCheckpoints, tool
from graphs import rag
from graphs.rag.documents import load_documents
from graphs.rag.search import Search
from graphs.supervisor.calculator import calculate
from graphs.tool_agent import build
from graphs.tool_agent.tools import get_order, standard_tools

SORRY = "Sorry, I could not work that out. Please try again."
ORDER = "Order A-1001: Team plan, 8 seats, total $96, status paid."


def act(action, given):
    return json.dumps({"thought": "next", "action": action, "action_input": given})


def run(*replies, tools=(get_order, calculate), question="What about my order?"):
    chat = MockChatModel(replies=replies)
    return build(chat, tools).run({"input": question}), chat


def calls(result):
    return [(call.name, call.arguments) for call in result.trace.tools]


def test_each_result_reaches_the_model_before_the_next_step():
    result, chat = run(act("get_order", "a-1001"), act("calculate", "96 / 8"), act("final_answer", "$12."))
    assert result.trace.path == ["supervisor", "tool", "supervisor", "tool", "supervisor", "final_answer"]
    assert calls(result) == [("get_order", {"order_id": "a-1001"}), ("calculate", {"expression": "96 / 8"})]
    assert [request["messages"][-1]["content"] for request in chat.requests] == [
        "Question: What about my order?",
        f"Result: {ORDER}",
        "Result: 12",
    ]
    assert (result.state["answer"], result.state["tools_used"]) == ("$12.", ["get_order", "calculate"])


def test_the_knowledge_base_tool_runs_the_rag_graph_inside_the_trace():
    chat = MockChatModel(
        replies=[act("query_knowledge_base", "E4012"), "keyword", "The key expired. [error-e4012]", "?"]
    )
    tools = standard_tools(rag.build(chat, Search(load_documents())))
    result = build(chat, tools).run({"input": "What is E4012?"})
    assert calls(result) == [("query_knowledge_base", {"question": "E4012"})]
    assert "tool/keyword_search" in result.trace.path
    assert result.state["answer"].endswith("The key expired. [error-e4012]")


def test_the_prompt_describes_every_standard_tool():
    _, chat = run(act("final_answer", "Hi"))
    for each in standard_tools(rag.graph):
        assert f"\n{each.__name__}: " in chat.requests[0]["messages"][0]["content"]


@pytest.mark.parametrize(
    "reply",
    [
        f"```json\n{act('get_order', 'A-1001')}\n```",
        f"I will use {{a tool}}, so {{}}: {act('get_order', 'A-1001')} Done }}",
        act("get_order", {"order_id": "A-1001"}),
        '{"action": "get_order", "action_input": " A-1001 "}',
    ],
)
def test_an_untidy_reply_is_understood(reply):
    result, _ = run(reply, act("final_answer", 96))
    assert calls(result) == [("get_order", {"order_id": "A-1001"})]
    assert result.state["answer"] == "96"


@pytest.mark.parametrize(
    "reply",
    [
        ModelError("secret host is down", status=500),
        ModelError("slow down", status=429, retry_after=1),
        ModelError("timed out"),
        "",
        "Let me think.",
        "[1, 2]",
        '{"a":' * 5000,
        act("get_order", "A-1001")[:-4],
        act("drop_tables", "all"),
        act(["get_order"], "A-1001"),
        act("get_order", {"order_id": "A-1001", "also": "A-1002"}),
        act("get_order", None),
        act("final_answer", " "),
    ],
    ids=lambda reply: str(reply)[:60],
)
def test_anything_else_ends_in_a_polite_fallback(reply):
    result, _ = run(reply)
    assert (result.state["answer"], result.state["stopped_by"], calls(result)) == (SORRY, "no_decision", [])


def test_the_fallback_is_in_the_users_language():
    assert run("", question="我的订单呢？")[0].state["answer"].startswith("抱歉")


def test_a_tools_error_reaches_the_trace_but_neither_model_nor_user():
    @tool
    def broken(query):
        raise ConnectionError("password=hunter2")

    result, chat = run(act("broken", "x"), act("broken", "x"), tools=[broken])
    assert [call.error for call in result.trace.tools] == ["ConnectionError: password=hunter2"]
    assert "hunter2" not in json.dumps([chat.requests, result.state])
    assert result.state["answer"] == SORRY


def test_a_repeated_call_is_not_made_and_what_was_found_is_given():
    result, _ = run(act("get_order", "A-1001"), act("calculate", "1+1"), act("get_order", "a-1001 "))
    assert result.state["tools_used"] == ["get_order", "calculate"]
    assert result.state["stopped_by"] == "repeat"
    assert result.state["answer"] == f"Sorry, this is all I could find:\n{ORDER}\n2"


@pytest.mark.parametrize(("last", "reason"), [("calculate", "step_limit"), ("final_answer", "answer")])
def test_it_stops_after_ten_steps(last, reason):
    result, _ = run(*(act("calculate", f"{n} + 1") for n in range(10)), act(last, "99"))
    assert (len(calls(result)), result.state["stopped_by"]) == (10, reason)


def test_the_next_question_on_a_thread_starts_afresh():
    chat = MockChatModel(replies=[act("get_order", "A-1001"), act("final_answer", "Paid.")] * 2)
    graph, store = build(chat, [get_order]), MemoryCheckpoints()
    for _ in range(2):
        state = graph.invoke({"input": "Is A-1001 paid?"}, thread="t", checkpoints=store)
        assert (state["answer"], state["tools_used"]) == ("Paid.", ["get_order"])
    assert chat.requests[2:] == chat.requests[:2]
