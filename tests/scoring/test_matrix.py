"""`evalkit matrix`, against scripted servers on loopback."""

import json
import shutil
from importlib.util import find_spec
from math import comb
from urllib.request import Request as HttpRequest
from urllib.request import urlopen

import numpy as np
import pytest

from evalkit.api.matrix import as_variant
from evalkit.core.errors import CassetteMiss
from evalkit.providers.request import Request
from evalkit.replay.network import Network
from evalkit.replay.player import Player
from evalkit.replay.store import CassetteStore
from evalkit.replay.swap import Swap
from evalkit.settings.project import load_project
from tests import fake_model
from tests.fake_model import FakeModel
from tests.project import Project
from tests.services import free_port, program, unavailable

MARKUP = "</title></svg><img src=x onerror=alert(1)>"
AGENT = """
    import json, os, urllib.request

    PREFIX = os.environ.get("PREFIX", "")

    def post(path, body):
        headers = {"content-type": "application/json", "x-api-key": "hard-coded-0123456789"}
        headers["authorization"] = "Bearer " + os.environ["OPENAI_API_KEY"]
        url = os.environ["OPENAI_BASE_URL"] + path
        request = urllib.request.Request(url, json.dumps(body).encode(), headers)
        return json.load(urllib.request.urlopen(request))

    def run(text):
        post("/embeddings", {"model": "embedder", "input": text})
        body = {"model": "big", "messages": [{"role": "user", "content": PREFIX + text}]}
        return {"route": post("/chat/completions", body)["choices"][0]["message"]["content"]}

    def own(text):
        from evalkit import OpenAIChatModel
        return {"route": OpenAIChatModel("big").complete(text).text}

    def silent(text):
        return {"route": "yes"}
"""
SUITE = """
[prices]
big = { input = 10, output = 50 }
small = { input = 1 }
embedder = { input = 0 }
[suites.s]
target = "agent:run"
"""
VARIANTS = f"""
[suites.s.variants.big]
[suites.s.variants.small]
model = "small"
[suites.s.variants."{MARKUP}"]
model = "unpriced"
env = {{ PREFIX = "Say: " }}
"""
WRONG = {"big": {0}, "small": set(range(1, 11)), "unpriced": {0, 1, 2}}


def reply(body):
    return "no" if int(body["messages"][-1]["content"].split()[-1]) in WRONG[body["model"]] else "yes"


def build(project, variants, cases=12):
    project.write("agent.py", AGENT)
    project.goldset(
        "s", [{"id": f"c{at}", "input": f"n {at}", "expected": {"route": "yes"}} for at in range(cases)]
    )
    project.write("evalkit.toml", SUITE + variants)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("matrix"))
    build(project, "")
    with FakeModel() as model:
        model.reply = reply
        project.env["OPENAI_BASE_URL"] = model.url
        project.run("record", code=0, OPENAI_API_KEY=model.key)
        project.run("accept", code=0)
        project.write("evalkit.toml", SUITE + VARIANTS)
        before = project.files()
        model.requests.clear()
        done = project.run(
            "matrix", "s", "--record", "--json", "--html", "m.html", code=0, OPENAI_API_KEY=model.key
        )
    return project, before, model.requests, done.json["variants"]


@pytest.fixture
def copy(project, recorded):
    shutil.copytree(recorded[0].root, project.root, dirs_exist_ok=True)
    project.env = dict(recorded[0].env)
    return project


def test_only_what_differs_is_recorded_and_the_suite_is_untouched(recorded):
    project, before, requests, _ = recorded
    assert [body["model"] for body in requests] == ["small"] * 12 + ["unpriced"] * 12
    assert all(body["messages"][0]["content"].startswith("Say: ") for body in requests[12:])
    assert before.items() <= project.files().items()
    project.run("score", code=0, CI="true")


def test_the_figures(recorded):
    project, _, _, variants = recorded
    assert [each["name"] for each in variants] == ["big", "small", MARKUP]
    big, small, third = (each["metrics"]["routing_accuracy"] for each in variants)
    assert [big["value"], small["value"], third["value"]] == pytest.approx([11 / 12, 2 / 12, 9 / 12])
    assert (big["low"], big["high"]) == pytest.approx((0.6461, 0.9851), abs=1e-4)  # Wilson
    assert (small["worse"], small["better"], big["p_value"]) == (10, 1, None)
    mcnemar = 2 * (comb(11, 0) + comb(11, 1)) / 2**11
    assert [small["p_value"], third["p_value"]] == pytest.approx([2 * mcnemar, 0.5])  # Holm
    files = (project.root / "cassettes/s").glob("*.json")
    waits = [sum(call["latency"] for call in json.loads(path.read_text())["calls"]) for path in files]
    assert list(variants[0]["latency"].values()) == pytest.approx(np.percentile(waits, [50, 95]))
    assert [each["cost_per_1000"] for each in variants] == [pytest.approx(0.2), pytest.approx(0.01), None]


