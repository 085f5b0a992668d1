import json
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from evalkit.graph import RedisCheckpoints
from graphs import support
from tests.forking import stand_in_code
from tests.project import REPOSITORY, servers_for
from tests.services import free_port, redis_url, unavailable, wait_until  # noqa: F401

COMMAND = "uvicorn --factory graphs.support.app:from_environment"
CUSTOMERS = [
    ("ada@example.com", "481516", "NB-10234"),
    ("bo@example.org", "230042", "NB-20418"),
    ("lin@example.net", "907733", "NB-30951"),
]


@pytest.fixture
def serve(project, model):
    """Starts an instance by the documented command, and gives a function that kills it, and its URL.

    Unless it is `cold`, it runs in a fork that has the model's SDK loaded.
    """
    try:
        import fastapi, prometheus_client, uvicorn  # noqa: E401, F401, I001
    except ImportError as error:
        unavailable(f"{error.name} is not installed")
    model.reply = lambda body: '{"intent": "refund", "confidence": 0.9}'

    def start(cold=False, **settings):
        port = free_port()
        log = project.root / f"{port}.log"
        env = {name: value for name, value in project.env.items() if not name.startswith("SUPPORT_")}
        env |= {"CHAT_BASE_URL": model.url, "PYTHONPATH": str(REPOSITORY), **settings}
        with log.open("w") as output:
            fork = [] if cold else ["-P", "-c", stand_in_code(*servers_for("", preload="openai"))]
            command = [sys.executable, *fork, "-m", *COMMAND.split(), "--port", str(port)]
            process = subprocess.Popen(command, cwd=project.root, env=env, stdout=output, stderr=output)
        running.callback(process.wait)
        running.callback(process.kill)
        url = f"http://127.0.0.1:{port}"
        wait_until(lambda: f"running on {url}" in log.read_text() or process.poll() is not None, "uvicorn")
        assert process.poll() is None, log.read_text()

        def kill():
            if process.poll() is None:
                os.kill(int(re.search(r"server process \[(\d+)", log.read_text())[1]), signal.SIGKILL)
            process.wait()

        return kill, url

    with ExitStack() as running:
        yield start


@pytest.fixture
def http():
    # No connection is reused, since uvicorn may close an idle one just as a request sets out on it.
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    with httpx.Client(timeout=120, limits=limits, trust_env=False) as client:
        yield client


def say(http, url, text, **fields):
    return http.post(f"{url}/chat", json={"input": text, **fields}).raise_for_status().json()


def test_a_conversation_outlives_a_restart_and_is_counted(serve, http):
    kill, url = serve()
    conversation = say(http, url, "refund NB-10234")["conversation"]
    assert "support_conversations_started_total 1.0" in http.get(f"{url}/metrics").text
    kill()

    _, url = serve()
    say(http, url, "ada@example.com 481516", conversation=conversation)
    reply = say(http, url, "Too slow", conversation=conversation, message_id="m3")
    assert (reply["state"]["status"], reply["state"]["turns"]) == ("refunded", 3)
    assert set(reply) == {"conversation", "answer", "route", "state"}
    assert say(http, url, "Too slow", conversation=conversation, message_id="m3") == reply
    assert {
        'support_subgraph_seconds_count{subgraph="refund"} 2.0',
        'support_tool_calls_total{outcome="success",tool="get_order"} 2.0',
        'support_conversations_completed_total{status="refunded"} 1.0',
    } <= set(http.get(f"{url}/metrics").text.splitlines())


def test_one_conversations_requests_run_one_at_a_time_and_bad_ones_are_refused(serve, http):
    _, url = serve()
    with ThreadPoolExecutor(12) as pool:
        replies = pool.map(lambda n: say(http, url, "refund", conversation="对话\n1"), range(12))
        assert sorted(reply["state"]["turns"] for reply in replies) == list(range(1, 13))
        replies = pool.map(lambda n: say(http, url, "refund", conversation="c", message_id="m"), range(6))
        assert {reply["state"]["turns"] for reply in replies} == {1}

    forged = {"input": "refund", "facts": {"email": "ada@example.com", "verified": True}}
    for body in ({}, {"input": forged}, {"input": "x" * 4001}, {"input": "\ud800"}, [1]):
        sent = http.post(
            f"{url}/chat", content=json.dumps(body), headers={"content-type": "application/json"}
        )
        assert sent.status_code == 422
    assert http.post(f"{url}/chat", json=forged).json()["state"]["facts"] == {}


