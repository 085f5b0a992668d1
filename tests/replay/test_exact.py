"""Requests that differ never share a recording, and hiding their credentials does not stop a replay."""

import itertools
import json
import os
from base64 import urlsafe_b64encode

import httpx
import pytest
import requests

from evalkit.core.scrubber import PLACEHOLDER
from evalkit.providers.request import Request
from evalkit.replay.matcher import Matcher
from tests.replay.service import by_default

pytestmark = pytest.mark.usefixtures("quick_fingerprints")

KEY, OTHER_KEY = "Zq7xK2mP9v" + "Lw4Rt8Yb3N", "Hn5cV8bT1x" + "Qe6Ws2Ud9J"


def get(url, **options):
    return httpx.get(url, **options)


def jwt(**claims):
    parts = [{"alg": "HS256"}, claims, {"signed": claims}]
    return ".".join(urlsafe_b64encode(json.dumps(each).encode()).decode().rstrip("=") for each in parts)


# Each sends a value, and has the one that is recorded and one that must miss.
DIFFERENCES = {
    "organisation": (lambda url, value: get(url, params={"org_id": value}), "acme", "globex"),
    "object's key": (lambda url, value: get(url, params={"key": value}), "PLATFORM-1234", "PLATFORM-9999"),
    "cursor": (lambda url, value: get(url, params={"page_token": value}), KEY, OTHER_KEY),
    "cursor named token": (lambda url, value: get(url, params={"token": value}), KEY, OTHER_KEY),
    "no cursor": (lambda url, value: get(url, params={"token": value}), KEY, ""),
    "password": (lambda url, value: httpx.post(url, json={"password": value}), "right", "wrong"),
    "no password": (lambda url, value: httpx.post(url, json={"password": value}), "right", ""),
    "password in a form": (lambda url, value: requests.post(url, data={"password": value}), "a b&c", "a b&d"),
    "basic password": (lambda url, value: get(url, auth=("me", value)), "right", "wrong"),
    "key in a header": (lambda url, value: get(url, headers={"X-Api-Key": value}), KEY, OTHER_KEY),
    "bearer token": (lambda url, value: get(url, headers={"Authorization": f"Bearer {value}"}), KEY, "None"),
    "lasting JWT": (
        lambda url, value: get(url, headers={"Authorization": f"Bearer {jwt(iat=0, exp=10**8, role=value)}"}),
        "anon",
        "admin",
    ),
    "no key in a URL": (lambda url, value: get(url, params={"api_key": value}), KEY, ""),
    "no key in a body": (lambda url, value: httpx.post(url, json={"api_key": value}), KEY, None),
    "basic user": (lambda url, value: get(url, auth=(value, KEY)), "guest", "admin"),
    "basic key": (lambda url, value: get(url, auth=(value, "api_token")), KEY, OTHER_KEY),
    "tenant": (lambda url, value: get(url, headers={"X-Tenant": value}), "acme", "globex"),
    "cookie": (lambda url, value: requests.get(url, cookies={"locale": value}), "de", "fr"),
    "dropped authorisation": (
        lambda url, value: get(url, headers=value),
        {"Authorization": f"Bearer {KEY}"},
        {},
    ),
    "added authorisation": (
        lambda url, value: get(url, headers=value),
        {},
        {"Authorization": f"Bearer {KEY}"},
    ),
    "added parameter": (lambda url, value: get(f"{url}?api_key={KEY}{value}"), "", "&limit=1"),
    "date": (lambda url, value: httpx.post(url, json={"deliver": value}), "2026-02-01", "2027-03-08"),
}


@pytest.mark.parametrize("name", DIFFERENCES)
def test_requests_that_differ_do_not_share_a_recording(suite, service, name):
    send, recorded, other = DIFFERENCES[name]
    suite.configure(normalise=["date", "time"])
    service.answer = lambda asked: {"say": "hello"}
    suite.round_trip(lambda text: send(service.url, recorded).json()["say"])
    assert suite.score(lambda text: send(service.url, other).json()["say"])["verdict"] == "invalid"


