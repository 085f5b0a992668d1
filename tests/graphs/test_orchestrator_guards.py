import logging
import socket

import pytest

from evalkit import MockChatModel, ModelError, Reply
from graphs.orchestrator import gateway
from graphs.orchestrator.limits import Limits
from tests.fake_model import FakeModel
from tests.graphs.orchestrating import REPLIES, Orchestra, Team, plan

PLAN = plan(data="March revenue")
DOWN = ModelError("secret host is down", status=503)


def busy(seconds):
    return ModelError("slow down", status=429, retry_after=seconds)


@pytest.mark.parametrize(
    ("errors", "waits"),
    [
        ([busy(7)], [7]),
        ([busy(0), busy(None)], [0, 1]),
        ([DOWN, DOWN], [0.5, 1]),
        ([ModelError("timed out")], [0.5]),
    ],
)
def test_a_passing_failure_is_waited_out(errors, waits):
    orchestra = Orchestra(Team([*errors, PLAN]))
    assert (orchestra.ask()["outcome"], orchestra.waits) == ("done", waits)


@pytest.mark.parametrize(
    ("errors", "waits"),
    [([DOWN] * 3, [0.5, 1]), ([ModelError("bad key", status=401)], []), ([busy(3600)], [])],
)
def test_then_the_second_provider_is_asked(errors, waits):
    first, second = Team(errors), Team([PLAN])
    orchestra = Orchestra(first, second)
    assert (orchestra.ask()["outcome"], orchestra.waits) == ("done", waits)
    assert (len(first.shown_to("plan")), len(second.shown_to("plan"))) == (len(errors), 1)


@pytest.mark.parametrize(
    ("text", "outcome", "answer", "tickets"),
    [
        ("Show me the revenue figures.", "template", "revenue in Jan: 41200, ", 0),
        ("查询工单数", "template", "tickets in Jan: 212, ", 0),
        ("Delete the revenue figures", "escalated", "I have passed this to a colleague", 1),
    ],
)
def test_then_come_a_template_and_a_person(text, outcome, answer, tickets):
    orchestra = Orchestra(Team([DOWN] * 3), Team([DOWN] * 3))
    state = orchestra.ask(text)
    assert (state["outcome"], len(orchestra.tickets())) == (outcome, tickets)
    assert state["answer"].startswith(answer)
    assert "secret" not in str(state)


def test_over_http_there_are_three_tries_in_all_and_retry_after_is_read(monkeypatch):
    with FakeModel() as first, FakeModel() as second:
        first.reply = lambda body: (429, {"retry-after": "9"}, {})
        second.reply = lambda body: PLAN
        monkeypatch.setenv("CHAT_BASE_URL", first.url)
        monkeypatch.setenv("CHAT_BACKUP_BASE_URL", second.url)
        monkeypatch.setenv("CHAT_BACKUP_MODEL", "spare")
        orchestra = Orchestra(*gateway.configured_providers())
        assert orchestra.graph.invoke({"input": "Do it"}, stop_after="plan")["routes"] == ["data"]
    assert (len(first.requests), orchestra.waits) == (3, [9, 9])
    assert [body["model"] for body in second.requests] == ["spare"]


def test_a_call_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setenv("CHAT_TIMEOUT", "0.05")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        orchestra = Orchestra(
            gateway.provider("m", f"http://127.0.0.1:{silent.getsockname()[1]}/v1", "no-key")
        )
        assert (orchestra.ask()["outcome"], orchestra.waits) == ("escalated", [0.5, 1])


class Clock:
    now = 10 * 86_400.0

    def __call__(self):
        return self.now


def limited(**limits):
    clock = Clock()
    orchestra = Orchestra(Team([PLAN] * 20), limits=Limits(**limits, clock=clock))
    return clock, lambda *users: [orchestra.ask(user=user)["outcome"] for user in users]


def test_each_user_has_a_bucket_that_refills_up_to_its_size():
    clock, outcomes = limited(burst=2, per_second=0.25)
    assert outcomes("ana", "ana", "ana", "bo") == ["done", "done", "too_fast", "done"]
    clock.now += 3
    assert outcomes("ana") == ["too_fast"]
    clock.now += 1
    assert outcomes("ana", "ana") == ["done", "too_fast"]
    clock.now += 1000
    assert outcomes("ana", "ana", "ana") == ["done", "done", "too_fast"]


def test_the_quota_counts_served_requests_until_midnight():
    clock, outcomes = limited(burst=1, per_second=1, per_day=2)
    assert outcomes("ana", "ana") == ["done", "too_fast"]
    clock.now += 1
    assert outcomes("ana") == ["done"]
    clock.now += 86_398
    assert outcomes("ana", "bo") == ["over_quota", "done"]
    clock.now += 1
    assert outcomes("ana") == ["done"]


def test_tokens_are_counted_by_conversation_agent_user_and_trace():
    planned = Reply(PLAN, input_tokens=100, output_tokens=10)
    fetched = Reply(REPLIES["data"], input_tokens=20, output_tokens=3)
    orchestra = Orchestra(MockChatModel(replies=[planned, fetched] * 3))
    asked = [("ana", "one"), ("ana", "one"), ("bo", "two")]
    traces = [orchestra.ask(user=user, thread=thread)["trace_id"] for user, thread in asked]
    tokens_by = orchestra.gateway.ledger.tokens_by
    assert tokens_by("agent") == {"plan": 330, "data": 69}
    assert tokens_by("user") == {"ana": 266, "bo": 133}
    assert tokens_by("conversation") == {"one": 266, "two": 133}
    assert tokens_by("trace_id") == dict.fromkeys(traces, 133)


@pytest.mark.parametrize(
    ("private", "masked"),
    [
        ("mei.li+x@mail.example.com", "[email]"),
        ("+1 (415) 555-0134", "[phone]"),
        ("555-0134", "[phone]"),
        ("电话13800138000吧", "电话[phone]吧"),
        ("2026-03-14 138 0013 8000", "2026-03-14 [phone]"),
    ],
)
def test_logs_hold_the_trace_id_and_no_address_or_phone_number(caplog, private, masked):
    caplog.set_level(logging.INFO, "graphs.orchestrator")
    team = Team([ModelError(f"cannot send {private}"), plan(writer=f"to {private}")])
    state = Orchestra(team).ask(f"Order A-1001: {private}", user="ana@example.com")
    assert all(line.startswith(f"{state['trace_id']} ") for line in caplog.messages)
    assert (caplog.text.count(masked) >= 3, "A-1001" in caplog.text) == (True, True)
    assert private not in caplog.text
    assert "example.com" not in caplog.text
