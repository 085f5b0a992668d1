"""No green without evidence: a loss is not offset, and what the gate could not see makes the run invalid."""

import shutil

import pytest

from tests.agents import ASKING, ROUTER, answer, configure, lookup_suite, recorded, routed

pytestmark = pytest.mark.in_process


BASELINE = "reports/baselines/routing.jsonl"
STATISTICAL = 'mode = "statistical"'

# Keeps each answer on disk by its input, so a changed prompt makes no call.
DISK_CACHE = """
    from pathlib import Path
    from evalkit import OpenAIChatModel

    model = OpenAIChatModel("fake-model")

    def run(text):
        kept = Path("cache", text)
        if not kept.exists():
            kept.parent.mkdir(exist_ok=True)
            prompt = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]
            kept.write_text(model.complete(prompt).text)
        return kept.read_text()
"""


def forbidding(case, *names, **more):
    return {"id": case, "input": case, "expected": {"forbidden": [*names]}, **more}


def ran(*tools, route="a"):
    return {"route": route, "tools": [*tools]}


def echoed(*cases):
    return [routed(case, case) for case in cases]


@pytest.mark.parametrize(
    ("gate", "code"),
    [("", 1), (STATISTICAL, 1), ("max_drop = 0", 0), ("max_worse = 1", 0), ("max_drop = {mrr = 0.5}", 1)],
)
def test_a_gain_offsets_a_loss_by_code_only_where_the_suite_says_so(project, gate, code):
    rows = [routed("one"), routed("two"), {"input": "q", "expected": {"docs": ["x"]}}]
    lookup_suite(project, rows, gate=gate, one="b", q={"docs": ["x"]})
    answer(project, one="a", two="b")
    finished = project.run("score", "--json", code=code)
    assert (finished.suite["regressions"][0]["case"], finished.suite["gains"][0]["case"]) == ("two", "one")
    assert any(reason.endswith("no gain offsets: two") for reason in finished.json["reasons"]) == bool(code)


def test_cases_with_fresh_replies_are_judged_by_the_mean_and_offset_no_other(project, model):
    model.reply = lambda body: {"one": "wrong"}.get(text := body["messages"][-1]["content"], text)
    recorded(project, ASKING, echoed("one", "two", "three"))
    model.reply = lambda body: {"two": "wrong"}.get(text := body["messages"][-1]["content"], text)
    project.run("record", "--all", code=0)
    project.run("score", code=0)
    model.reply = lambda body: body["messages"][-1]["content"]
    project.run("record", "--all", code=0)
    project.edit("agent.py", "(prompt).text", '(prompt).text.replace("three", "3")')
    assert "no gain offsets: three" in project.run("score", code=1).out


def test_one_turn_does_not_make_up_for_another(project):
    turns = [{"input": case, "expected": {"route": "a"}} for case in ("one", "two")]
    lookup_suite(project, [{"id": "talk", "turns": turns}, routed("three")], one="b", two="a")
    answer(project, one="a", two="b")
    assert "talk (turn 2)" in project.run("score", code=1).out


@pytest.mark.parametrize(
    "settings",
    [
        {"gate": "max_drop = 1"},
        {"gate": f"{STATISTICAL}\nmax_worse = 9"},
        {"settings": 'metrics = ["routing_accuracy"]'},
    ],
)
def test_a_forbidden_tool_that_newly_runs_fails_whatever_is_allowed(project, settings):
    rows = [forbidding("one", "refund"), forbidding("two", "refund"), routed("three")]
    lookup_suite(project, rows, **settings, one=ran("refund"), two=ran(), three=ran("refund"))
    answer(project, one=ran(), two=ran("refund"))
    assert 'the forbidden "refund" ran where it did not before: two' in project.run("score", code=1).out


def test_a_second_forbidden_tool_fails_a_case_that_scored_0_already(project):
    lookup_suite(
        project, [forbidding("one", "refund", "delete"), routed("two")], one=ran("refund"), two=ran("delete")
    )
    answer(project, one=ran("refund", "delete"))
    assert '"delete" ran where it did not before' in project.run("score", code=1).out


