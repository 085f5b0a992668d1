"""The strict gate, and the scorer that may not move without `accept`."""

import pytest

from tests.agents import answer, configure, lookup_suite, routed

pytestmark = pytest.mark.in_process


@pytest.mark.in_process(False)
def test_a_regression_fails_and_is_named(project):
    lookup_suite(project)
    answer(project, two="b")
    finished = project.run("score", "--json", code=1)
    assert finished.json["reasons"] == ["routing: routing_accuracy fell from 1.000 to 0.750"]
    figure = finished.suite["metrics"]["routing_accuracy"]
    assert (figure["value"], figure["paired"], figure["baseline"], figure["scored"]) == (0.75, 0.75, 1, 4)
    assert (figure["low"], figure["high"]) == pytest.approx((0.3006, 0.9544), abs=1e-4)  # Wilson
    assert [(each["case"], each["node"]) for each in finished.suite["regressions"]] == [("two", None)]
    assert finished.suite["confusion"] == {"a": {"a": 3, "b": 1}}
    out = project.run("score", code=1).out
    assert out.index("two") < out.index("95% interval")


@pytest.mark.parametrize(("gate", "code"), [("max_worse = 1", 0), ("max_worse = 0", 1)])
def test_a_gain_offsets_a_loss_and_both_are_listed(project, gate, code):
    lookup_suite(project, gate=gate, one="b")
    answer(project, one="a", two="b")
    suite = project.run("score", "--json", code=code).suite
    assert (suite["regressions"][0]["case"], suite["gains"][0]["case"]) == ("two", "one")


@pytest.mark.parametrize(
    ("gate", "code"),
    [
        ("max_drop = 0.25", 0),
        ("max_drop = 0.24", 1),
        ("max_drop = {routing_accuracy = 0.25}", 0),
        ("max_drop = 1\nmin = {routing_accuracy = 0.75}", 0),
        ("max_drop = 1\nmin = {routing_accuracy = 0.76}", 1),
    ],
)
def test_limits(project, gate, code):
    lookup_suite(project, gate=gate)
    answer(project, two="b")
    project.run("score", code=code)


def test_new_easy_cases_cannot_hide_a_loss_and_rows_may_move(project):
    rows = lookup_suite(project, one="b", two="b")
    project.goldset("routing", [*(routed(f"new{n}") for n in range(9)), *rows[::-1]])
    answer(project, **{f"new{n}": "a" for n in range(9)})
    assert len(project.run("score", "--json", code=0).suite["new_cases"]) == 9
    answer(project, three="b")
    figure = project.run("score", "--json", code=1).suite["metrics"]["routing_accuracy"]
    assert figure["value"] > figure["baseline"] > figure["paired"]


def test_must_pass_needs_no_baseline(project):
    lookup_suite(project, [routed("one", must_pass=True), routed("two")], accept=False, two="b")
    project.run("score", code=0)
    answer(project, one="b")
    assert "must_pass did not hold for one" in project.run("score", code=1).out


def test_pass_at_sets_what_must_pass_means(project):
    rows = [{"input": "q", "expected": {"docs": ["x"]}, "must_pass": True}]
    lookup_suite(project, rows, settings='metrics = ["mrr"]', accept=False, q={"docs": ["y", "x"]})
    project.run("score", code=1)
    configure(project, 'metrics = ["mrr"]', "pass_at = {mrr = 0.5}")
    project.run("score", code=0)


def test_a_new_crash_fails_though_the_case_was_wrong_before(project):
    lookup_suite(project, one="b")
    answer(project, one="!raise")
    assert "ValueError: no luck, at agent.py:" in project.run("score", code=1).out
    project.run("accept", code=2)
    project.run("accept", "--allow-errors", code=0)
    project.run("score", code=0)


def test_a_run_in_which_every_case_crashes_is_never_green(project):
    lookup_suite(project, [routed("one")], accept=False, one="!raise")
    project.run("score", code=1)
    project.run("accept", "--allow-errors", code=2)


def test_a_missing_baseline_is_invalid_in_ci(project):
    lookup_suite(project, accept=False)
    assert "evalkit accept" in project.run("score", code=2, CI="true").out


