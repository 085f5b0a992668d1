import pytest

from tests.judges.scripted import ruling, shown


def prefers_good(body):
    good = [side for side in ("first", "second") if "good" in shown(body)[side]]
    return ruling(good[0] if len(good) == 1 else "tie")


@pytest.fixture
def runs(project, rows):
    def write(a, b, judge='model = "j"'):
        project.write("evalkit.toml", f"[judge]\n{judge}")
        return [
            rows(
                name, [{"id": f"c{at}", "input": f"q{at}", "output": each} for at, each in enumerate(outputs)]
            )
            for name, outputs in (("a.jsonl", a), ("b.jsonl", b))
        ]

    return write


def test_each_pair_is_asked_in_both_orders_and_replays_either_way_round(model, run, runs):
    a, b = runs(["good", "bad", "x", "same", "", "only"], [{"answer": "bad"}, "good", "y", "same", "any"])
    model.reply = prefers_good
    assert "--record" in run("pairwise", a, b, code=2).text
    found = run("pairwise", a, b, "--record", "--json").json
    assert [case["result"] for case in found["cases"]] == ["a", "b", "tie", "same", "b"]
    assert (found["unpaired"], found["better"]) == (["c5"], None)
    assert run("pairwise", b, a, "--json").json["counts"]["a"] == 2
    assert len(model.requests) == 6


def test_the_rubric_label_compares_by_each_rows_question(project, model, run, rows):
    model.reply = prefers_good
    project.write("evalkit.toml", '[judge]\nmodel = "j"')
    row = {"input": "q", "expected": {"rubric": "Is it kind?"}}
    files = [rows(f"{text}.jsonl", [row | {"output": text}]) for text in ("bad", "good")]
    assert run("pairwise", *files, "--metric", "rubric", "--live", "--json").json["counts"]["b"] == 1
    assert all(body["messages"][-1]["content"].endswith("Is it kind?") for body in model.requests)


def test_a_clear_winner_is_named(model, run, runs):
    model.reply = prefers_good
    files = runs(["bad"] * 6, ["good"] * 6)
    assert run("pairwise", *files, "--record").out.startswith("B is better")
    assert run("pairwise", *files, "--json").json["b_win_rate"]["value"] == 1


def test_a_judge_that_always_takes_the_first_gives_no_win(model, run, runs):
    model.reply = lambda body: ruling("first")
    found = run("pairwise", *runs(["x"] * 6, ["y"] * 6), "--live", "--json").json
    assert (found["counts"]["split"], found["better"], found["position_bias"]["value"]) == (6, None, 1)


def test_one_unreadable_order_leaves_the_pair_unscored(model, run, runs):
    model.reply = lambda body: ruling("first") if shown(body)["first"] == "x" else "Hm"
    found = run("pairwise", *runs(["x"], ["y"]), "--live", "--json", code=2).json
    assert (found["counts"]["unscored"], found["counts"]["a"]) == (1, 0)


def test_a_panel_needs_a_majority(model, run, runs):
    model.reply = lambda body: prefers_good(body) if body["model"] == "fair" else ruling("tie")
    for panel, result in (('["fair", "fair", "shy"]', "a"), ('["fair", "shy"]', "tie")):
        files = runs(["good"], ["bad"], f"panel = {panel}")
        assert run("pairwise", *files, "--live", "--json").json["cases"][0]["result"] == result


def test_runs_of_different_questions_are_refused(project, run, runs):
    files = runs(["x"], ["y"])
    project.edit("b.jsonl", "q0", "other")
    assert "another input" in run("pairwise", *files, code=2).text


def test_the_judge_is_calibrated_on_labelled_pairs(project, model, run, rows):
    project.write("evalkit.toml", '[judge]\nmodel = "j"')
    model.reply = prefers_good
    pairs = [(["good", "bad"], 1), (["bad", "good"], 2), (["x", "y"], "tie"), (["x", "y"], 1)]
    listed = [{"input": at, "outputs": outputs, "label": label} for at, (outputs, label) in enumerate(pairs)]
    found = run("calibrate", rows("pairs.jsonl", listed), "--live", "--json").json
    assert (found["accuracy"]["value"], found["order_agreement"]["value"], found["stored"]) == (0.75, 1, None)


def test_runs_without_answers_are_not_called_the_same(run, runs):
    assert "no row has an answer" in run("pairwise", *runs([{"route": "a"}], [{"route": "b"}]), code=2).text


def test_prune_keeps_the_calibration_calls_that_some_judge_still_makes(project, model, run, rows):
    model.reply = lambda body: ruling("yes")
    project.write("evalkit.toml", '[judge]\nmodel = "j"\n[suites.s]\njudge = { model = "own" }')
    project.goldset("s", [{"input": "q", "output": "a", "expected": {"answer": "a"}}])
    labelled = [{"id": text, "input": "q", "output": text, "label": True} for text in "ab"]
    file = rows("calibration/mine.jsonl", labelled)
    judges = [(), ("--suite", "s", "--metric", "format")]
    for options in judges:
        run("calibrate", file, *options, "--record")
    rows(file, [labelled[0], labelled[1] | {"output": "c"}])
    assert "_calibrate/mine is kept" in run("prune", "--delete").out
    run("calibrate", file, "--record")
    assert "Deleted 2 unused calls" in run("prune", "--delete").out
    run("calibrate", file)
    run("calibrate", file, *judges[1], "--record")
    assert len(model.requests) == 6


def test_prune_keeps_the_calibration_of_a_rubric_that_nothing_stored_names(project, model, run, rows):
    model.reply = prefers_good
    project.goldset("s", [{"input": "q", "output": "a", "expected": {"answer": "a"}}])
    project.write("evalkit.toml", '[judge]\nmodel = "j"')
    project.write("rubrics/tone.toml", 'question = "Is it polite?"')
    file = rows(
        "calibration/pairs.jsonl", [{"id": "p", "input": "q", "outputs": ["good", "bad"], "label": 1}]
    )
    for metric in ("accuracy", "tone"):
        run("calibrate", file, "--metric", metric, "--record")
    assert "_calibrate" not in run("prune").out
    project.write("rubrics/tone.toml", 'question = "Is it polite?')
    assert "_calibrate/pairs is kept" in run("prune").out
