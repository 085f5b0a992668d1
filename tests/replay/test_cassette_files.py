"""Cassettes are small, read back exactly, and survive failures and other writers."""

import base64
import itertools
import json
import random
import shutil
import threading
import uuid
from datetime import UTC, datetime

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit import MockChatModel
from evalkit.cli import run
from evalkit.providers.request import Request
from evalkit.providers.response import Response
from evalkit.replay import network
from evalkit.replay.recording import Recording
from evalkit.replay.store import CassetteStore
from tests.fake_model import completion
from tests.replay.service import by_default

PROMPT = "".join(f"Rule {number}: be brief, and never promise a refund.\n" for number in range(88))
FIELDS = {name: {"type": "string", "description": f"The {name} to look up, in full."} for name in "abcdefgh"}
TOOLS = [
    {"type": "function", "function": {"name": f"tool_{n}", "parameters": {"properties": FIELDS}}}
    for n in range(20)
]


def user(content):
    return {"role": "user", "content": content}


def call(response=None, **body):
    request = Request("POST", "/chat/completions", {"body": {"model": "m", **body}}, "http://127.0.0.1/v1")
    return Recording.of(request, Response(200, response or {"body": completion("It ships on Monday.")}))


def stored(folder, **cases):
    """Store each case's calls, check that they read back the same, and return the folder's bytes."""
    store = CassetteStore(folder)
    for case, calls in cases.items():
        cassette = store.cassette(case)
        for each in calls:
            cassette.add(each)
        cassette.save()
    store = CassetteStore(folder)
    for case, calls in cases.items():
        read = store.cassette(case).recordings
        assert [repr((each.request.payload, each.response.payload)) for each in read] == [
            repr((each.request.payload, each.response.payload)) for each in calls
        ]
    return b"".join(path.read_bytes() for path in folder.rglob("*.json"))


def tool_agent(case):
    messages = [{"role": "system", "content": PROMPT}, user(f"Where is order {case}?")]
    for step in range(6):
        asked = {"id": f"call_{case}_{step}", "function": {"name": "tool_1", "arguments": '{"a": "order"}'}}
        message = {"role": "assistant", "content": None, "tool_calls": [asked]}
        yield call({"body": completion(message)}, messages=messages, tools=TOOLS)
        result = {"role": "tool", "tool_call_id": asked["id"], "content": f"Order {case} is at depot {step}."}
        messages = [*messages, message, result]


def test_a_tool_agent_of_300_cases_takes_under_a_tenth_of_37_megabytes(tmp_path):
    assert len(PROMPT) > 4000
    found = stored(tmp_path, **{f"c{number}": list(tool_agent(number)) for number in range(300)})
    assert len(found) < 3_700_000
    assert found.count(b'\n    "Rule 7: be brief, and never promise a refund.\\n",') == 1
    assert found.count(b"tool_19") == 1


def turns(count):
    return [f"Turn {number}: I would like to know more about my last order." for number in range(count)]


@pytest.mark.parametrize(
    "messages",
    [
        lambda count: list(map(user, turns(count))),
        lambda count: [user(f"This is turn {count}."), *map(user, turns(count)), user("Be brief.")],
        lambda count: [user(f"So far: {' '.join(turns(count))} Now answer.")],
    ],
    ids=["a list", "a list with a changing start", "one text"],
)
def test_a_conversation_grows_with_its_length(tmp_path, messages):
    short, long = (
        len(stored(tmp_path / str(count), chat=[call(messages=messages(n + 1)) for n in range(count)]))
        for count in (20, 200)
    )
    assert long < 11 * short


def test_an_image_is_stored_once(tmp_path):
    image = base64.b64encode(random.Random(0).randbytes(30_000)).decode()
    part = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}
    cases = {name: [call(messages=[user([ask, part])]) for ask in ("What?", "Where?")] for name in "abc"}
    assert stored(tmp_path, **cases).count(image.encode()) == 1


def test_a_reply_or_a_stream_that_quotes_the_instructions_and_tools_adds_no_copy(tmp_path):
    echo = {"instructions": PROMPT, "tools": TOOLS}
    event = f"event: done\ndata: {json.dumps({'response': echo}, separators=(',', ':'))}\n\n"
    found = stored(tmp_path, a=[call({"body": echo}, **echo)], b=[call({"events": [event]}, **echo)])
    assert (found.count(b"Rule 84:"), found.count(b"tool_19")) == (1, 1)