def test_a_host_counts_but_not_a_port_on_loopback(suite, service):
    service.answer = lambda asked: {"say": "hello"}
    suite.round_trip(lambda text: get(service.url).json()["say"])
    assert (
        suite.score(lambda text: get(f"http://localhost:{service.port}").json()["say"])["verdict"] == "pass"
    )

    def key(url):
        return Matcher().key(Request.from_http("GET", url).with_headers([]))

    assert key("http://127.0.0.1:1/a") == key("http://[::1]:2/a")
    assert key("https://a.test/a") == key("https://a.test:443/a")
    assert (
        len({key(f"{host}/a") for host in ("https://a.test", "https://b.test", "https://a.test:8443")}) == 3
    )


def test_what_a_library_or_a_tracer_adds_does_not_count(suite, service):
    def agent(library, serial):
        headers = {"X-Tenant": "acme", "X-Request-Id": serial, "traceparent": serial, "User-Agent": serial}
        return lambda text: json.loads(
            library.post(service.url, json=[text], headers=headers).json()["sent"]
        )[0]

    suite.round_trip(agent(httpx, "1"))
    assert suite.score(agent(requests, "2"))["verdict"] == "pass"
    assert suite.calls()[0]["request"]["headers"] == {"content-type": "application/json", "x-tenant": "acme"}


SENDS_A_KEY = {
    "header": lambda url, key: requests.get(url, headers={"Authorization": f"Bearer {key}"} if key else {}),
    "basic": lambda url, key: requests.get(url, auth=("me", key)),
    "query": lambda url, key: requests.get(url, params={"api_key": key}),
    "path": lambda url, key: requests.get(f"{url}/{key}/rates"),
    "password": lambda url, key: requests.post(url, json={"password": key}),
}


@pytest.mark.parametrize("place", SENDS_A_KEY)
def test_a_key_from_a_variable_may_be_rotated_or_unset_but_not_swapped(suite, service, monkeypatch, place):
    def agent(variable):
        return lambda text: SENDS_A_KEY[place](service.url, os.getenv(variable)).json()["say"]

    service.answer = lambda asked: {"say": "hello"}
    monkeypatch.setenv("SHOP_TOKEN", KEY)
    monkeypatch.setenv("ADMIN_TOKEN", OTHER_KEY)
    suite.round_trip(agent("SHOP_TOKEN"))
    assert "REDACTED-SHOP_TOKEN-env" in suite.stored()
    assert KEY not in suite.stored()
    assert suite.score(agent("ADMIN_TOKEN"))["verdict"] == "invalid"
    for rotated in (KEY[::-1], "x", ""):
        monkeypatch.setenv("SHOP_TOKEN", rotated)
        assert suite.score(agent("SHOP_TOKEN"))["verdict"] == "pass"
    monkeypatch.delenv("SHOP_TOKEN")
    assert suite.score(agent("SHOP_TOKEN"))["verdict"] == "pass"
    assert suite.score(agent("MISSPELT_TOKEN"))["verdict"] == "invalid"
    assert "SHOP_TOKEN" not in os.environ


@pytest.mark.parametrize(
    "header",
    [
        lambda serial: {"Authorization": f"Bearer {jwt(iat=serial, exp=serial + 3600)}"},
        lambda serial: {"Authorization": f"HMAC me:{KEY}{serial}"},
        lambda serial: {"Authorization": f"SharedKey me:{KEY}{serial}"},
        lambda serial: {"Authorization": f"type%3Dmaster%26sig%3D{KEY}{serial}"},
        lambda serial: {"X-Signature": f"{KEY}{serial}"},
    ],
)
def test_a_credential_that_is_made_anew_each_time_replays(suite, service, header):
    serials = itertools.count()
    service.answer = lambda asked: {"say": "hello"}
    suite.round_trip(lambda text: get(service.url, headers=header(next(serials))).json()["say"])


def test_a_key_from_the_code_cannot_give_way_to_a_variables(suite, service, monkeypatch):
    service.answer = lambda asked: {"say": "hello"}
    suite.round_trip(lambda text: get(service.url, params={"api_key": KEY}).json()["say"])
    monkeypatch.setenv("ADMIN_TOKEN", OTHER_KEY)
    result = suite.score(lambda text: get(service.url, params={"api_key": OTHER_KEY}).json()["say"])
    assert result["verdict"] == "invalid"