def test_a_variant_that_did_not_run_whole_has_no_figures(copy):
    (copy.root / "cassettes/_variants/s/small/c3.json").unlink()
    copy.edit("evalkit.toml", 'model = "unpriced"', 'model = "unpriced"\ntarget = "agent:silent"')
    big, small, third = copy.run("matrix", "s", "--json", code=2).json["variants"]
    assert big["metrics"]
    assert (small["metrics"], small["cost_per_1000"], third["metrics"]) == ({}, None, {})
    assert '"c3"' in small["problem"]
    assert "changed nothing" in third["problem"]


def test_prune_keeps_what_variants_play_and_drops_a_variant_that_is_gone(copy):
    copy.write(
        "evalkit.toml",
        SUITE
        + '[suites.s.variants.old]\ntarget = "agent:run"\n'
        + '[suites.s.variants.small]\ntarget = "agent:run"\nmodel = "small"',
    )
    copy.edit("evalkit.toml", '[suites.s]\ntarget = "agent:run"', '[suites.s]\ntarget = "agent:silent"')
    before = copy.files()
    assert "Deleted 12 unused calls" in copy.run("prune", "--delete", code=0).out
    assert all("onerror" in name for name in before.keys() - copy.files().keys())
    assert "0.167" in copy.run("matrix", "s", code=0).out


@pytest.mark.parametrize("target", ["agent:run", "agent:own"])
def test_another_host_gets_only_the_key_that_env_names(project, model, monkeypatch, target):
    seen, handle = [], fake_model._Handler.do_POST

    def spy(handler):
        seen.append((handler.server.model, handler.headers["authorization"], handler.headers["x-api-key"]))
        handle(handler)

    monkeypatch.setattr(fake_model._Handler, "do_POST", spy)
    with FakeModel() as other:
        moved = f'target = "{target}"\nbase_url = "{other.url}"\n'
        keyed = 'model = "small"\nenv = { OPENAI_API_KEY = "${OTHER_KEY}" }'
        build(project, f"[suites.s.variants.a]\n{moved}[suites.s.variants.b]\n{moved}{keyed}", cases=1)
        project.run("record", "--target", target, code=0)
        project.run("matrix", "s", "--record", code=0, OTHER_KEY="other-key-0123456789abcdef")
    assert [each[1:] for each in seen if each[0] is other] == [
        (None, None),
        ("Bearer other-key-0123456789abcdef", None),
    ]
    assert [body["model"] for body in other.requests] == ["big", "small"]
    assert not any(b"other-key" in content for content in project.files().values())


def test_a_streaming_sdk_is_moved_and_the_judge_is_not(project, model):
    project.write(
        "agent.py",
        """
        from openai import AsyncOpenAI

        async def run(text):
            messages = [{"role": "user", "content": text}]
            async with AsyncOpenAI() as client:
                stream = await client.chat.completions.create(model="big", messages=messages, stream=True)
                return "".join([chunk.choices[0].delta.content async for chunk in stream])

        def judged(case, outcome):
            from evalkit import OpenAIChatModel
            return float(OpenAIChatModel("judge").complete(outcome.output["answer"]).text == "moved")
        """,
    )
    project.goldset("s", [{"id": "c", "input": "hello", "expected": {"answer": "moved"}}])
    chunk = json.dumps({"choices": [{"index": 0, "delta": {"content": "moved"}, "finish_reason": "stop"}]})
    with FakeModel() as other:
        events = f"data: {chunk}\n\ndata: [DONE]\n\n".encode()
        other.reply = lambda body: (200, {"content-type": "text/event-stream"}, events)
        variant = f'[suites.s.variants.a]\nmodel = "small"\nbase_url = "{other.url}"'
        project.write("evalkit.toml", f'{SUITE}metrics = ["agent:judged"]\n{variant}')
        [found] = project.run("matrix", "s", "--record", "--json", code=0).json["variants"]
    assert [each["value"] for each in found["metrics"].values()] == [1]
    assert [[body["model"] for body in each.requests] for each in (other, model)] == [["small"], ["judge"]]
    assert found["cost_per_1000"] is None  # the stream gave no token counts


