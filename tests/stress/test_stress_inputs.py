import json
import shlex

from hypothesis import given, settings

from evalkit import MockChatModel, ModelError
from evalkit.strategies import broken_replies, harmless_variants, model_errors

quick = settings(derandomize=True, database=None, deadline=None, max_examples=40)

GRAPH = """
from typing import TypedDict

from agent import ask
from evalkit.graph import END, START, StateGraph


class State(TypedDict, total=False):
    input: str
    route: str


builder = StateGraph(State)
builder.add_node("route", lambda state: {"route": "billing" if "please!" in state["input"] else "tech"})
builder.add_node("billing", lambda state: ask(state["input"]) and {})
builder.add_node("tech", lambda state: {})
builder.add_edge(START, "route").add_edge("billing", END).add_edge("tech", END)
graph = builder.add_conditional_edges("route", lambda state: state["route"], ["billing", "tech"]).compile()
"""


def test_variants_that_need_the_model_are_counted_as_not_tried(desk):
    suite = desk.run("stress", "--inputs", "--json", code=0).suite
    # Six variants change each text. The rule misses only the one in capitals.
    assert (suite["runs"], suite["not_tried"], suite["live_calls"]) == (5, 7, 0)
    assert "no variant could be tried" in desk.run("stress", "--inputs", "--case=refund", code=2).out


def test_a_route_that_was_taken_before_a_miss_counts(desk):
    desk.write("flow.py", GRAPH)
    suite = desk.run("stress", "--inputs", "--target=flow:graph", "--case=refund", "--json", code=1).suite
    assert {each["kind"] for each in suite["survival"] if not each["survived"]} == {
        "upper_case",
        "full_width",
    }
    assert suite["not_tried"] == 0
    [finding] = suite["findings"]
    assert 'flips from "billing" to "tech"' in desk.run(*shlex.split(finding["command"])[1:], code=1).out


def test_a_default_that_the_missed_node_would_replace_is_no_flip(desk):
    desk.write("flow.py", GRAPH)
    desk.edit("flow.py", '"billing" if "please!" in state["input"] else "tech"', '"billing"')
    desk.edit("flow.py", "and {})", 'and {"route": "refunds"})')
    suite = desk.run("stress", "--inputs", "--target=flow:graph", "--case=refund", "--json", code=2).suite
    assert (suite["findings"], suite["not_tried"]) == ([], 6)


def test_live_tries_the_rest_and_changes_no_cassette(desk, model):
    model.reply = lambda body: json.dumps({"route": "tech" if "Hello" in str(body) else "billing"})
    before = desk.files()
    suite = desk.run("stress", "--inputs", "--live", "--json", code=1).suite
    [finding] = suite["findings"]
    assert (finding["case"], finding["variant"], suite["not_tried"]) == ("refund", "greeting", 0)
    assert "--live" in finding["command"] and suite["live_calls"] == len(model.requests)
    assert desk.files() == before


def test_a_model_that_has_changed_its_mind_is_not_blamed_on_the_variant(desk, model):
    model.reply = lambda body: '{"route": "tech"}'
    finished = desk.run("stress", "--inputs", "--live", "--case=refund", "--variant=padded", code=2)
    assert "with no change of input" in finished.out


@quick
@given(harmless_variants("Is `Foo()` at 3.5, or https://example.com/A?"))
def test_variants_leave_code_links_and_numbers_alone(text):
    assert all(part in text for part in ("`Foo()`", "3.5", "https://example.com/A"))


@quick
@given(broken_replies('{"route": "billing"}') | model_errors())
def test_the_strategies_feed_a_mock_something_other_than_the_good_reply(scripted):
    try:
        assert MockChatModel(replies=[scripted]).complete("Hello").text != '{"route": "billing"}'
    except ModelError as error:
        assert error is scripted