@pytest.mark.parametrize("slices", ['["lang:zh"]', '"*"', '["*"]', '["route:zh"]'])
def test_a_slice_cannot_collapse_under_a_flat_mean(project, slices):
    rows = [routed("en", tags=["lang:en"]), routed("zh", "zh", tags=["lang:zh"])]
    lookup_suite(project, rows, gate="max_drop = 0", en="b", zh="zh")
    answer(project, en="a", zh="b")
    project.run("score", code=0)
    configure(project, gate=f"max_drop = 0\nslices = {slices}")
    assert ":zh fell from 1.000 to 0.000" in project.run("score", code=1).out


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        (None, "gone: one"),
        (routed("one", "b", tags=["x"]), "label changed: one"),
        (routed("one", tags=["x"], input="two"), "label changed: one"),
        (routed("one", tags=["x"], must_pass=True), "must_pass changed: one"),
        (routed("one"), "gated tag changed: one"),
    ],
)
def test_a_moved_scorer_is_invalid_until_accepted(project, changed, expected):
    rows = lookup_suite(
        project, [routed("one", tags=["x"]), routed("two", tags=["x"])], gate='slices = ["x"]'
    )
    project.goldset("routing", [row for row in (changed, rows[1]) if row])
    assert expected in project.run("score", code=2).out
    project.run("accept", code=0)
    project.run("score", code=0)


def test_a_tag_that_is_not_gated_may_change(project):
    lookup_suite(project, [routed("one", tags=["x"])])
    project.goldset("routing", [routed("one", tags=["y"])])
    project.run("score", code=0)


def test_a_metric_may_not_come_or_go(project):
    lookup_suite(project)
    configure(project, 'metrics = ["routing_macro_f1"]')
    out = project.run("score", code=2).out
    assert "routing_macro_f1 is not in the baseline" in out
    assert "routing_accuracy is gone" in out


def test_a_suite_may_not_go(project):
    lookup_suite(project)
    project.goldset("other", [routed("one")])
    configure(project, name="other")
    project.run("accept", "other", code=0)
    assert 'suite "routing" has this baseline but is gone' in project.run("score", code=2).out
    assert "Deleted reports/baselines/routing.jsonl" in project.run("accept", code=0).out
    project.run("score", code=0)


def test_fail_outranks_invalid_within_and_across_suites(project):
    rows = lookup_suite(project)
    project.goldset("routing", rows[1:])
    project.write("evalkit.toml", '[suites.absent]\ntarget = "agent:run"\n' + project.read("evalkit.toml"))
    answer(project, two="b")
    verdict = project.run("score", "--json", code=1).json
    assert [suite["verdict"] for suite in verdict["suites"]] == ["invalid", "fail"]


def test_a_narrowed_run_says_so_and_cannot_be_accepted(project):
    lookup_suite(project, settings='metrics = ["routing_accuracy", "routing_macro_f1"]')
    assert "Narrowed" in project.run("score", "--metric", "routing_accuracy", code=0).out
    project.run("accept", "--metric", "routing_accuracy", code=2)


def test_macro_f1_weighs_each_route_alike(project):
    rows = [routed("one"), routed("two"), routed("three"), routed("rare", "b")]
    lookup_suite(project, rows, settings='metrics = ["routing_macro_f1"]', one="c", rare="b")
    answer(project, one="a", rare="a")
    figure = project.run("score", "--json", code=1).suite["metrics"]["routing_macro_f1"]
    assert (figure["baseline"], figure["paired"]) == pytest.approx(((0.8 + 1) / 2, (6 / 7 + 0) / 2))


def test_require_current_protects_gains_and_new_cases(project):
    rows = lookup_suite(project, gate="require_current = true", one="b")
    answer(project, one="a", five="a")
    assert "baseline is behind: one" in project.run("score", code=2).out
    project.run("accept", code=0)
    project.goldset("routing", [*rows, routed("five")])
    assert "baseline is behind: five" in project.run("score", code=2).out


@pytest.mark.parametrize(
    ("gate", "code"),
    [
        ("max_unscored = 0.24", 2),
        ("max_unscored = 0.25", 0),
        ("max_unscored = 0.25\nmin = {'judged:metric' = 0.8}", 1),
        ("min = {'judged:metric' = 0.8}", 2),
    ],
)
def test_unscored_cases(project, gate, code):
    project.write("judged.py", "def metric(case, outcome): return {'a': 1}.get(outcome.output['route'])")
    lookup_suite(project, settings='metrics = ["judged:metric"]', gate=gate)
    answer(project, one="unreadable")
    project.run("score", code=code)
    project.run("accept", code=0 if "0.25" in gate else 2)


@pytest.mark.parametrize("folder", ["site-packages", "dist-packages"])
@pytest.mark.in_process(False)
def test_a_crash_in_a_library_is_placed_in_the_users_own_code(project, folder):
    lookup_suite(project)
    library = project.write(f"{folder}/library.py", "def fail():\n    raise ValueError('no luck')\n")
    project.write("agent.py", "import library\ndef run(text):\n    library.fail()\n")
    assert "no luck, at agent.py:3" in project.run("score", code=1, PYTHONPATH=str(library.parent)).out
