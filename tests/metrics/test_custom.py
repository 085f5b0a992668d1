"""Custom metrics that give a reason, or of which less is better."""

import pytest

from tests.agents import answer, configure, lookup_suite, routed

# Each x is a typo. With digits, `accept` would wait a second, to see whether they are the time.
OWN = """
    def typos(case, outcome):
        text = outcome.output["answer"]
        return (None, "it is unreadable") if text == "?" else (text.count("x"), f"it has {text}")

    typos.less_is_better = True
"""
METRICS = 'metrics = ["own:typos"]'


@pytest.fixture
def accepted(project):
    def accept(rows=None, gate="", **answers):
        project.write("own.py", OWN)
        answers = dict.fromkeys(("one", "two", "three", "four"), "x") | answers
        lookup_suite(project, rows, gate=gate, settings=METRICS, accept=False, **answers)
        project.run("accept", code=0)

    return accept


@pytest.mark.parametrize(
    ("gate", "answers", "code", "words"),
    [
        ("", {"one": "ok"}, 0, "PASS"),
        ("", {"one": "xx"}, 1, "own:typos rose from 1.000 to 1.250"),
        ("", {"one": "xx", "two": "ok", "three": "ok"}, 1, "which no gain offsets: one"),
        ("max_drop = 0.9", {"one": "xx"}, 1, "rose"),
        ('mode = "statistical"', {"one": "xx"}, 1, "rose"),
        ('max_rise = {"own:typos" = 0.5}', {"one": "xxx"}, 0, "PASS"),
        ('max_rise = {"own:typos" = 0.5}', {"one": "xxxx"}, 1, "rose"),
        ('max_rise = {"own:typos" = 9}\nmax = {"own:typos" = 1}', {"one": "xx"}, 1, "over its max"),
        ('max_unscored = 0.5\nmax_worse = 1\nmax_rise = {"own:typos" = 9}\nmax = {"own:typos" = 1}',
         {"one": "xx", "two": "?"}, 1, "over its max"),
        ("", {"one": "?"}, 2, "it is unreadable"),
    ],
)  # fmt: skip
def test_a_rise_is_the_loss(project, run, accepted, gate, answers, code, words):
    accepted(gate=gate)
    answer(project, **answers)
    assert words in run("score", code=code).out


def test_a_crash_is_not_a_perfect_score(project, run, accepted):
    accepted()
    answer(project, one="!raise")
    figure = run("score", "--json", code=1).suite["metrics"]["own:typos"]
    assert (figure["scored"], figure["better"]) == (3, 0)


def test_one_turn_cannot_make_up_for_another(project, run, accepted):
    accepted([{"id": "talk", "turns": [{"input": "one"}, {"input": "two"}]}])
    answer(project, one="ok", two="xx")
    assert "talk (turn 2)" in run("score", code=1).out


def test_must_pass_wants_none_and_show_gives_the_reason(project, run, accepted):
    accepted([routed("one", must_pass=True)], one="ok")
    answer(project, one="x")
    assert "must_pass did not hold" in run("score", code=1).out
    assert "(it has x)" in run("show", "routing", "one").out


def test_its_direction_cannot_change_unseen(project, run, accepted):
    accepted()
    configure(project, METRICS, 'min = {"own:typos" = 0.5}')
    assert "of which less is better" in run("score", code=2).text
    configure(project, METRICS)
    project.edit("own.py", "True", "False")
    answer(project, one="xx")
    assert "more of own:typos is better now" in run("score", code=2).out