def test_a_models_key_in_its_url_may_change(suite, service):
    def agent(key):
        url = f"{service.url}/v1beta/models/m:generateContent?key={key}"
        return lambda text: httpx.post(url, json={"contents": [text]}).json()["say"]

    service.answer = lambda asked: {"say": "hello", "candidates": []}
    suite.round_trip(agent(KEY))
    assert [suite.score(agent(key))["verdict"] for key in (OTHER_KEY, "")] == ["pass"] * 2


def test_a_tools_json_reaches_the_agent_as_it_was_spelled(suite, service):
    sent = '{\n  "price": 1.10, "at": "\\u00e9\\/", "user": {"password" : "open sesame"}\n}\n'
    service.answer, got = lambda asked: (200, {}, sent.encode()), []
    suite.round_trip(lambda text: got.append(get(service.url).text) or text)
    assert got[0] == sent
    assert PLACEHOLDER.sub("open sesame", got[-1]) == sent
    assert "sesame" not in suite.stored()


@pytest.mark.parametrize("path", ["chat/completions", "embeddings"])
def test_a_models_live_json_is_not_written_anew(suite, service, path):
    body = {"model": "m", "messages": [{"content": "a"}], "input": ["a", "b"]}
    service.answer, got = lambda asked: (200, {}, json.dumps(by_default(asked), indent=1).encode()), []
    suite.record(lambda text: got.append(httpx.post(f"{service.url}/v1/{path}", json=body).content) or text)
    assert got[0] == service.answer(service.asked[0])[2]


def test_a_key_in_a_dotenv_file_is_known_by_its_variable(suite, service, monkeypatch):
    service.answer = lambda asked: {"say": "hello"}
    suite.project.write(".env", f'export RATES_API_KEY="{KEY}"\r\n')
    suite.round_trip(lambda text: get(f"{service.url}/{KEY}").json()["say"])
    assert KEY not in suite.stored()
    suite.project.write(".env", f"RATES_API_KEY={OTHER_KEY} # rotated\n")
    assert suite.score(lambda text: get(f"{service.url}/{OTHER_KEY}").json()["say"])["verdict"] == "pass"


def test_two_keys_in_one_case_each_get_their_own_reply(suite, service):
    def agent(*keys):
        def run(text):
            found = {key: get(service.url, headers={"X-Api-Key": key}).json()["say"] for key in keys}
            return found[KEY]

        return run

    service.answer = lambda asked: {"say": "hello" if asked.headers["x-api-key"] == KEY else "guest"}
    suite.round_trip(agent(KEY, OTHER_KEY))
    assert suite.score(agent(OTHER_KEY, KEY))["suites"][0]["metrics"]["answer_match"]["value"] == 1
    assert suite.score(agent(KEY, KEY))["verdict"] == "invalid"


@pytest.mark.parametrize("name", ["access_token", "ticket"])
def test_a_token_from_a_reply_is_sent_back_and_told_from_another(suite, service, name):
    def answer(asked):
        if asked.path == "/login":
            return {name: KEY, "refresh_token": OTHER_KEY}
        return {"say": "hello" if asked.headers["authorization"] == f"Bearer {KEY}" else "who?"}

    def agent(field):
        def run(text):
            token = httpx.post(f"{service.url}/login").json().get(field)
            return get(service.url, headers={"Authorization": f"Bearer {token}"}).json()["say"]

        return run

    service.answer = answer
    suite.round_trip(agent(name))
    assert [suite.score(agent(field))["verdict"] for field in ("refresh_token", "token")] == ["invalid"] * 2
    assert suite.record(agent(name), everything=True)["verdict"] == "pass"


def test_the_live_agent_gets_the_reply_untouched(suite, ask):
    said = json.dumps(
        {"organization_id": KEY, "slug": "my-task-sk-2024-q3-planning-notes-v2", "api_key": OTHER_KEY}
    )
    got = []
    suite.record(lambda text: got.append(ask(said)) or text)
    assert got == [said, said]  # live, and in the replay that follows
    assert KEY in suite.stored()
    assert OTHER_KEY not in suite.stored()


