"""A check that compared nothing, or could not have failed, is never a silent pass."""

import pytest

from tests.agents import ASKING, ROUTER, answer, configure, lookup_suite, recorded, routed

pytestmark = pytest.mark.in_process


UNSURE = "def metric(case, outcome): return {'a': 1, 'b': 0}.get(outcome.output['route'])"
CUSTOM = 'metrics = ["judged:metric"]'
BASELINE = "reports/baselines/routing.jsonl"


def test_macro_f1_falls_when_a_wrong_case_takes_another_wrong_route(project):
    rows = [routed("one"), routed("two"), routed("rare", "b")]
    lookup_suite(project, rows, settings='metrics = ["routing_macro_f1"]', one="neither", rare="b")
    answer(project, one="b")
    out = project.run("score", code=1).out
    assert "routing_macro_f1 fell from 0.833 to 0.667, by other wrong routes for one" in out
    assert "unchanged" not in out


def test_a_limit_on_what_the_baseline_could_not_score_needs_accept(project, model):
    agent = ASKING + "\n    def cheap(text): return 'free' if text == 'free' else run(text)\n"
    suite = {"settings": 'metrics = ["cost"]', "target": "agent:cheap"}
    recorded(project, agent, [routed("a"), routed("free")], **suite)
    configure(project, gate="max_rise = {cost = 0}\n[prices.fake-model]\ninput = 1", **suite)
    assert "cost is not in the baseline: a." in project.run("score", code=2).out
    project.run("accept", code=0)
    project.run("score", code=0)


def test_require_current_protects_a_case_that_the_baseline_left_unscored(project):
    project.write("judged.py", UNSURE)
    lookup_suite(project, settings=CUSTOM, gate="max_unscored = 0.25", one="unreadable")
    answer(project, one="a")
    project.run("score", code=0)
    configure(project, CUSTOM, "max_unscored = 0.25\nrequire_current = true")
    assert "baseline is behind: one" in project.run("score", code=2).out


def test_max_unscored_does_not_make_an_unknown_price_zero(project, model):
    agent = ASKING + "\n    def cheap(text): return 'free' if text == 'free' else run(text)\n"
    suite = {"settings": 'metrics = ["cost"]', "target": "agent:cheap"}
    recorded(project, agent, [routed("a"), routed("free")], **suite)
    configure(project, gate="max = {cost = 0}\nmax_unscored = 0.5", **suite)
    assert "price of fake-model is unknown" in project.run("score", code=2).out


def test_a_named_slice_that_was_left_unscored_is_empty(project):
    project.write("judged.py", UNSURE)
    rows = [routed("one", tags=["lang:zh"]), routed("two")]
    lookup_suite(project, rows, settings=CUSTOM, gate='max_unscored = 0.5\nslices = ["lang:zh"]')
    answer(project, one="unreadable")
    assert 'the slice "lang:zh" has no scored case' in project.run("score", code=2).out


def test_a_case_that_no_metric_reads_is_named_and_cannot_be_must_pass(project):
    unread = {"id": "two", "input": "two", "expected": {"answer": "x"}}
    lookup_suite(project, [routed("one"), unread], settings='metrics = ["routing_accuracy"]', accept=False)
    assert "No metric applies to 1 case (two)" in project.run("score", code=0).out
    project.goldset("routing", [routed("one"), unread | {"must_pass": True}])
    assert "must_pass could not be checked for two" in project.run("score", code=2).out


def test_a_narrowed_run_may_leave_a_must_pass_case_unread(project):
    other = {"id": "two", "input": "two", "expected": {"answer": "a"}, "must_pass": True}
    lookup_suite(project, [routed("one"), other])
    project.run("score", "--metric", "routing_accuracy", code=0)


def test_a_forbidden_node_beyond_stop_after_is_invalid(project):
    project.write("agent.py", ROUTER)
    project.goldset("routing", [{"input": "docs", "expected": {"forbidden": ["rag"]}}])
    configure(project, 'stop_after = "route"', target="agent:graph")
    for command in ("score", "accept"):
        assert '"rag" could only run after stop_after' in project.run(command, code=2).out
    project.goldset("routing", [{"input": "docs", "expected": {"forbidden": ["route"]}}])
    assert project.run("score", "--json", code=0).suite["metrics"]["forbidden_avoided"]["value"] == 0


def test_a_forbidden_subgraph_ran_if_a_node_inside_it_did(project):
    row = {"input": "q", "expected": {"forbidden": ["rag"]}, "output": {"path": ["route", "rag/rerank"]}}
    project.goldset("log", [row])
    assert project.run("score", "--json", code=0).suite["metrics"]["forbidden_avoided"]["value"] == 0


@pytest.mark.parametrize(
    ("gate", "code"), [("max = {tokens = 10}", 2), ("pass_at = {tokens = 10}", 2), ("", 0)]
)
def test_a_budget_that_saw_no_call_says_so_and_cannot_be_gated(project, gate, code):
    lookup_suite(project, settings='metrics = ["routing_accuracy", "tokens"]', gate=gate, accept=False)
    assert "no model call was seen" in project.run("score", code=code).out.lower()


def test_a_gold_set_that_the_settings_leave_out_is_named(project):
    rows = lookup_suite(project)
    project.goldset("new", rows)
    assert "goldsets/new.jsonl was not scored" in project.run("score", code=0).out
    assert "new.jsonl" not in project.run("score", "routing", code=0).out


def test_compare_does_not_pass_a_part_of_a_run(project):
    lookup_suite(project, [routed(f"case-{number}") for number in range(8)])
    project.run("score", "--shard", "1/2", "--save", "part.jsonl", code=0)
    assert "only a part of the cases" in project.run("compare", BASELINE, "part.jsonl", code=2).out
    assert "part.jsonl is not a whole run" in project.run("compare", "part.jsonl", BASELINE, code=2).out


@pytest.mark.parametrize("agent", ["broken(", "def run(text): raise ValueError"])
def test_compare_does_not_pass_beside_a_run_that_cannot_be_trusted(project, agent):
    lookup_suite(project)
    project.write("agent.py", agent)
    project.run("score", "--save", "broken.jsonl")
    assert "broken.jsonl is not a whole run" in project.run("compare", "broken.jsonl", BASELINE, code=2).out


def test_a_call_without_a_name_cannot_be_cleared_of_being_forbidden(project):
    row = {"input": "q", "expected": {"forbidden": ["refund"]}, "output": {"tools": [{"tool": "refund"}]}}
    project.goldset("log", [row])
    assert 'has no "name"' in project.run("score", code=2).out


def test_a_score_too_large_to_add_up_is_no_score(project):
    lookup_suite(project, accept=False)
    project.write("checks.py", "def huge(case, outcome): return 1e308")
    assert "not a finite number below" in project.run("score", "--metric", "checks:huge", code=2).out
