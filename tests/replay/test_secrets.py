"""No credential reaches a file, and hiding them neither merges prompts nor breaks a replay."""

import base64
import json
import re

import httpx
import openai
import pytest
import requests

from tests.replay.service import by_default

pytestmark = pytest.mark.usefixtures("quick_fingerprints")

KEY = "Zq7xK2mP9v" + "Lw4Rt8Yb3N"


def echo_all(asked):
    authorization = asked.headers.get("authorization", "")
    if authorization.startswith("Basic "):
        authorization += " " + base64.b64decode(authorization[6:]).decode()
    echoed = {**asked.headers, "authorization": authorization, "content-type": ""}
    return {"say": "hello", "echo": [asked.path, *echoed.values(), asked.content.decode("latin-1")]}


PLACES = {
    "bearer": lambda url, key: requests.get(url, headers={"Authorization": f"Bearer {key}"}),
    "header in bytes": lambda url, key: requests.get(url, headers={b"X-Api-Key": key.encode()}),
    "key header": lambda url, key: httpx.get(url, headers={"X-Api-Key": key}),
    "cookie": lambda url, key: requests.get(url, cookies={"theme": "dark", "sid": key}),
    "userinfo": lambda url, key: httpx.get(url.replace("//", f"//me:{key}@")),
    "basic user": lambda url, key: httpx.get(url, auth=(key, "api_token")),
    "query": lambda url, key: requests.get(url, params={"q": "x", "api_key": key}),
    "vague query": lambda url, key: requests.get(url, params={"key": key}),
    "form": lambda url, key: requests.post(url, data={"client_secret": key, "q": "x"}),
    "json": lambda url, key: httpx.post(url, json={"auth": {"password": key}}),
    "multipart": lambda url, key: requests.post(url, data={"api_key": key}, files={"f": b"\xff"}),
}


def everything_in(suite):
    stored = suite.stored()
    return stored + "".join(
        base64.b64decode(each).decode("latin-1") for each in re.findall(r'"base64": "(.*?)"', stored)
    )


@pytest.mark.parametrize("place", PLACES)
def test_a_tools_key_is_hidden_and_its_loss_is_a_miss(suite, service, place):
    service.answer = echo_all
    suite.round_trip(lambda text: PLACES[place](service.url, KEY).json()["say"])
    assert KEY not in everything_in(suite)
    result = suite.score(lambda text: PLACES[place](service.url, "").json()["say"])
    assert result["verdict"] == "invalid"
    assert "must come from an environment variable" in result["reasons"][0] or place == "multipart"


@pytest.mark.parametrize("place", ["query", "form", "json", "multipart"])
def test_a_key_that_only_its_name_in_the_request_gives_away_is_hidden(suite, service, place):
    service.answer = lambda asked: {"say": "hello"}
    suite.round_trip(lambda text: PLACES[place](service.url, KEY).json()["say"])
    assert KEY not in everything_in(suite)


def test_a_key_from_the_environment_is_hidden_in_a_path_and_a_base_url(suite, service, ask, monkeypatch):
    monkeypatch.setenv("TOOL_TOKEN", KEY)

    def agent(text):
        requests.get(f"{service.url}/hooks/{KEY}/send")
        client = openai.OpenAI(base_url=f"{service.url}/{KEY}/v1", api_key="x")
        return client.responses.create(model="m", input=text).output_text

    suite.round_trip(agent)
    assert KEY not in suite.stored()


def test_a_key_that_the_agent_loads_into_the_environment_is_hidden(suite, service, monkeypatch):
    def agent(text):
        monkeypatch.setenv("RATES_API_KEY", KEY)  # as load_dotenv() does
        return requests.get(f"{service.url}/v6/{KEY}/latest").json()["say"]

    service.answer = lambda asked: {"say": "hello"}
    suite.record(agent)
    assert KEY not in suite.stored()
    monkeypatch.delenv("RATES_API_KEY")
    assert suite.score(agent)["verdict"] == "pass"


