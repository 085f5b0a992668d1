import json
import threading
import time
from itertools import pairwise

import pytest

from tests.fake_model import completion

AGENT = """
    import functools, os
    from concurrent.futures import ThreadPoolExecutor
    from urllib3 import request

    def ask(text):
        body = {"model": "fake-model", "messages": [{"role": "user", "content": text}]}
        reply = request("POST", os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body, retries=False)
        return reply.json()["choices"][0]["message"]["content"]

    def fan_out(text):
        with ThreadPoolExecutor(6) as pool:
            return " ".join(pool.map(ask, [f"{text} {part}" for part in range(6)]))

    @functools.cache
    def cautious(text):
        try:
            return ask(text)
        except Exception:
            return "sorry"
"""
PRICES = '[prices]\n"fake-model" = { input = 1000.0, output = 5000.0 }\n'  # 0.02 a call


def suite(project, cases, target="ask", names=("s",), prices=""):
    project.write("agent.py", AGENT)
    project.write(
        "evalkit.toml", prices + "".join(f'[suites.{n}]\ntarget = "agent:{target}"\n' for n in names)
    )
    for name in names:
        rows = [
            {"id": f"c{n}", "input": f"{name}{n}", "expected": {"answer": f"{name}{n}"}} for n in range(cases)
        ]
        project.goldset(name, rows)


def echo(body):
    return body["messages"][-1]["content"]


def test_jobs_bound_the_calls_in_flight_when_a_case_fans_out(project, model):
    suite(project, 3, "fan_out")
    flying, seen, three = [], [], threading.Barrier(3, timeout=60)

    def reply(body):
        flying.append(body)
        seen.append(len(flying))
        three.wait()
        time.sleep(0.05)  # room for a fourth to arrive
        flying.pop()
        return echo(body)

    model.reply = reply
    project.run("record", "--jobs", 3, code=0)
    assert (len(seen), max(seen)) == (18, 3)


def test_the_rate_counts_retries_and_its_waits_are_no_latency(project, model):
    suite(project, 4)
    arrivals = []

    def reply(body):
        arrivals.append(time.monotonic())
        return (429, {"retry-after": "0"}, {}) if len(arrivals) in (2, 3) else echo(body)

    model.reply = reply
    project.run("record", "--max-rate", 60, "--timeout", 2, code=0)
    assert len(arrivals) == 6
    assert arrivals[-1] - arrivals[0] > 4.5  # five gaps of a second, and four without the retries' turn
    latencies = [json.loads(project.read(f"cassettes/s/c{n}.json"))["calls"][0]["latency"] for n in range(4)]
    assert sum(latencies) < 2  # with the waits it would be 3 or more


def test_one_retry_after_holds_back_every_job(project, model):
    suite(project, 6)
    arrivals = []

    def reply(body):
        arrivals.append(time.monotonic())
        return (429, {"retry-after": "2"}, {}) if len(arrivals) == 2 else echo(body)

    model.reply = reply
    project.run("record", "--jobs", 4, "--max-rate", 120, code=0)
    assert [later - earlier for earlier, later in pairwise(arrivals)][1] >= 2


@pytest.mark.parametrize("limit", [("--max-calls", 3), ("--max-tokens", 25), ("--max-cost", 0.06)])
def test_a_limit_stops_new_calls_and_the_next_run_goes_on(project, model, limit):
    suite(project, 5, "cautious", prices=PRICES)
    stopped = project.run("record", "--jobs", 1, *limit, code=2)
    assert f"{limit[0]} {limit[1]} was reached" in stopped.out
    assert len(model.requests) == len(list(project.root.glob("cassettes/s/c*.json"))) == 3
    finished = project.run("record", "--json", *limit, code=0)
    assert "s: 2 of 5 case(s) need the model" in finished.err
    assert finished.suite["calls"] == {"replayed": 3, "live": 2, "missed": 0}
    assert finished.suite["metrics"]["answer_match"]["value"] == 1  # the count left no "sorry" in the cache


def test_max_calls_is_exact_over_jobs_suites_and_retries(project, model):
    suite(project, 2, "fan_out", names=("a", "b"))
    model.reply = lambda body: (503, {"retry-after": "0"}, {}) if len(model.requests) == 1 else echo(body)
    project.run("record", "--jobs", 8, "--max-calls", 17, code=2)
    assert len(model.requests) == 17


@pytest.mark.parametrize("command", ["score", "accept"])
def test_limits_hold_live_and_a_stopped_run_is_never_green(project, model, command):
    suite(project, 5, "cautious")
    project.run(command, "--live", "--max-calls", 4, code=2)
    assert len(model.requests) == 4
    assert not (project.root / "reports").exists()


def test_an_unknown_price_is_refused_before_any_call(project, model):
    suite(project, 2)
    assert 'price of "fake-model"' in project.run("record", "--max-cost", 100, code=2).out
    assert not model.requests


def test_a_reply_without_usage_is_not_taken_as_free(project, model):
    suite(project, 3)
    model.reply = lambda body: (200, {}, completion(echo(body)) | {"usage": None})
    assert "did not report its tokens" in project.run("record", "--max-tokens", 1000, code=2).out
    assert len(model.requests) == 1


@pytest.mark.parametrize("limit", [("--max-rate", 0), ("--max-cost", "nan"), ("--max-calls", -1)])
def test_a_limit_that_means_nothing_is_refused(project, limit):
    assert limit[0] in project.run("record", *limit, code=2).err


def test_a_dry_run_only_counts(project, model):
    suite(project, 3)
    assert project.run("record", "--dry-run", code=0).out == "s: up to 3 of 3 case(s) need the model\n"
    project.run("record", code=0)
    project.edit("goldsets/s.jsonl", '"input": "s1"', '"input": "other"')
    before = project.files()
    counted = project.run("record", "--dry-run", "--json", code=0).json
    assert counted["suites"] == [{"name": "s", "cases": 3, "need_model": 1, "exact": True}]
    assert "up to 3" in project.run("record", "--dry-run", "--all", code=0).out
    assert (project.files(), len(model.requests)) == (before, 3)
    project.write("agent.py", "def")
    assert "does not import" in project.run("record", "--dry-run", code=2).text