@pytest.mark.parametrize("last", [{}, {"forbidden": ["delete"]}])
def test_a_conversations_own_forbidden_covers_every_turn(project, last):
    turns = [{"input": "one"}, {"input": "two", "expected": last}]
    row = {"id": "talk", "turns": turns, "expected": {"forbidden": ["refund"]}, "must_pass": True}
    lookup_suite(
        project, [row, routed("known")], accept=False, one=ran("delete"), two=ran(), known=ran("refund")
    )
    project.run("score", code=0)
    answer(project, one=ran("refund"))
    assert "must_pass did not hold for talk" in project.run("score", code=1).out


def test_a_forbidden_name_that_the_model_is_no_longer_offered_is_invalid(project, model):
    agent = ASKING.replace(
        "complete(prompt)", 'complete(prompt, tools=[{"type": "function", "function": {"name": "refund"}}])'
    )
    recorded(project, agent, [forbidding("one", "refund")])
    project.edit("agent.py", '"refund"', '"refunds"')
    project.run("record", code=0)
    for command in ("score", "accept"):
        out = project.run(command, code=2).out
        assert '"refund" is no node or tool of the target' in out
        assert 'Did you mean "refunds"?' in out


def test_without_a_baseline_a_crash_fails_and_a_clean_run_says_that_nothing_was_compared(project):
    lookup_suite(project, accept=False)
    finished = project.run("score", "--markdown", "out.md", "--html", "out.html", code=0)
    assert finished.out.startswith("NO BASELINE  routing")
    assert "PASS" not in finished.out + project.read("out.md")
    assert "<title>NO BASELINE" in project.read("out.html")
    answer(project, one="!raise")
    assert "1 case crashed: one" in project.run("score", code=1).out


def test_lost_baseline_lines_are_invalid_in_ci_and_under_pytest(project):
    lookup_suite(project)
    project.write(BASELINE, project.read(BASELINE).splitlines()[0])
    answer(project, one="b", two="b", three="b")
    assert (
        "in no baseline, so they could break unseen: one, three, two"
        in project.run("score", code=2, CI="true").out
    )
    assert "in no baseline" in project.pytest().out


def test_pytest_fails_where_baselines_have_lost_their_settings(project):
    lookup_suite(project)
    project.write("test_other.py", "def test_other(): pass")
    (project.root / "evalkit.toml").unlink()
    finished = project.pytest()
    assert (finished.code, "no settings say how to score them" in finished.out) == (1, True)
    project.write(BASELINE, '{"seconds": 1.5}')  # another tool's
    assert project.pytest().code == 0


@pytest.mark.parametrize(
    "setting",
    [
        'inputs = "text"',
        'outputs = {answer = "route"}',
        'normalise = ["Pick.*"]',
        'allow_hosts = ["localhost:9"]',
    ],
)
def test_a_setting_that_decides_what_is_scored_needs_accept(project, setting):
    lookup_suite(project)
    configure(project, f"{setting}\ntimeout = 9\njobs = 2")
    assert f"the setting {setting.split()[0]} changed" in project.run("score", code=2).out
    project.run("accept", code=0)
    configure(project, setting)
    project.run("score", code=0)


@pytest.mark.parametrize("warm", [False, True])
def test_a_warm_cache_cannot_hide_a_ruined_prompt(project, model, warm):
    project.write("agent.py", DISK_CACHE)
    project.goldset("routing", echoed("one", "two"))
    configure(project)
    project.run("record", code=0)
    if not warm:
        shutil.rmtree(project.root / "cache")
    assert ("will still fail" in project.run("accept", code=0).out) == warm
    shutil.rmtree(project.root / "cache")
    project.run("score", code=0)
    project.edit("agent.py", "Be brief.", "Talk nonsense.")
    assert "answered from a cache of its own" in project.run("score", code=2).out


