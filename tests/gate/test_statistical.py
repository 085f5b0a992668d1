"""Statistical mode, and repeated trials."""

import itertools
import json

import pytest
from scipy.stats import binomtest

from tests.agents import ASKING, answer, configure, lookup_suite, recorded, routed
from tests.judges.scripted import ruling

pytestmark = pytest.mark.in_process


STATISTICAL = 'mode = "statistical"'


@pytest.fixture
def resample(project):
    """Score a fresh sample of 200 replies, in which so many cases got worse and so many better."""
    rows = [routed(f"c{number:03}", tags=[f"part:{number % 2}"]) for number in range(200)]
    lookup_suite(project, rows, gate=STATISTICAL, **{row["id"]: "b" for row in rows[150:]})

    def score(worse, better, gate=""):
        answer(project, **{row["id"]: "b" for row in rows[:worse]})
        answer(project, **{row["id"]: "a" for row in rows[150 : 150 + better]})
        configure(project, gate=f"{STATISTICAL}\n{gate}")
        project.run("score", "--save", "run.jsonl")
        # A function that calls no model holds no noise, so the saved run is given other replies.
        header, *cases = map(json.loads, project.read("run.jsonl").splitlines())
        lines = [header, *({**case, "replies": "fresh"} for case in cases)]
        project.write("run.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
        return project.run("compare", "reports/baselines/routing.jsonl", "run.jsonl", "--json")

    return score


@pytest.mark.parametrize(
    ("worse", "better", "verdict", "code"),
    [(0, 0, "pass", 0), (2, 2, "pass", 0), (12, 7, "inconclusive", 0), (15, 3, "fail", 1)],
)
def test_noise_is_told_from_harm(resample, worse, better, verdict, code):
    finished = resample(worse, better)
    assert (finished.json["verdict"], finished.code) == (verdict, code)
    exact = binomtest(worse, worse + better, alternative="greater").pvalue if worse else 1
    assert finished.suite["metrics"]["routing_accuracy"]["p_value"] == pytest.approx(exact)


def test_inconclusive_says_what_would_settle_it_and_can_fail_the_build(resample):
    finished = resample(12, 7, 'on_inconclusive = "fail"')
    assert (finished.json["verdict"], finished.code) == ("inconclusive", 1)
    assert "can detect a drop of" in finished.json["reasons"][0]
    assert "would settle it" in finished.json["reasons"][0]


def test_slices_are_corrected_for(resample):
    assert resample(5, 0).code == 1  # p = 1/32
    finished = resample(5, 0, 'slices = ["part:0", "part:1"]')
    assert finished.suite["metrics"]["routing_accuracy"]["p_value"] == pytest.approx(3 / 32)
    assert finished.code == 0


def test_a_significant_drop_within_max_drop_does_not_fail(resample):
    assert resample(15, 3, "max_drop = 0.15").json["verdict"] == "pass"


def test_where_no_model_is_called_one_loss_is_no_noise(project):
    lookup_suite(project, gate=STATISTICAL)
    answer(project, one="b")
    assert "replies did not change" in project.run("score", code=1).out


def test_a_loss_that_a_gain_offsets_is_judged_over_all_shared_cases(project):
    lookup_suite(project, gate=f"{STATISTICAL}\nmax_drop = 0", one="b")
    answer(project, one="a", two="b")
    assert project.run("score", "--json", code=0).json["verdict"] == "inconclusive"


def test_a_service_whose_model_cannot_be_seen_is_a_fresh_sample(project, model):
    wrong = set()
    model.respond = lambda path, body: (200, {}, {"route": "b" if body["id"] in wrong else "a"})
    project.goldset("routing", [routed(case) for case in "abcdefgh"])
    configure(project, gate=STATISTICAL, target=model.url)
    project.run("accept", "--live", code=0)
    wrong.add("a")
    out = project.run("score", "--live", code=0).out
    assert out.startswith("INCONCLUSIVE")
    assert "The service ran live" in out
    wrong.update("bcdef")
    assert "(p = 0.016)" in project.run("score", "--live", code=1).out


def test_a_loss_is_noise_only_if_the_reply_changed(project, model):
    model.reply = lambda body: "a"
    recorded(project, ASKING, [routed(case) for case in "abcde"], gate=STATISTICAL)
    project.edit("agent.py", ").text", ").text * (2 if text == 'b' else 1)")
    project.run("score", code=1)
    model.reply = lambda body: "x" if body["messages"][-1]["content"] == "b" else "a"
    project.run("record", "--all", code=0)
    assert project.run("score", "--json", code=0).json["verdict"] == "inconclusive"


def test_trials_are_separate_samples_and_a_case_counts_once(project, model):
    flips = itertools.cycle("aab")
    replies = {"steady": lambda: "a", "wrong": lambda: "b", "unstable": lambda: next(flips)}
    model.reply = lambda body: replies[body["messages"][-1]["content"]]()
    recorded(project, ASKING, [routed(case) for case in replies], settings="repeat = 3")
    assert len(model.requests) == 9
    suite = project.run("score", "--json", code=0).suite
    figure, repeats = suite["metrics"]["routing_accuracy"], suite["repeats"]["routing_accuracy"]
    assert (figure["value"], figure["scored"]) == (pytest.approx((1 + 0 + 2 / 3) / 3), 3)
    assert repeats.pop("pass_all")[-1] == repeats["pass_all_k"]
    assert repeats == {"trials": 3, "pass_at_k": 2 / 3, "pass_all_k": 1 / 3, "unstable": ["unstable"]}
    assert "--repeat 4" in project.run("score", "--repeat", 4, code=2).out


def test_a_rule_that_takes_a_case_from_the_model_is_no_noise(project, model):
    recorded(project, ASKING, [routed(name, name) for name in "abcdef"], gate=STATISTICAL)
    project.edit("agent.py", "return model", "return 'x' if text == 'a' else model")
    assert "among the 1 case that no longer got a model's reply" in project.run("score", code=1).out
    project.edit("agent.py", "'x' if", "'a' if")
    project.run("score", code=0)


@pytest.mark.parametrize(
    ("edit", "among"),
    [
        (("return model", "return 'x' if text == 'a' else model"), "that no longer got a model's reply"),
        ((".text", ".text.replace('a', 'x')"), "whose model replies did not change"),
    ],
)
def test_a_judges_fresh_verdict_is_noise_in_its_own_metric_alone(project, model, edit, among):
    def reply(verdict):
        return lambda body: ruling(verdict) if body["model"] == "j" else body["messages"][-1]["content"]

    model.reply = reply("yes")
    settings = 'metrics = ["routing_accuracy", "judge:completeness"]\n[judge]\nmodel = "j"'
    recorded(project, ASKING, [routed(name, name) for name in "abcdef"], settings=settings, gate=STATISTICAL)
    model.reply = reply("no")
    project.edit("agent.py", *edit)
    project.run("record", code=0)
    finished = project.run("score", "--json", code=1)
    assert among in finished.json["reasons"][0]
    assert [each["verdict"] for each in finished.suite["metrics"].values()] == ["fail", "inconclusive"]


def test_a_call_that_the_code_dropped_is_no_noise(project, model):
    twice = ASKING + "\n    def checked(text): return run(text) if run('Is it safe?') else 'x'\n"
    recorded(
        project, twice, [routed(name, name) for name in "abcdef"], gate=STATISTICAL, target="agent:checked"
    )
    project.edit("agent.py", "else 'x'", "and text != 'a' else 'x'")
    assert "among the 1 case that no longer got a model's reply" in project.run("score", code=1).out


def test_a_turn_that_the_judge_is_no_longer_asked_about_is_no_noise(project, model):
    model.reply = lambda body: ruling("yes")
    rows = [{"id": name, "turns": [{"input": "hello"}, {"input": name}]} for name in "abcdef"]
    for turn in (turn for row in rows for turn in row["turns"]):
        turn["expected"] = {"answer": "anything"}
    settings = 'metrics = ["judge:accuracy"]\n[judge]\nmodel = "j"'
    recorded(project, "def run(text): return text", rows, settings=settings, gate=STATISTICAL)
    project.write("agent.py", "def run(text): return '' if text == 'a' else text")
    assert "whose model replies did not change" in project.run("score", code=1).out


def test_fewer_trials_than_the_baselines_show_no_gain(project, model):
    flips = itertools.cycle("abb")
    model.reply = lambda body: next(flips)
    recorded(project, ASKING, [routed("unstable")], settings="repeat = 3")
    configure(project)
    assert "repeat is 1, but was 3 in the baseline" in project.run("score", code=2).out


def test_trials_that_a_cache_answered_are_invalid(project, model):
    recorded(project, ASKING, [routed("a")], settings="repeat = 3")
    assert "pass^3" in project.run("score", code=0).out
    project.edit("agent.py", "def run", "import functools\n@functools.cache\ndef run")
    assert "came from one call" in project.run("score", code=2).out


def test_a_custom_metric_that_leaves_a_trial_is_told_from_a_fresh_sample(project, model):
    replies = {case: iter("abc" + "aaz") for case in "vwxyz"}
    model.reply = lambda body: next(replies[body["messages"][-1]["content"]])
    metric = """
        def known(case, outcome):
            return NotImplemented if outcome.output["route"] == "z" else 1
    """
    project.write("checks.py", metric)
    settings = 'repeat = 3\nmetrics = ["checks:known"]'
    recorded(project, ASKING, [*map(routed, replies)], settings=settings, gate=STATISTICAL)
    project.edit("checks.py", '== "z"', '!= "a"')
    assert "is gone from a trial" in project.run("score", code=2).out
    project.edit("checks.py", '!= "a"', '== "z"')
    project.run("record", "--all", code=0)
    project.run("score", code=0)
