"""Calibrating the configured judge, and what that does to a suite's verdict."""

import pytest

from tests.judges.scripted import likes_good, ruling, shown, suite_of


def labelled(tp, fn, tn, fp):
    kinds = [(True, "good")] * tp + [(True, "bad")] * fn + [(False, "bad")] * tn + [(False, "good")] * fp
    return [{"input": f"q{at}", "output": output, "label": label} for at, (label, output) in enumerate(kinds)]


@pytest.fixture
def calibrated(project, model, run, rows):
    def calibrated(counts, gate=""):
        suite_of(project, ["good"] * 6 + ["bad"] * 4, gate=gate)
        model.reply = likes_good
        run("record")
        return counts and run("calibrate", rows("labels.jsonl", labelled(*counts)), "--record", "--json").json

    return calibrated


def standing(finished, metric="judge:accuracy"):
    return finished.suite["judges"][metric]


def test_a_calibration_replays_to_the_same_bytes(project, model, run, calibrated):
    recorded = calibrated((4, 1, 3, 2))
    files, asked = project.files(), len(model.requests)
    replayed = run("calibrate", "labels.jsonl", "--json").json
    assert (replayed["tpr"]["value"], replayed["tnr"]["value"]) == (0.8, 0.6)
    assert replayed == recorded | {"calls": {"replayed": 10, "live": 0}}
    assert (project.files(), len(model.requests)) == (files, asked)
    assert replayed["stored"] in files


def test_nothing_reaches_a_model_unasked_and_live_stores_no_call(project, model, run, rows):
    suite_of(project, ["good"])
    model.reply = likes_good
    assert "--record" in run("calibrate", rows("labels.jsonl", labelled(1, 0, 1, 0)), code=2).text
    assert not model.requests
    run("calibrate", "labels.jsonl", "--live")
    assert (len(model.requests), (project.root / "cassettes").exists()) == (2, False)


def test_a_failed_call_stores_no_calibration(project, model, run, rows):
    suite_of(project, ["good"])
    model.reply = lambda body: (401, {}, {"error": {"message": f"wrong key {model.key}"}})
    failed = run("calibrate", rows("labels.jsonl", labelled(9, 0, 9, 0)), "--record", "--jobs", 1, code=2)
    assert "wrong key" in failed.text
    assert model.key not in failed.text
    assert (len(model.requests), (project.root / "reports").exists()) == (1, False)


def test_the_pass_rate_is_corrected(run, calibrated):
    calibrated((18, 2, 14, 6), gate="min_kappa = 0.6")
    found = standing(run("score", "--json"))
    value, low, high = found["corrected"]
    assert (found["status"], found["rows"], found["kappa"][0]) == ("calibrated", 40, pytest.approx(0.6))
    assert value == pytest.approx((0.6 - 0.3) / (0.9 - 0.3))
    assert low < value < high
    assert "the pass rate is 0.50" in run("score").out


@pytest.mark.parametrize(
    ("counts", "status"), [(None, "uncalibrated"), ((5, 5, 5, 5), "no better than chance")]
)
def test_a_doubtful_judge_is_marked_and_corrects_nothing(run, calibrated, counts, status):
    calibrated(counts)
    found = standing(run("score", "--json"))
    assert (found["status"], found["corrected"]) == (status, None)
    assert f"judge:accuracy is {status}" in run("score").out


@pytest.mark.parametrize(
    ("counts", "complaint"),
    [
        (None, "since it is uncalibrated"),
        ((7, 3, 7, 3), "kappa 0.400, below min_kappa 0.5"),
        ((1, 0, 1, 0), "2 labelled rows cannot tell it from chance"),
        ((9, 0, 0, 0), "one kind of row"),
    ],
)
def test_min_kappa_unmet_is_invalid(run, calibrated, counts, complaint):
    calibrated(counts, gate="min_kappa = 0.5")
    assert complaint in " ".join(run("score", "--json", code=2).json["reasons"])


def test_min_kappa_needs_a_judge(project, run):
    project.goldset("qa", [{"input": "q", "output": "a", "expected": {"answer": "a"}}])
    project.write("evalkit.toml", "[suites.qa.gate]\nmin_kappa = 0.5")
    assert "no judge metric" in run("score", code=2).text


def test_a_changed_model_is_uncalibrated_again(project, run, calibrated):
    calibrated((10, 0, 10, 0))
    project.edit("evalkit.toml", '"j"', '"k"')
    assert "uncalibrated, as its rubric, model or sampling has changed" in run("record").out


def test_verdicts_that_came_with_their_rows_calibrate_no_suite(run, rows, calibrated):
    calibrated(None)
    run("calibrate", rows("accuracy.jsonl", [{"label": at % 2, "judge": at % 2} for at in range(40)]))
    assert standing(run("score", "--json"))["status"] == "uncalibrated"


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [('"format": 1', '"format": 2', "newer release"), ('"rows": 10', '"rows": -1', "`table` is damaged")],
)
def test_a_damaged_calibration_is_invalid(project, run, calibrated, old, new, complaint):
    project.edit(calibrated((10, 0, 10, 0))["stored"], old, new)
    assert complaint in run("score", code=2).text


def test_a_graded_judge_is_held_to_the_gates_pass_mark(project, model, run, rows):
    project.write("rubrics/tone.toml", 'question = "How polite?"\nscale = 5')
    suite_of(project, ["4", "2"], "judge:tone", gate='pass_at = { "judge:tone" = 0.75 }')
    model.reply = lambda body: ruling(int(shown(body)["answer"]))
    grades = [(5, 4), (4, 5), (2, 1), (1, 2)] * 5
    listed = [{"input": at, "label": label, "output": str(said)} for at, (label, said) in enumerate(grades)]
    found = run("calibrate", rows("labels.jsonl", listed), "--record", "--json").json
    assert (found["accuracy"]["value"], found["kendall_tau"]["value"]) == (0, pytest.approx(1 / 3))
    assert standing(run("record", "--json"), "judge:tone")["kappa"][0] == 1


def test_a_label_that_the_judge_cannot_give_is_refused_before_any_call(project, model, run, rows):
    suite_of(project, ["good"])
    file = rows("labels.jsonl", [{"input": "q", "output": "a", "label": 4}])
    assert "Label it true or false" in run("calibrate", file, "--live", code=2).text
    assert not model.requests
