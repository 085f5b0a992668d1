"""Baselines store requests' keys, so quick JSON and remembered parts of a request must not change one."""

import json
from copy import deepcopy
from hashlib import blake2b

import httpx
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from evalkit.providers.request import Request
from evalkit.providers.response import content_of, payload_of
from evalkit.replay.matcher import Matcher

ODD_FLOATS = [1e-4, 9.9e-5, 1e-5, 1e-7, 5e-324, 9999999999999998.0, 1e16, -1.5e300]
SCALARS = st.sampled_from(
    [1, 1.0, True, 0.0, -0.0, *ODD_FLOATS, 2**70, None, "1", "\ud800", '"\x7f\n\x1f\u2028', "1e5,"]
)
NAMES = st.text(max_size=2) | st.sampled_from(["tools", "\uffff", "\U00010000", "\udc00"])
VALUES = st.recursive(
    SCALARS | st.text() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


def compact(data, **options):
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"), **options)


def chat(**body):
    body = {"model": "m", "messages": [{"role": "user", "content": "hi"}], **body}
    return Request.from_http("POST", "http://127.0.0.1/v1/chat/completions", json.dumps(body).encode())


def check(tools):
    body = {"model": "m", "messages": [{"role": "user", "content": "hi"}], "tools": tools, "seed": 1}
    text = compact({"method": "POST", "path": "/chat/completions", "body": body}, sort_keys=True)
    request = chat(**body)
    assert repr(request.body) == repr(body)
    assert Matcher().key(request) == blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()
    assert content_of(request.payload) == compact(body).encode(errors="backslashreplace")


@given(VALUES)
@example({"\uffff": 1, "\U00010000": 2, "": 3})
@settings(derandomize=True, deadline=None)
def test_a_request_is_read_keyed_and_written_as_the_json_module_would(tools):
    check(tools)
    check([tools])


def test_a_changed_copy_of_shared_tools_has_its_own_key():
    request = chat(tools=[{"name": "look_up"}])
    before, copy = Matcher().key(request), deepcopy(request)
    copy.body["tools"][0]["name"] = "refund"
    assert Matcher().key(copy) == Matcher().key(chat(tools=[{"name": "refund"}])) != before


def test_values_that_python_takes_for_equal_keep_their_own_keys():
    for value in (1, 1.0, True, 0, 0.0, -0.0, False, 1, *ODD_FLOATS):
        check([{"default": value}])


@pytest.mark.parametrize("field", ["tools", "messages"])
def test_a_body_that_a_cassette_cannot_hold_as_json_stays_text(field):
    def kind(value):
        text = json.dumps({"tools": [], "messages": [], field: "?"}).replace('"?"', value)
        return [*payload_of(text.encode(), is_request=True)]

    assert kind("[" * 95 + "]" * 95) == ["body"]
    for value in ("[" * 96 + "]" * 96, "[" * 50_000 + "]" * 50_000, "[NaN]", "[1e999]", "[1,]", '"\n"'):
        assert kind(value) == ["text"]


def test_text_that_was_normalised_in_a_prompt_still_counts_in_a_tools_result():
    matcher = Matcher(["date"])

    def keys(role):
        days = ("2026-01-01", "2026-01-02")
        return {matcher.key(chat(messages=[{"role": role, "content": day}])) for day in days}

    assert [len(keys(role)) for role in ("system", "tool", "user")] == [1, 2, 1]
    assert len({matcher.key(chat(tools=[{"default": each}])) for each in (1, 1.0, True, "\ud800")}) == 4


def test_a_metric_that_changes_a_request_changes_no_other_call(suite):
    def agent(text):
        tools = [{"type": "function", "function": {"name": "look_up"}}]
        body = {"model": "m", "messages": [{"role": "user", "content": text}], "tools": tools}
        assert httpx.post(f"{suite.service.url}/v1/chat/completions", json=body).is_success
        return text

    suite.project.write(
        "checks.py",
        """
        def offers(case, outcome):
            return outcome.trace.calls[0].request["tools"].pop()["function"].pop("name") == "look_up"
        """,
    )
    suite.cases("a", "b")
    suite.configure(metrics=["answer_match", "checks:offers"])
    assert suite.round_trip(agent)["metrics"]["checks:offers"]["value"] == 1
