import json
from unittest.mock import create_autospec

import pytest

from evalkit import MockChatModel, ModelError
from evalkit.graph import MemoryCheckpoints
from graphs import rag, support
from graphs.support import tools
from graphs.support.backend import Backend

ADA = "ada@example.com 481516"
MINUTE, DAY = 60, 86_400
BAD_REPLIES = [
    ModelError("db-7 is down"),
    "",
    "It is about a refund.",
    '{"intent": "feat',
    '["feature", 0.9]',
    '{"intent": "sales", "confidence": 0.9}',
    '{"intent": "feature", "confidence": 90}',
    '{"intent": "feature", "confidence": NaN}',
    '{"intent": {"name": "feature"}, "confidence": 0.9}',
    pytest.param('{"a":' * 5000 + "}", id="deep"),
]


def guess(intent, confidence=0.9):
    return json.dumps({"intent": intent, "confidence": confidence})


class Line:
    """The graph with scripted replies, a backend whose calls are counted, and a clock that the test moves."""

    def __init__(self, *replies):
        self.now = 0.0
        self.chat = MockChatModel(replies=[guess(r) if r in DESKS else r for r in replies])
        self.backend = Backend(lambda: self.now)
        for name in ("check_pin", "get_account", "get_order", "create_refund", "open_ticket"):
            method = getattr(self.backend, name)
            setattr(self.backend, name, create_autospec(method, side_effect=method))
        self.graph = support.build(self.chat, rag.SEARCH, self.backend, lambda: self.now)
        self.store = MemoryCheckpoints()

    def say(self, *messages, thread="a"):
        for message in messages:
            self.last = self.graph.run({"input": message}, thread=thread, checkpoints=self.store)
        return self.last.state


DESKS = ("billing", "feature", "account", "refund", "human")


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(tools, "RETRY_SECONDS", 0)


@pytest.mark.parametrize(
    ("reply", "message", "expected"),
    [
        (guess("feature", 0.7), "my invoice", ("feature", "llm")),
        (f"```json\n{guess('feature')}\n```", "my invoice", ("feature", "llm")),
        (guess("feature", 0.69), "my invoice", ("billing", "keywords")),
        (guess("feature", 0.69), "忘记密码", ("account", "keywords")),
        (guess("feature", 0.69), "a rapid reply", ("human", "default")),
    ],
)
def test_the_model_decides_if_sure_then_keywords_then_a_person(reply, message, expected):
    state = Line(reply).say(message)
    assert (state["intent"], state["decided_by"]) == expected


@pytest.mark.parametrize("reply", BAD_REPLIES)
def test_a_bad_reply_falls_back(reply):
    line = Line(reply, reply)
    assert line.say(f"refund {ADA}")["decided_by"] == "keywords"
    state = line.say("the one from last week")
    assert state["answer"] == "What is the order number? It looks like NB-12345."


def test_a_refund_collects_its_facts_over_several_turns():
    line = Line(guess("refund"))
    turns = ["money back please", "ada@example.com", "481516", "nb 10234", "Too slow"]
    assert [line.say(turn)["awaiting"] for turn in turns] == ["email", "pin", "order_id", "reason", ""]
    assert line.backend.refunds == {"RF-10234": {"order_id": "NB-10234", "reason": "Too slow"}}
    assert len(line.chat.requests) == 1


def test_the_model_reads_an_order_that_the_pattern_cannot():
    state = Line("refund", "10234").say(f"refund {ADA}", "ten two three four")
    assert (state["facts"]["order_id"], state["awaiting"]) == ("NB-10234", "reason")


@pytest.mark.parametrize(
    "reply", ["", "NB-10234", ADA, "x", "I meant NB-10236", "I don't want the refund now"]
)
def test_what_is_no_reason_moves_no_money(reply):
    line = Line("refund")
    assert line.say(f"refund NB-10234 {ADA}", reply)["status"] in ("waiting", "withdrawn")
    assert line.backend.refunds == {}


def test_a_question_on_another_subject_leaves_the_refund():
    line = Line("refund", "billing")
    state = line.say(f"refund NB-10234 {ADA}", "Is there a nonprofit discount?")
    assert (state["intent"], state["awaiting"], line.backend.refunds) == ("billing", "", {})


def test_a_second_refund_starts_without_the_first_ones_facts():
    line = Line("refund", "refund")
    state = line.say(f"refund NB-10234 {ADA}", "Too slow", "another refund")
    assert (state["awaiting"], state["facts"]) == ("order_id", {"email": "ada@example.com", "verified": True})


def test_an_order_is_refunded_once():
    line = Line("refund", "refund")
    answers = {line.say(f"refund NB-10234 {ADA}", "Too slow", thread=thread)["answer"] for thread in "ab"}
    assert (len(answers), len(line.backend.refunds)) == (1, 1)


@pytest.mark.parametrize(("days", "status"), [(25, "waiting"), (26, "refused")])
def test_an_order_grows_too_old(days, status):
    line = Line("refund")
    line.now += days * DAY  # it was five days old
    assert line.say(f"refund NB-10234 {ADA}")["status"] == status