def test_a_service_behind_the_proxy_gets_the_model(project, model):
    port = free_port()

    def ask_the_proxy(path, body):
        asked = json.dumps({"model": "big", "messages": [{"role": "user", "content": "yes"}]}).encode()
        url, headers = f"http://127.0.0.1:{port}/v1/chat/completions", {"content-type": "application/json"}
        with urlopen(HttpRequest(url, asked, headers)) as response:
            return 200, {}, {"route": json.load(response)["choices"][0]["message"]["content"]}

    with FakeModel() as service:
        service.respond = ask_the_proxy
        variant = f'[suites.s.variants.a]\nmodel = "small"\ntarget = "{service.url}"'
        build(project, f"proxy_port = {port}\n{variant}", cases=1)
        [found] = project.run("matrix", "s", "--record", "--json", code=0).json["variants"]
    assert found["metrics"]["routing_accuracy"]["value"] == 1
    assert [body["model"] for body in model.requests] == ["small"]


def test_env_moves_neither_the_judges_address_nor_its_key(project, monkeypatch):
    env = 'env = { OPENAI_API_KEY = "other", OPENAI_BASE_URL = "http://127.0.0.1:2/v1" }'
    build(project, f'[suites.s.variants.a]\n{env}\n[judge]\nmodel = "judge"')
    monkeypatch.setenv("OPENAI_API_KEY", "own")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    suite = as_variant(load_project(project.root).suite("s"), "a")
    judge = suite.settings.judge
    assert (judge.base_url, suite.variant.judge_env[judge.api_key_env]) == ("http://127.0.0.1:1/v1", "own")


def swapped(tmp_path, url, body, headers=None, judging=False):
    player = Player(
        CassetteStore(tmp_path), Network(swap=Swap("new:1" if "/model/" in url else "new")), "case"
    )
    player.judging = judging
    request = player.swapped(
        Request.at("POST", f"http://localhost{url}", {"body": body}), None, headers or {}
    )[0]
    return (request.base_url + request.path).removeprefix("http://localhost"), request.body.get("model")


@pytest.mark.parametrize(
    ("url", "model", "expected"),
    [
        ("/v1/messages", "old", ("/v1/messages", "new")),
        ("/v1/responses", "old", ("/v1/responses", "new")),
        ("/api/chat", "old", ("/api/chat", "new")),
        ("/v1/embeddings", "old", ("/v1/embeddings", "old")),
        ("/v1/models/old:generateContent?alt=sse", None, ("/v1/models/new:generateContent?alt=sse", None)),
        ("/model/old%3A0/converse", None, ("/model/new%3A1/converse", None)),
        (
            "/deployments/old/chat/completions?api-version=1",
            None,
            ("/deployments/new/chat/completions?api-version=1", None),
        ),
    ],
)
def test_each_provider_names_the_model_in_its_own_place(tmp_path, url, model, expected):
    body = {"messages": [{}], "input": "a", "contents": [], "max_tokens": 1} | (
        {"model": model} if model else {}
    )
    assert swapped(tmp_path, url, body) == expected
    assert swapped(tmp_path, url, body, judging=True) == (url, model)


def test_a_signed_request_is_refused(tmp_path):
    with pytest.raises(CassetteMiss, match="signed request"):
        swapped(tmp_path, "/model/old/converse", {"messages": []}, {"authorization": "AWS4-HMAC-SHA256 x"})


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        ("", "has no variants"),
        ('[suites.s.variants.a]\nbase_url = "localhost:8080"', "no base URL"),
        ('[suites.s.variants.a]\nenv = { PREFIX = "${UNSET_PREFIX}" }', "UNSET_PREFIX, which is not set"),
        ('[suites.s.variants.a]\nmodel = "m"\ntarget = "http://127.0.0.1:1/"', "proxy_port"),
    ],
)
def test_bad_settings(project, variants, message):
    build(project, variants)
    assert message in project.run("matrix", "s", code=2).text


def test_the_page_keeps_names_as_text_and_plots_an_unknown_cost_apart(recorded):
    if find_spec("playwright") is None:
        unavailable("the playwright package is not installed")
    from playwright.sync_api import sync_playwright

    noise = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        for event in ("dialog", "console", "pageerror"):
            page.on(event, lambda what: noise.append(what))
        page.goto((recorded[0].root / "m.html").as_uri())
        plot = page.locator(".plot").first
        big, small, unknown = (each.bounding_box() for each in plot.locator("circle").all())
        assert small["x"] < big["x"] < plot.locator("rect").bounding_box()["x"] < unknown["x"]
        assert big["y"] < unknown["y"] < small["y"]
        assert MARKUP in page.inner_text("main")
        assert (page.locator("img").count(), noise) == (0, [])