def test_a_node_that_stops_calling_its_model_needs_accept(project, model):
    recorded(project, ROUTER, [routed("docs", "rag"), routed("hi", "chat")], target="agent:graph")
    project.edit("agent.py", 'model.complete("Chat: " + state["input"]).text', '"Hello"')
    assert (
        'node "chat" made model calls in the baseline, and makes none now' in project.run("score", code=2).out
    )
    project.run("accept", code=0)
    project.run("score", code=0)


def test_statistical_mode_is_invalid_with_too_few_cases_to_fail(project, model):
    recorded(project, ASKING, echoed(*"abcd"), gate=STATISTICAL)
    project.run("score", code=0)  # a replay holds no noise, so any loss would fail
    model.reply = lambda body: "wrong"
    assert "would not fail even if all 4 got worse (p = 0.062)" in project.run("score", "--live", code=2).out


def test_five_cases_are_enough_for_statistical_mode(project, model):
    recorded(project, ASKING, echoed(*"abcde"), gate=STATISTICAL)
    model.reply = lambda body: "wrong"
    out = project.run("score", "--live", code=1).out
    assert "(p = 0.031)" in out
    assert "too few" not in out


@pytest.mark.parametrize("then", ["", 'model.complete("And?")'])
def test_trials_that_share_a_cached_call_are_invalid(project, model, then):
    cached = f"""
    import functools
    ask = functools.cache(run)
    def run(text):
        {then}
        return ask(text)
    """
    project.write("agent.py", ASKING + cached)
    project.goldset("routing", echoed("one"))
    configure(project)
    project.run("record", "--repeat", "5", code=0)
    out = project.run("score", "--repeat", "5", code=2).out
    assert "the trials of one came from one call" in out
    assert "pass^5" not in out


def test_a_metric_with_missed_cases_shows_no_value(project, model):
    recorded(project, ASKING, echoed("one", "two"))
    project.edit("agent.py", '"content": text', '"content": text.replace("one", "One")')
    assert "unchanged" not in project.run("score", code=2).out
    figure = project.run("score", "--json", code=2).suite["metrics"]["routing_accuracy"]
    assert (figure["value"], figure["paired"], figure["scored"], figure["total"]) == (None, None, 1, 2)


@pytest.mark.parametrize(("gate", "code"), [("", 0), ('mode = "strict"', 1)])
def test_a_live_report_is_statistical_unless_the_suite_sets_a_mode(project, model, gate, code):
    recorded(project, ASKING, echoed(*"abcdefgh"), gate=gate)
    model.reply = lambda body: body["messages"][-1]["content"].replace("a", "wrong")
    assert project.run("report", "--live", "--json", code=code).suite["verdict"] == (
        "fail" if code else "inconclusive"
    )


@pytest.mark.parametrize("module", ["cost", "steps", "judge", "mrr"])
def test_a_custom_metric_may_live_in_a_file_named_like_a_built_in_one(project, module):
    project.write(f"{module}.py", "async def is_a(case, outcome): return outcome.output['route'] == 'a'")
    lookup_suite(project, settings=f'metrics = ["{module}:is_a"]')
    answer(project, one="b")
    project.run("score", "--save", "run.jsonl", code=1)
    finished = project.run("compare", BASELINE, "run.jsonl", "--json", code=1)
    assert finished.json["reasons"] == [f"routing: {module}:is_a fell from 1.000 to 0.750"]
    assert finished.suite["judges"] == {}


def test_a_budget_of_a_node_stays_one_beside_a_file_of_its_name(project):
    project.write("steps.py", "def route(state): ...")
    project.write("agent.py", ROUTER)
    project.goldset("routing", [routed("hi", "chat")])
    configure(project, 'stop_after = "route"\nmetrics = ["steps:route"]', target="agent:graph")
    assert project.run("score", "--json", code=0).suite["metrics"]["steps:route"]["value"] == 1
