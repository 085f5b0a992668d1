"""A forked worker's calls are its case's, and `record` says when a child process keeps it from replaying."""

import json
import sys

import pytest

from tests.guard.kit import Listener, needs_kernel

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the agent forks")

KEY = "Zq7xK2mP9v" + "Lw4Rt8Yb3N" + "Hn5cV8bT1x" + "Qe6Ws2Ud9J"  # too long to need a slow fingerprint
AGENT = """
import json, multiprocessing, os, socket, subprocess, sys, time, urllib.request
from concurrent.futures import ProcessPoolExecutor

def ask(text):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
    headers = {"x-api-key": open("key").read()}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]

def pool():
    return ProcessPoolExecutor(2, multiprocessing.get_context("fork"))

def in_workers(text):
    with pool() as workers:
        list(workers.map(ask, [f"{text} {open('key').read()}", "again", "again"]))
    return ask(text)

def refund(text):
    return text

def with_tool(text):
    with pool() as workers:
        workers.submit(refund, text).exception()
    return text

POOL = pool()

def in_one_pool(text):
    return POOL.submit(ask, text).result()

def with_child(text):
    subprocess.run([sys.executable, "-S", "-c", open("child").read()])
    return ask(text)

def with_server(text):
    child = subprocess.Popen([sys.executable, "-S", "-c", open("child").read()])
    for _ in range(1000):
        try:
            socket.create_connection(("127.0.0.1", int(open("port").read()))).close()
            break
        except OSError:
            time.sleep(0.01)
    child.wait()
    return ask(text)
"""


def write(project, target, settings=""):
    project.write("agent.py", AGENT)
    project.write("key", KEY)
    project.goldset("suite", [{"id": each, "input": each, "expected": {"answer": each}} for each in "ab"])
    project.write("evalkit.toml", f'[suites.suite]\ntarget = "agent:{target}"\n{settings}')


def test_a_workers_calls_are_recorded_counted_and_kept(project, service):
    write(project, "in_workers", 'metrics = ["answer_match", "tokens"]')
    project.run("record", code=0)
    project.run("record", "--all", code=0)
    assert len(service.asked) == 16
    stored = {name: data for name, data in project.files().items() if name.startswith("cassettes")}
    assert KEY not in str(stored)
    usage = json.loads(project.read("cassettes/suite/a.json"))["calls"][0]["response"]["body"]["usage"]
    each = usage["prompt_tokens"] + usage["completion_tokens"]
    suite = project.run("score", "--json", code=0).suite
    assert (suite["calls"]["replayed"], suite["metrics"]["tokens"]["value"]) == (8, 4 * each)
    project.run("prune", "--delete", code=0)
    assert stored.items() <= project.files().items()
    assert len(service.asked) == 16


def test_a_workers_failed_call_is_not_stored(project, service):
    write(project, "in_workers")
    service.answer = lambda asked: (402, {}, {"error": {"message": "no credit"}})
    assert "no credit" in project.run("record", code=2).text
    assert not list(project.root.glob("cassettes/suite/*.json"))


def test_a_pool_that_outlives_its_case_cannot_charge_it_for_the_next(project, service):
    write(project, "in_one_pool")
    assert "must be started by the case" in project.run("record", code=2).text


def test_a_recorded_tool_in_a_worker_is_refused(project):
    write(project, "with_tool", 'recorded_tools = ["agent:refund"]')
    assert "a worker process cannot record" in project.run("record", code=2).text


@needs_kernel
def test_a_traced_tool_cannot_run_unseen_in_a_worker(project):
    write(project, "with_tool")
    project.edit("agent.py", "def refund", "from evalkit.graph import tool\n@tool\ndef refund")
    project.goldset("suite", [{"id": "a", "input": "a", "expected": {"forbidden": ["refund"]}}])
    assert 'ran the tool "refund" in a worker process' in project.run("score", code=2).out


def test_record_fails_if_a_child_connects(project, service):
    write(project, "with_child")
    with Listener() as listener:
        project.write("child", f"import socket; socket.socket().connect_ex(('127.0.0.1', {listener.port}))")
        assert f'allow_hosts = ["127.0.0.1:{listener.port}"]' in project.run("record", code=2).text
    assert (project.root / "cassettes/suite/b.json").exists()


@needs_kernel
def test_record_passes_if_the_agent_connects_to_its_childs_server(project, service):
    write(project, "with_server")
    with Listener() as listener:
        project.write("port", str(listener.port))
    server = "s = socket.socket(); s.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)"
    server += f"; s.bind(('127.0.0.1', {listener.port}))"
    project.write("child", f"import socket, time; {server}; time.sleep(0.05); s.listen(); s.accept()")
    project.run("record", code=0)
    project.run("score", code=0)