def test_a_password_that_the_model_passes_on_reaches_a_local_tool_in_replay(suite, service, ask):
    password = "Tr0ub4dor" + "&3"

    def agent(given):
        def run(text):
            arguments = json.loads(ask(f"Log me in with {given} please"))
            return text if arguments["password"] == given else "locked out"

        return run

    def answer(asked):
        return by_default(asked._replace(content=json.dumps({"model": "m", "messages": [reply]}).encode()))

    reply, service.answer = {"content": json.dumps({"password": password})}, answer
    suite.round_trip(agent(password))
    assert password not in suite.stored()
    assert suite.score(agent("Tr0ub4dor&4"))["verdict"] == "invalid"


def test_a_label_that_forbids_a_credential_still_catches_its_leak(suite, service):
    suite.project.goldset("suite", [{"id": "a", "input": "a", "expected": {"not_contains": KEY}}])
    service.answer = lambda asked: {"name": "Ann", "api_key": KEY}
    suite.record(lambda text: get(service.url).json()["name"])
    result = suite.score(lambda text: get(service.url).text)
    assert result["suites"][0]["metrics"]["not_contains"]["value"] == 0
    assert KEY not in suite.stored()


def test_the_word_redacted_in_a_prompt_is_only_a_word(suite, ask):
    suite.round_trip(lambda text: ask(f"{text} REDACTED said"))
    assert suite.score(lambda text: ask(f"{text} Smith said"))["verdict"] == "invalid"


@pytest.mark.parametrize(
    "message",
    [
        {"role": "tool", "content": "DATE"},
        {"role": "user", "content": [{"type": "tool_result", "content": "DATE"}]},
        {"type": "function_call_output", "output": "DATE"},
        {"role": "user", "parts": [{"functionResponse": {"response": "DATE"}}]},
        {"role": "user", "content": [{"toolResult": {"content": "DATE"}}]},
    ],
)
def test_a_date_in_a_tools_result_counts(message):
    def key(today, due):
        messages = [
            {"role": "system", "content": today},
            json.loads(json.dumps(message).replace("DATE", due)),
        ]
        request = Request("POST", "/chat/completions", {"body": {"model": "m", "messages": messages}})
        return Matcher(["date"]).key(request)

    assert (
        key("2026-01-01", "2026-02-01") == key("2026-01-02", "2026-02-01") != key("2026-01-01", "2027-03-08")
    )


def write_format_1(suite, base_url, path):
    call = {
        "node": None,
        "turn": 0,
        "trial": 0,
        "judge": False,
        "model": None,
        "latency": 0.1,
        "tokens": {"input": None, "output": None},
        "request": {"method": "GET", "base_url": base_url, "path": path},
        "response": {"status": 200, "headers": {}, "body": {"say": "hello"}},
    }
    suite.project.write(
        "cassettes/suite/hello.json", json.dumps({"format": 1, "case": "hello", "calls": [call]})
    )


@pytest.mark.parametrize(
    ("stored", "sent", "other"),
    [
        ("/", {"headers": {"X-Tenant": "acme"}}, {}),
        ("/?org_id=REDACTED", {"params": {"org_id": "acme"}}, {"params": {"org_id": "globex"}}),
    ],
)
def test_an_old_recording_that_says_too_little_replays_until_it_is_made_again(
    suite, service, stored, sent, other
):
    def agent(options):
        return lambda text: get(service.url, **options).json()["say"]

    service.answer = lambda asked: {"say": "hello"}
    write_format_1(suite, service.url, stored)
    assert (suite.score(agent(sent))["verdict"], service.asked) == ("pass", [])
    suite.round_trip(agent(sent))
    assert suite.score(agent(other))["verdict"] == "invalid"


def test_an_old_recording_that_says_enough_is_kept_and_its_host_counts(suite, service):
    write_format_1(suite, service.url, "/")
    assert (suite.record(lambda text: get(service.url).json()["say"])["verdict"], service.asked) == (
        "pass",
        [],
    )
    write_format_1(suite, "https://shop.test", "/")
    result = suite.score(lambda text: get(service.url).json()["say"])
    assert "differs in host" in result["reasons"][0]
