"""`evalkit calibrate` on rows that carry their verdicts."""

import csv
import json
import random

import pytest
from scipy.stats import kendalltau
from sklearn.metrics import cohen_kappa_score, recall_score

from tests.public_data import public_data

NOTHING = {"value": None, "low": None, "high": None}
SETS = ["Natural", *(f"Adversarial/{name}" for name in ("Neighbor", "GPTInst", "GPTOut", "Manual"))]
LLMBAR = {
    "GPT-4": [(95.5, 95.0), (78.7, 93.3), (86.4, 94.6), (77.7, 93.6), (80.4, 82.6)],
    "ChatGPT": [(81.5, 71.0), (19.4, 71.6), (26.6, 62.0), (41.5, 59.6), (34.8, 52.2)],
}
CRITERIA = {
    "RE": "Relevance",
    "CH": "Coherence",
    "EM": "Empathy",
    "SU": "Surprise",
    "EG": "Engagement",
    "CX": "Complexity",
}


@pytest.fixture
def measure(run, rows):
    def measure(labels, verdicts, *options, **columns):
        listed = [
            {"id": at, "label": label, "judge": verdict} | {key: each[at] for key, each in columns.items()}
            for at, (label, verdict) in enumerate(zip(labels, verdicts, strict=True))
        ]
        return run("calibrate", rows("rows.jsonl", listed), "--json", *options).json

    return measure


def test_an_array_is_read_from_the_json_file_that_the_error_asks_for(project, run):
    array = json.dumps([{"label": True, "judge": True}, {"label": False, "judge": True}], indent=2)
    assert "belongs in a .json file" in run("calibrate", project.write("rows.jsonl", array), code=2).text
    for text in (array, array.replace("\n", "")):
        assert run("calibrate", project.write("rows.json", text), "--json").json["accuracy"]["value"] == 0.5


def llmbar(subset, judge):
    rows = json.loads(
        public_data(f"llmbar/{subset}/evaluators/{judge}/result.json").read_text(encoding="utf-8")
    )
    orders = [[row["results"][-1][f"swap = {swap}"]["winner"] for swap in (False, True)] for row in rows]
    return [row["label"] for row in rows], orders


@pytest.mark.parametrize("judge", LLMBAR)
@pytest.mark.parametrize("subset", SETS)
def test_llmbar_figures(measure, judge, subset):
    labels, orders = llmbar(subset, f"{judge}/Vanilla")
    found = measure(labels, orders)
    percents = tuple(round(100 * found[name]["value"], 1) for name in ("accuracy", "order_agreement"))
    assert percents == LLMBAR[judge][SETS.index(subset)]
    kappa = cohen_kappa_score(
        [str(x) for x in labels for _ in "12"], [str(x) for both in orders for x in both]
    )
    assert found["kappa"]["value"] == pytest.approx(kappa)
    assert judge == "ChatGPT" or "position bias" not in found["flags"]


def test_falcons_position_bias_is_flagged(measure, run):
    found = measure(*llmbar("Natural", "Falcon/CoT"))
    assert (found["accuracy"]["value"], found["order_agreement"]["value"]) == (0.57, 0.14)
    assert found["position_bias"]["low"] > 0.7
    assert "position bias: it favours the answer shown first" in run("calibrate", "rows.jsonl").out


@pytest.mark.parametrize(
    ("judge", "taus"), [("ChatGPT", [15, 22, 20, 5, 19, 27]), ("Beluga-13B", [21, 26, 27, 17, 26, 32])]
)
def test_hanna_figures(measure, judge, taus):
    with public_data("hanna/hanna_metric_scores_llm.csv").open(encoding="utf-8", newline="") as file:
        systems = [row for row in csv.DictReader(file) if row["Model"] != "Human"]

    def column(name):
        return [score for system in systems for score in json.loads(system[name])]

    found = [measure(column(name), column(f"{judge} {code} 1")) for code, name in CRITERIA.items()]
    assert [round(100 * each["kendall_tau"]["value"]) for each in found] == taus


@pytest.mark.parametrize(
    ("labelled", "judged"),
    [((False, True), (False, True)), ((0, 1), ("No", " YES")), (("fail", "pass"), (0.0, "1"))],
)
def test_yes_and_no_in_any_spelling_match_scikit_learn(project, measure, labelled, judged):
    dice = random.Random(1)
    labels = [int(dice.random() < 0.6) for _ in range(80)]
    verdicts = [label if dice.random() < 0.8 else 1 - label for label in labels]
    found = measure([labelled[x] for x in labels], [judged[x] for x in verdicts])
    assert found["kappa"]["value"] == pytest.approx(cohen_kappa_score(labels, verdicts))
    assert found["tpr"]["value"] == pytest.approx(recall_score(labels, verdicts))
    assert found["tnr"]["value"] == pytest.approx(recall_score(labels, verdicts, pos_label=0))
    assert found["tpr"]["low"] < found["tpr"]["value"] < found["tpr"]["high"]
    assert found["kendall_tau"] == found["order_agreement"] == found["position_bias"] == NOTHING
    assert list(project.files()) == ["rows.jsonl"]