@pytest.mark.parametrize("stream", [False, True])
def test_a_key_that_the_model_echoes_is_hidden_in_the_cassette_alone(suite, service, stream):
    seen = set()

    def agent(key):
        def run(text):
            client = openai.OpenAI(api_key=key, organization="acme")
            messages = [{"role": "user", "content": f"{text} {key} of {client.organization}."}]
            reply = client.chat.completions.create(model="m", messages=messages, stream=stream)
            parts = [each.choices[0].delta for each in reply] if stream else [reply.choices[0].message]
            seen.add("".join(part.content or "" for part in parts))
            return text

        return run

    suite.round_trip(agent(KEY))
    assert seen == {f"hello {KEY} of acme."}
    assert KEY[1:4] not in suite.stored()


@pytest.mark.parametrize("field", ["access_token", "ticket"])
def test_a_login_works_live_and_leaves_nothing_behind(suite, service, field):
    def answer(asked):
        if asked.path == "/login":
            headers = {"set-cookie": f"sid={KEY[::-1]}; Path=/", "openai-organization": "acme-1234-5678"}
            return 200, headers, {field: KEY}
        is_in = (asked.headers["authorization"], asked.headers["cookie"]) == (
            f"Bearer {KEY}",
            f"sid={KEY[::-1]}",
        )
        return {"say": "hello"} if is_in else (401, {}, {})

    def agent(text):
        with requests.Session() as session:
            token = session.post(f"{service.url}/login").json()[field]
            return session.get(
                f"{service.url}/of/{token}", headers={"Authorization": f"Bearer {token}"}
            ).json()["say"]

    service.answer = answer
    suite.round_trip(agent)
    assert not [each for each in (KEY, KEY[::-1], "acme") if each in suite.stored()]


@pytest.mark.parametrize("status", [400, 401])
@pytest.mark.parametrize("padding", [0, 295])
def test_an_error_message_gives_no_key_away(suite, service, status, padding):
    service.answer = lambda asked: (status, {}, {"error": {"message": f"{'x' * padding} Bad key {KEY}"}})
    result = suite.record(lambda text: openai.OpenAI(api_key=KEY).responses.create(model="m", input=text))
    assert str(status) in json.dumps(result)
    assert KEY[:3] not in json.dumps(result) + suite.stored()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("key=red", "key=blue"),
        ("See /docs?token=first", "See /docs?token=second"),
        ('Review {"password": "hunter2"}', 'Review {"password": "letmein"}'),
        ("sk-learn-compatible-estimators", "sk-learn-compatible-transformers"),
        ("Sort by customer_full_name", "Sort by customer_home_town"),
    ],
)
def test_ordinary_prompts_keep_their_own_keys(suite, ask, monkeypatch, one, other):
    monkeypatch.setenv("SORT_KEY", "customer_full_name")
    monkeypatch.setenv("OTHER_KEY", "customer_home_town")
    suite.round_trip(lambda text: ask(f"{one} {text}"))
    assert "REDACTED" not in suite.stored()
    assert suite.score(lambda text: ask(f"{other} {text}"))["verdict"] == "invalid"


def test_what_only_a_live_header_shows_does_not_change_later_keys(suite, service, ask):
    service.answer = lambda asked: (200, {"openai-organization": "acme-corporation"}, by_default(asked))
    suite.round_trip(lambda text: ask(f"{ask(text)} from acme-corporation"))


def test_a_key_that_only_a_later_header_gives_away_still_replays(suite, service):
    def agent(path):
        def run(text):
            requests.get(f"{service.url}/{path}/status")
            return requests.get(f"{service.url}/{text}", headers={"X-Api-Key": KEY}).text

        return run

    suite.round_trip(agent(KEY))
    assert KEY not in suite.stored()
    assert suite.score(agent("an-ordinary-path"))["verdict"] == "invalid"