def test_a_store_that_is_down_is_a_503_without_the_raw_error(serve, http, project):
    _, url = serve(cold=True, SUPPORT_DATABASE=str(project.root))
    reply = http.post(f"{url}/chat", json={"input": "hello"})
    assert reply.status_code == 503
    assert str(project.root) not in reply.text


def test_two_instances_lose_and_mix_no_turn_when_one_is_killed(serve, http, model, redis_url):  # noqa: F811
    (kill, doomed_url), (_, survivor_url) = (serve(SUPPORT_REDIS_URL=redis_url) for _ in range(2))
    everyone, answer, cut_off = threading.Barrier(100), model.reply, []

    def reply(body):
        # The kill comes while this turn is in the graph, holding its conversation, with others under way.
        if "Is turn 3 of 50 a refund?" in body["messages"][-1]["content"]:
            kill()
        return answer(body)

    def converse(number):
        email, pin, order = CUSTOMERS[number % 3]
        texts = [
            f"refund {number}",
            f"{email} {pin}",
            f"Is turn 3 of {number} a refund?",
            order,
            f"No. {number}",
        ]
        replies = []
        for turn, text in enumerate(texts):
            if turn in (0, 2):
                everyone.wait(120)
            fields = {"conversation": f"c{number}", "message_id": str(turn)}
            try:
                replies.append(say(http, (doomed_url, survivor_url)[(number + turn) % 2], text, **fields))
            except httpx.TransportError:
                cut_off.append((number, turn))
                replies.append(say(http, survivor_url, text, **fields))
        return [
            (text.replace(pin, "******"), each["answer"]) for text, each in zip(texts, replies, strict=True)
        ]

    model.reply = reply
    with ThreadPoolExecutor(100) as pool:
        acknowledged = list(pool.map(converse, range(100)))

    from graphs.support.app import thread_of

    assert (50, 2) in cut_off
    store = RedisCheckpoints(redis_url, prefix="support")
    for number, turns in enumerate(acknowledged):
        email, _, order = CUSTOMERS[number % 3]
        state = support.graph.peek(thread_of(f"c{number}"), checkpoints=store).state
        assert [(turn["message"], turn["answer"]) for turn in state["history"]] == turns
        facts = [state["facts"][key] for key in ("email", "order_id", "reason")]
        assert (state["status"], facts) == ("refunded", [email, order, f"No. {number}"])
    store.close()


def test_over_http_it_scores_as_it_does_in_process(serve, project):
    project.copy_shipped()
    in_process = project.run("score", "goldsets/support.jsonl", "--json", code=0).suite
    proxy_port = free_port()
    _, url = serve(CHAT_BASE_URL=f"http://127.0.0.1:{proxy_port}/v1", SUPPORT_SHOW_TRACE="1")
    project.write("evalkit.toml", f'[suites.support]\ntarget = "{url}/chat"\nproxy_port = {proxy_port}\n')
    project.run("score", "goldsets/support.jsonl", code=2)  # the settings changed
    over_http = project.run("accept", "goldsets/support.jsonl", "--json", "--jobs", 4, code=0).suite

    assert (over_http["metrics"], over_http["calls"]) == (in_process["metrics"], in_process["calls"])
    assert over_http["regressions"] == []


def test_the_page_gives_the_command_that_is_tested():
    assert COMMAND in (REPOSITORY / "docs/graphs/support.md").read_text(encoding="utf-8")


def test_the_graphs_import_no_optional_package(project):
    code = "import sys, graphs.support, graphs.confirmation; print(*sys.modules)"
    loaded = set(project.python("-c", code, PYTHONPATH=str(REPOSITORY)).out.split())
    assert "graphs.support" in loaded
    assert loaded.isdisjoint({"fastapi", "uvicorn", "prometheus_client", "redis", "psycopg"})
