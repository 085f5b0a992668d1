"""Tokens, cost, calls, steps and latency."""

import json

import pytest

from tests.agents import ASKING, ROUTER, configure, recorded, routed

pytestmark = pytest.mark.in_process


ROWS = [{"id": "refund", "input": "docs refund", "expected": {"route": "rag"}}, routed("hello", "chat")]
ALL = 'metrics = ["tokens", "tokens:rag", "cost", "model_calls", "steps", "latency"]'
PRICE = "[prices.fake-model]\ninput = 2\noutput = 10"


def test_budgets_by_case_and_node(project, model):
    recorded(project, ROUTER, ROWS, target="agent:graph", settings=ALL, gate=PRICE)
    suite = project.run("score", "--json", code=0).suite
    cassettes = [json.loads(project.read(f"cassettes/routing/{row['id']}.json")) for row in ROWS]
    assert {name: figure["value"] for name, figure in suite["metrics"].items()} == pytest.approx(
        {
            "tokens": 12,
            "tokens:rag": 6,
            "cost": (10 * 2 + 2 * 10) / 1e6,
            "model_calls": 1,
            "steps": 2,
            "latency": sum(each["calls"][0]["latency"] for each in cassettes) / 2,
        }
    )
    assert (suite["usage"]["rag"]["input_tokens"], suite["usage"]["route"]["calls"]) == (10, 0)


def test_a_budget_is_gated_only_by_max_or_max_rise(project, model):
    settings = 'metrics = ["model_calls"]'
    recorded(project, ASKING, [routed("a")], settings=settings)
    project.edit("agent.py", "return model", "model.complete('again')\n    return model")
    project.run("record", code=0)
    for limit, code in [
        ("", 0),
        ("max_rise = {N = 1}", 0),
        ("max_rise = {N = 0.5}", 1),
        ("max = {N = 1}", 1),
    ]:
        configure(project, settings, limit.replace("N", "model_calls"))
        project.run("score", code=code)


def test_an_unknown_price_is_unknown_and_cannot_pass_a_limit(project, model):
    recorded(project, ASKING, [routed("a")], settings='metrics = ["cost"]')
    assert project.run("score", "--json", code=0).suite["metrics"]["cost"]["value"] is None
    configure(project, 'metrics = ["cost"]', "max = {cost = 100}")
    assert "price of fake-model is unknown" in project.run("score", code=2).out


def test_a_well_known_model_needs_no_price(project, model):
    recorded(
        project, ASKING.replace("fake-model", "gpt-4o-mini"), [routed("a")], settings='metrics = ["cost"]'
    )
    cost = project.run("score", "--json", code=0).suite["metrics"]["cost"]["value"]
    assert cost == pytest.approx((10 * 0.15 + 2 * 0.60) / 1e6)


def test_the_table_of_nodes_has_prices_without_a_cost_metric(project, model):
    recorded(project, ASKING, [routed("a")], settings='metrics = ["tokens"]')
    prices = '[prices]\n"fake-model" = { input = 50000, output = 125000 }\n'
    project.write("evalkit.toml", prices + project.read("evalkit.toml"))
    out = project.run("score", code=0).out
    assert "0.750" in out  # 10 tokens in and 2 out
    assert "unknown" not in out


def test_calls_that_cannot_be_seen_cannot_pass_a_limit(project):
    project.goldset("log", [routed("a", output="a")])
    project.write("evalkit.toml", "[suites.log.gate]\nmax = {tokens = 10}")
    assert "cannot be seen" in project.run("score", code=2).out


def test_a_budget_for_a_misspelt_node_is_invalid(project, model):
    recorded(project, ROUTER, ROWS, target="agent:graph")
    configure(project, target="agent:graph", gate='max = {"tokens:rga" = 1}')
    assert "names no node" in project.run("accept", code=2).out


CACHING = """
    from functools import cache
    from evalkit import OpenAIChatModel

    model = OpenAIChatModel("fake-model")

    @cache
    def rules():
        return model.complete("Write the rules, in English.").text

    @cache
    def route(text):
        model.complete("Check: " + model.complete(text).text)
        return "a"

    def run(given):
        return rules() and route(given if isinstance(given, str) else given["ticket"]["text"])
"""


@pytest.mark.parametrize("given", ['a "refund"', {"ticket": {"text": 'a "refund"'}, "lang": "en"}])
def test_a_case_is_charged_for_calls_cached_by_its_input_and_no_others(project, model, given):
    model.reply = lambda body: "some draft"
    project.write("agent.py", CACHING)
    project.goldset("routing", [{"input": given, "expected": {"route": "a"}}])
    configure(project, settings='metrics = ["model_calls"]', gate="max = {model_calls = 1}")
    assert "1 call(s) filled a cache" in project.run("record", code=0).text
    assert project.run("score", "--json", code=1).suite["metrics"]["model_calls"]["value"] == 2


def test_a_sum_does_not_depend_on_the_order_of_cases(project, model):
    latencies = {"a": 0.1, "b": 0.2, "c": 0.3}
    recorded(project, ASKING, [routed(name) for name in latencies])
    for name, latency in latencies.items():
        cassette = json.loads(project.read(f"cassettes/routing/{name}.json"))
        cassette["calls"][0]["latency"] = latency
        project.write(f"cassettes/routing/{name}.json", json.dumps(cassette))
    for order in ("abc", "cba"):
        project.goldset("routing", [routed(name) for name in order])
        usage = project.run("score", "--jobs", "1", "--json", code=0).suite["usage"]
        assert usage["(no node)"]["latency"] == 0.6