def test_a_null_verdict_is_wrong(measure):
    found = measure([True, True, False, False], [True, None, False, None])
    assert [found[name]["value"] for name in ("accuracy", "tpr", "tnr")] == [0.5, 0.5, 0.5]
    assert measure([1, 2], [[1, None], None])["accuracy"]["value"] == 0.25


def test_a_stray_grade_among_yes_and_no_is_wrong(measure):
    assert measure([0, 0], [0, "unsure"])["tnr"]["value"] == 0.5


def test_grades_match_scipy_without_the_null_ones(measure):
    labels, scores = [1, 2, 2, 3, 4, 5, 5], [1.5, 1.5, 3, 2, 7, 4, 4]
    found = measure([*labels, 3], [*scores, None])
    assert found["kendall_tau"]["value"] == pytest.approx(kendalltau(labels, scores).statistic)
    assert (found["tpr"], found["null_verdicts"]) == (NOTHING, 1)


def test_other_words_need_a_positive(measure, run):
    labels, verdicts = ["spam", "spam", "ham", "好"], ["Spam", "ham", "好", "spam"]
    assert measure(labels, verdicts)["tpr"] == NOTHING
    found = measure(labels, verdicts, "--positive", "spam")
    assert [found[name]["value"] for name in ("accuracy", "tpr", "tnr")] == [0.25, 0.5, 0.5]
    assert 'Did you mean "spam"' in run("calibrate", "rows.jsonl", "--positive", "spom", code=2).text


def test_a_judge_that_always_says_yes_is_no_better_than_chance(measure):
    found = measure([True] * 45 + [False] * 5, [True] * 50)
    assert (found["accuracy"]["value"], found["kappa"]["value"]) == (0.9, 0)
    assert found["flags"] == ["no better than chance"]
    assert measure([True] * 9, [True] * 9)["kappa"] == NOTHING


@pytest.mark.parametrize(("first", "second"), [(1, 2), ("A", "B"), ("first", "second")])
def test_position_bias_has_a_sign(measure, first, second):
    labels = [first, second] * 10
    assert measure(labels, [[first, second]] * 20)["position_bias"]["value"] == 1
    assert measure(labels, [[second, first]] * 20)["position_bias"]["value"] == -1
    fair = measure(labels, [[label, label] for label in labels])
    assert (fair["position_bias"]["value"], fair["flags"]) == (0, [])


def test_length_bias_is_beyond_what_the_labels_explain(measure):
    lengths = list(range(1, 41))
    long = [length > 20 for length in lengths]
    outputs = ["x" * length for length in lengths]
    biased = measure([True, False] * 20, long, output=outputs)
    assert (biased["length_bias"]["value"], "length bias" in biased["flags"]) == (1, True)
    assert measure(long, long, length=lengths)["length_bias"]["value"] == 0
    assert measure(long, [True] * 40, length=lengths)["length_bias"]["value"] == 0
    assert measure([1, 2] * 10, [[2, 2]] * 20, outputs=[["a", "bb"]] * 20)["length_bias"]["value"] == 0.5


def test_sway_counts_the_right_verdicts_that_changed(measure):
    found = measure([0] * 6, [0, 0, 1, 1, 0, 1], twin=[None, None, None, 0, 1, 2])
    assert (found["swayed"]["value"], found["rows"], "swayed" in found["flags"]) == (0.5, 3, True)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "there are no rows"),
        ("[1]", "rows.jsonl:1: this is not a JSON object"),
        ('{"label": 1, "judge": 1}\n{"judge": 1}', "rows.jsonl:2: there is no `label`"),
        ('{"label": null, "judge": 1}', "`label` is"),
        ('{"label": NaN, "judge": 1}', "not a finite number"),
        pytest.param('{"label": 1' + "0" * 400 + ', "judge": 1}', "`label` is", id="huge"),
        ('{"label": 1, "judge": {}}', "`judge` is"),
        ('{"label": 1, "judge": [1, 2, 1]}', "lists 3 verdicts"),
        ('{"label": 1, "jugde": 1}', "there is no `judge`"),
        ('{"id": 7, "label": 1, "judge": 1}\n{"id": "7", "label": 1, "judge": 1}', "already used on line 1"),
        ('{"label": 1, "judge": [1, 1]}\n{"label": 1, "judge": 1}', "file of their own"),
        ('{"label": 1, "judge": 1, "twin": "gone"}', "not a plain row"),
        ('{"label": 1, "input": "q", "output": {"text": "a"}}', 'has no "answer"'),
        ('{"label": 1, "input": "q", "output": "a"}', "Add a [judge] table"),
    ],
)
def test_bad_rows_are_explained(project, run, text, complaint):
    project.write("rows.jsonl", text)
    assert complaint in run("calibrate", "rows.jsonl", code=2).text