def test_three_wrong_pins_shut_out_the_right_one():
    line = Line("refund", "refund")
    state = line.say("refund NB-10234 ada@example.com 000001", "000002", "000003", f"refund {ADA}")
    assert (state["status"], line.backend.check_pin.call_count) == ("refused", 3)


def test_a_verified_customer_cannot_become_another_by_naming_their_address():
    state = Line("refund").say(f"refund {ADA}", "bo@example.org NB-20418")
    assert state["facts"]["email"] == "ada@example.com"
    assert "cannot find" in state["answer"]


def test_digits_in_an_address_are_no_pin():
    state = Line("refund").say("退款，邮箱123456@qq.com。")
    assert (state["facts"], state["awaiting"]) == ({"email": "123456@qq.com"}, "pin")


@pytest.mark.parametrize(("failures", "status"), [(2, "waiting"), (3, "failed")])
def test_a_failing_tool_is_retried_twice(failures, status):
    line = Line("refund")
    line.backend.get_order.side_effect = [*[OSError()] * failures, line.backend.orders["NB-10234"]]
    assert line.say(f"refund NB-10234 {ADA}")["status"] == status
    assert line.backend.get_order.call_count == 3


@pytest.mark.parametrize(
    ("desk", "name", "messages"),
    [
        ("refund", "check_pin", [ADA]),
        ("refund", "create_refund", [f"NB-10234 {ADA}", "Too slow"]),
        ("billing", "get_order", [f"NB-10234 {ADA}"]),
        ("account", "get_account", [f"my account details {ADA}"]),
        ("human", "open_ticket", ["help"]),
    ],
)
def test_a_raw_error_reaches_neither_user_nor_model(desk, name, messages):
    line = Line(desk, "feature")
    getattr(line.backend, name).side_effect = RuntimeError("db-7 is down")
    assert line.say(*messages)["status"] == "failed"
    assert line.last.trace.path[-2:] == [f"{desk}/fallback", "respond"]
    assert "db-7" not in json.dumps([line.say("What happened?"), line.chat.requests])


def test_a_question_that_no_article_fits_falls_back():
    line = Line("feature")
    assert line.say("zzyzx")["status"] == "failed"
    assert "feature/fallback" in line.last.trace.path


def test_reads_are_cached_for_five_minutes_and_traced_all_the_same():
    line, counts = Line(*["billing"] * 3), []
    for line.now in (0, 5 * MINUTE - 1, 5 * MINUTE):
        line.say(f"NB-10234 {ADA}")
        counts.append(line.backend.get_order.call_count)
        assert line.last.trace.tools[-1].name == "get_order"
    assert counts == [1, 1, 2]


def test_nothing_passes_between_users():
    line = Line("billing", "billing", "human")
    assert "$96" in line.say(f"NB-10234 {ADA}", thread="ada")["answer"]
    assert line.say("NB-10234", thread="bo")["awaiting"] == "email"
    assert "cannot find" in line.say("bo@example.org 230042", thread="bo")["answer"]
    line.say("talk to a person", thread="bo")
    assert "ada@" not in json.dumps([line.last.state, line.backend.tickets, line.chat.requests[1:]])


def test_pins_and_private_records_stay_out_of_what_is_kept():
    line = Line("account", "refund", "human")
    line.say(
        f"my account details {ADA}", "refund NB-10234", "Too slow. My PIN is ４８１５１６", "help 481516"
    )
    kept = json.dumps([line.store.read("a"), line.chat.requests, line.backend.tickets, line.backend.refunds])
    assert line.backend.refunds
    for private in ("481516", "\\uff14", "Renewal at risk", "days_old"):
        assert private not in kept


def test_a_desk_sees_only_the_fields_that_it_declares():
    desk = support.feature.build(rag.SEARCH)
    assert desk.state_keys & support.graph.state_keys == {"input", "language", "answer", "status", "awaiting"}


def test_it_keeps_ten_turns_and_a_summary_and_flags_the_sixteenth():
    line = Line("billing", *["feature"] * 15, "human")
    state = line.say("prices", *(f"export {number}" for number in range(2, 16)))
    assert [turn["message"] for turn in state["history"]] == [f"export {number}" for number in range(6, 16)]
    assert (state["summary"], state["flagged"]) == ({"billing answered": 1, "feature answered": 4}, False)
    assert line.say("export")["flagged"]
    line.say("help")
    [ticket] = line.backend.tickets.values()
    assert (len(ticket["history"]), sum(ticket["summary"].values())) == (10, 6)


def test_a_conversation_expires_after_thirty_idle_minutes():
    line = Line("refund", "refund")
    line.say("refund")
    for message in (ADA, "NB-10234"):
        line.now += 30 * MINUTE - 1
        state = line.say(message)
    assert (state["awaiting"], state["turns"]) == ("reason", 3)

    line.now += 30 * MINUTE
    state = line.say("Too slow")
    assert (state["awaiting"], state["facts"], state["turns"], len(state["history"])) == ("email", {}, 1, 1)