TEXTS = st.sampled_from(["", "\ud800", PROMPT, f"{PROMPT}\r\n\u2028", PROMPT * 2, "x" * 150, "A" * 5000])
KEYS = st.sampled_from(["system", "tools", "role", "a", "a", "a", "$text", "$same"])
VALUES = st.recursive(
    TEXTS | st.sampled_from([None, 1, 1.0, True]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=6,
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(VALUES, min_size=1, max_size=4), st.lists(st.lists(st.integers(0, 3)), min_size=1, max_size=4)
)
def test_any_calls_read_back_exactly(tmp_path_factory, values, picks):
    bodies = [[values[at % len(values)] for at in each] for each in picks]
    calls = [
        Recording(Request("POST", "/", {"body": each}), Response(200, {"body": each})) for each in bodies
    ]
    assert stored(tmp_path_factory.mktemp("any"), case=calls)


def test_a_turn_outlives_the_removal_of_the_one_that_it_refers_to(tmp_path):
    calls = list(tool_agent(1))
    stored(tmp_path, case=calls)
    cassette = CassetteStore(tmp_path).cassette("case")
    cassette.remove(cassette.recordings[:2])
    cassette.save()
    left = CassetteStore(tmp_path).cassette("case").recordings
    assert [each.request for each in left] == [each.request for each in calls[2:]]


@pytest.fixture
def chat(service):
    def chat(text, system=PROMPT):
        body = {"model": "m", "messages": [{"role": "system", "content": system}, user(text)]}
        reply = client.post(f"{service.url}/v1/chat/completions", json=body)
        return reply.json()["choices"][0]["message"]["content"]

    with httpx.Client(timeout=600) as client:
        yield chat


def test_a_call_stores_its_scope_and_its_real_day(suite, chat):
    suite.configure(clock="2020-01-31T09:30:00Z")
    cache = {}
    days = {datetime.now(UTC).date().isoformat()}
    result = suite.record(lambda text: (cache or cache.update(rules=chat("Write the rules")), chat(text))[1])
    assert result["reasons"] == []
    days.add(datetime.now(UTC).date().isoformat())
    [own], [shared] = suite.calls(), suite.calls("_shared")
    assert (own["scope"], shared["scope"]) == ("case", "suite")
    assert {own["date"], shared["date"]} <= days


def test_line_endings_and_a_formatter_change_nothing(suite, chat):
    suite.round_trip(chat)
    for reformat in (str, lambda text: json.dumps(json.loads(text), indent=4)):
        for path in suite.project.root.glob("cassettes/**/*.json"):
            path.write_text(reformat(path.read_text("utf-8-sig")), encoding="utf-8-sig", newline="\r\n")
        assert suite.score(chat)["verdict"] == "pass"
    suite.round_trip(lambda text: chat(text) and chat(text, "Another prompt"))
    assert len(suite.service.asked) == 2


def test_stored_text_that_is_edited_or_missing_is_named(suite, chat):
    suite.record(chat)
    [path] = suite.project.root.glob("cassettes/suite/_text/*")
    path.write_text(path.read_text().replace("never", "always"))
    assert f"{path.name}: this stored text was changed" in suite.score(chat)["reasons"][0]
    shutil.rmtree(path.parent)
    assert f"{path.name}, which is missing" in suite.score(chat)["reasons"][0]
    assert run(["export", "suite"]) == 2
    suite.round_trip(chat)
    assert run(["export", "suite", "-o", "out.yaml"]) == 0
    assert suite.project.read("out.yaml").count("promise") == 88
    assert (
        MockChatModel("cassettes/suite/hello.json")
        .complete([{"role": "system", "content": PROMPT}, user("hello")])
        .text
        == "hello"
    )


def test_a_reference_cannot_unfold_without_bound(suite, chat):
    suite.record(chat)
    [first] = suite.calls()
    twice = json.loads(json.dumps(first)) | {"uses": [first["id"]]}
    twice["request"]["body"]["messages"] = [{"$same": [first["id"], 0, 2]}] * 2
    suite.project.write(
        "cassettes/suite/hello.json", json.dumps({"format": 2, "case": "hello", "calls": [first, twice]})
    )
    assert "damaged at calls[1]" in suite.score(chat)["reasons"][0]


def test_stored_text_loses_a_value_that_later_proves_to_be_a_credential(suite, service, chat):
    token = "Zq81xKfm20PwLc77"

    def agent(text):
        chat(text, f"{PROMPT} Use {token} now")
        httpx.get(service.url, headers={"authorization": f"Bearer {token}"})
        return text

    suite.record(agent)
    assert "Rule 84" in suite.stored()
    assert token not in suite.stored()


def test_record_all_replaces_a_case_whole_or_not_at_all(suite, service, chat):
    def agent(text):
        return chat(chat(text)) and text

    numbers = itertools.count()

    def answer(asked):
        if asked.body["messages"][1]["content"].startswith("two new"):
            return 402, {}, {}
        return completion(f"{asked.body['messages'][1]['content']} new {next(numbers)}")

    suite.cases("one", "two")
    suite.record(agent)
    before = suite.calls("two")
    service.answer = answer
    assert suite.record(agent, everything=True)["verdict"] == "invalid"
    assert suite.calls("two") == before
    assert "one new" in str(suite.calls("one"))
    assert suite.score(agent)["verdict"] == "pass"


def test_two_records_at_once_lose_nothing(suite, service, project):
    both = threading.Barrier(2, timeout=60)
    service.answer = lambda asked: (both.wait(), by_default(asked))[1]
    source = f"""
        import os, urllib3

        def run(text):
            for step in ("same", os.environ["STEP"]):
                urllib3.request("GET", f"{service.url}/{{step}}", timeout=60)
            return text
        """
    project.write("agent.py", source)
    suite.configure(target="agent:run")
    processes = [project.start_forked("-m", "evalkit", "record", STEP=step) for step in ("left", "right")]
    assert [(each.communicate(timeout=120), each.returncode)[1] for each in processes] == [0, 0]
    for step in ("left", "right"):
        project.run("score", code=0, STEP=step)


STATEFUL = """
    import os, urllib3, uuid

    SESSION, history = uuid.uuid4(), []

    def ask(text):
        body = {"model": "m", "messages": [{"role": "user", "content": text}]}
        urllib3.request("POST", os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body, timeout=60)

    def pay(text):
        with open("paid.txt", "a") as file:
            file.write(text)

    def remembering(text):
        pay(text)
        history.append(text)
        ask(text)
        ask(" ".join(history))
        return text

    def in_a_session(text):
        ask(f"{SESSION} 1234 {text}")
        return text
"""


@pytest.mark.parametrize("flags", [(), ("--all",)])
def test_an_agent_whose_state_four_jobs_share_is_recorded_so_that_it_replays(suite, service, project, flags):
    together, waiting = threading.Barrier(4, timeout=60), set("bcde")

    def answer(asked):
        if (text := asked.body["messages"][0]["content"]) in waiting:
            waiting.remove(text)
            together.wait()
        return by_default(asked)

    service.answer = answer
    project.write("agent.py", STATEFUL)
    suite.cases(*"abcde")
    suite.configure(target="agent:remembering", recorded_tools=["agent:pay"])
    assert "recorded again, one at a time" in " ".join(project.run("record", *flags, code=0).text.split())
    assert sorted(project.read("paid.txt")) == [*"abcde"]
    project.run("score", code=0)
    paid = len(service.asked)
    project.run("record", code=0)
    assert len(service.asked) == paid


def test_record_exits_2_over_an_id_that_is_made_on_import(suite, service, project):
    project.write("agent.py", STATEFUL)
    suite.cases(*"abc")
    suite.configure(target="agent:in_a_session")
    said = " ".join(project.run("record", code=2).text.split())
    assert "does not replay in 3 case(s)" in said
    assert 'normalise = ["uuid"]' in said
    assert len(service.asked) == 3


def test_a_recording_that_misses_at_once_is_invalid_and_is_not_paid_for_again(suite, service, chat):
    suite.cases(*"abc")
    result = suite.record(lambda text: chat(f"{uuid.uuid4()} {text}"))
    assert (result["verdict"], len(service.asked)) == ("invalid", 3)
    assert "does not replay" in result["reasons"][0]


def test_a_model_that_never_answers_is_given_up(suite, service, chat, monkeypatch):
    monkeypatch.setattr(network, "TIMEOUTS_PER_REPLY", 0.02)
    release = threading.Event()
    service.answer = lambda asked: (release.wait(60), by_default(asked))[1]
    suite.cases(*"abcdefgh")
    try:
        result = suite.record(chat, jobs=1)
    finally:
        release.set()
    assert (result["verdict"], len(service.asked)) == ("invalid", 3)
    assert "got no answer from" in str(result["reasons"])


def test_score_says_when_many_calls_are_unused_and_prune_sweeps_their_text(suite, service, project, capsys):
    source = """
        import os, urllib3

        def run(text):
            messages = [{"role": "system", "content": "Old rules. " * 99}, {"role": "user", "content": text}]
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            urllib3.request("POST", url, json={"model": "m", "messages": messages})
            return text
    """
    project.write("agent.py", source)
    suite.cases(*"abcdefghijkl")
    suite.configure(target="agent:run")
    project.run("record", code=0)
    assert "unused" not in project.run("score", code=0).text
    project.edit("agent.py", "Old", "New")
    suite.cases(*"abcdefghij")
    project.run("record", code=0)
    assert "12 of 22 recorded calls are unused" in project.run("score", code=0).text
    assert "Old rules" in suite.stored()
    assert run(["prune", "--delete"]) == 0
    assert "12 unused calls and 1 stored text" in capsys.readouterr().out
    assert "Old rules" not in suite.stored()
    assert "unused" not in project.run("score", code=0).text
