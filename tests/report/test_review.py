import json

import pytest
from openpyxl import load_workbook

from tests.judges.scripted import ruling, shown
from tests.scripted_user import simulated, with_user

pytestmark = pytest.mark.in_process


SECRET = "sk-proj-Zq8Lm3Vx7Rt2Yb9Nc4Kd6Hs1Wf5Gj0PaXe"
AGENT = """
    import json
    from pathlib import Path

    def run(question):
        return {"answer": json.loads(Path(__file__).with_name("answers.json").read_text())[question]}
"""


def agent(project, answers, settings=""):
    project.write("agent.py", AGENT)
    project.write("answers.json", json.dumps(answers))
    project.write("evalkit.toml", f'[suites.faq]\ntarget = "agent:run"\n{settings}')


def rows(project):
    return [json.loads(line) for line in project.read("goldsets/faq.jsonl").splitlines()]


def fill_in(project, edits):
    book = load_workbook(project.root / "review.xlsx")
    sheet = book["review"]
    assert not [cell for row in sheet for cell in row if cell.data_type == "f"]
    headings = [cell.value for cell in sheet[1]]
    for (line, heading), text in edits.items():
        sheet.cell(line + 1, headings.index(heading) + 1).value = text
    book.save(project.root / "review.xlsx")


@pytest.mark.in_process(False)
def test_a_workbook_refuses_changed_rows_and_hidden_credentials(project):
    keyed = f"key {SECRET}"
    agent(project, {"a": '["=x"]', "b": "B", "c": "C", keyed: keyed, "e": keyed, "f": "F"})
    cases = [
        {"input": "a"},
        {"input": "b", "expected": {"answer": "old"}},
        {"input": "c", "expected": {"answer": keyed}},
        {"id": "d", "input": keyed, "expected": {"answer": keyed}},
        {"input": "e"},
        {"turns": [{"input": "f"}, {"input": "crash"}, {"input": "f"}]},
    ]
    project.goldset("faq", cases)
    project.run("review", "faq", "--output", "review.html", code=0)
    project.run("review", "faq", "--output", "review.xlsx", code=0)
    written = [list(sheet.values) for sheet in load_workbook(project.root / "review.xlsx")]
    assert SECRET[-20:] not in project.read("review.html") + str(written)
    edits = {(2, "expected answer"): "mine", (3, "expected answer"): "the key REDACTED"}
    fill_in(project, edits | {(1, "approve"): "yes", (6, "approve"): "x"})
    assert "someone's work" in project.run("review", "faq", "--output", "review.xlsx", code=2).text
    cases[1]["expected"]["answer"] = "theirs"
    project.goldset("faq", cases)
    refused = project.run("review", "faq", "--apply", "review.xlsx", code=2).out
    assert "has changed in the gold set" in refused
    assert "hidden credential" in refused
    cases[0]["expected"] = {"answer": ['["=x"]']}
    cases[5]["turns"][0]["expected"] = {"answer": "F"}
    assert rows(project) == cases
    fill_in(project, {(5, "approve"): "yes", (7, "expected answer"): "later"})
    refused = project.run("review", "faq", "--apply", "review.xlsx", code=2).out
    assert "review.xlsx:6: it has another label already, or no answer that can be approved" in refused
    cases[5]["turns"][1]["expected"] = {"answer": "later"}
    assert rows(project) == cases


def test_a_workbook_may_be_rearranged_and_a_right_answer_approved(project):
    agent(project, {"a": "A", "b": "B"})
    project.goldset("faq", [{"input": "a", "expected": {"answer": "A"}}, {"input": "b"}])
    project.run("review", "faq", "--output", "review.xlsx", code=0)
    fill_in(project, {(1, "approve"): "yes", (2, "approve"): "yes"})
    book = load_workbook(project.root / "review.xlsx")
    for cell in book["review"][1]:
        cell.value = f"{cell.value.title()} "
    book["review"].insert_rows(1)
    book["review"]["A1"], book["review"].title = "Checked on Monday", "done"
    book.save(project.root / "review.xlsx")
    project.run("review", "faq", "--apply", "review.xlsx", code=0)
    assert [row["expected"] for row in rows(project)] == [{"answer": "A"}, {"answer": "B"}]


@pytest.mark.parametrize(
    ("output", "metric", "offered"),
    [
        ({"answer": "30 days"}, "answer_match", True),
        ({"answer": "..."}, "answer_match", False),
        ({"answer": "30 days"}, "not_contains", False),
        ({"route": "billing"}, "routing_accuracy", True),
        ({"route": "billing "}, "routing_accuracy", False),
    ],
)
def test_approval_gives_only_labels_that_are_read_pass_and_can_fail(project, output, metric, offered):
    project.write("evalkit.toml", f'[suites.faq]\nmetrics = ["{metric}"]')
    project.goldset("faq", [{"input": "a", "output": output}])
    project.run("review", "faq", "--output", "review.html", code=0)
    assert ("Approve the" in project.read("review.html")) == offered


@pytest.mark.in_process(False)
def test_no_credential_or_redacted_text_is_in_a_review(project, model):
    hidden = "ticket-4711 and plum-tree-harbour-42"
    project.env["SHOP_API_KEY"] = "plum-tree-harbour-42"
    model.reply = lambda body: ruling("yes", hidden)
    project.write("rubrics/own.md", hidden)
    settings = 'metrics = ["rubric", "judge:own"]\nredact = ["ticket-[0-9]+"]\n[judge]\nmodel = "j"'
    project.write("evalkit.toml", f"[suites.faq]\n{settings}")
    output = {"answer": hidden, "context": [hidden], "docs": [hidden]}
    turn = {"input": hidden, "output": output, "expected": {"rubric": hidden, "answer": hidden}}
    project.goldset("faq", [{"id": hidden, "turns": [turn, turn]}])
    for name in ("review.html", "review.xlsx"):
        project.run("review", "faq", "--output", name, "--record", code=0)
    written = [list(sheet.values) for sheet in load_workbook(project.root / "review.xlsx")]
    text = project.read("review.html") + str(written)
    assert "agree with judge:own" in text and "ticket-4711" not in text and "plum-tree" not in text


def test_verdicts_calibrate_the_judge_and_outlast_it(project, model):
    def judge(body):
        scale = "1 (worst)" in body["messages"][0]["content"]
        return ruling(((1, 4) if scale else ("no", "yes"))["good" in shown(body)["answer"]])

    def turn(text):
        output = {"answer": text, "context": ["A passage."]}
        return {
            "input": {"n": 1.0},
            "output": output,
            "expected": {"rubric": f"Is it {text}?", "answer": "x"},
        }

    def standings():
        judges = project.run("score", "--json", code=0).suite["judges"].values()
        return [(each["status"], each["rows"], each["reviewers"]) for each in judges]

    model.reply = judge
    project.write("rubrics/tone.toml", 'question = "How polite?"\nscale = 5\nuses = ["context", "reference"]')
    settings = 'metrics = ["judge:tone", "rubric"]\ngate.pass_at = { "judge:tone" = 0.75 }'
    project.write("evalkit.toml", f'[suites.faq]\n{settings}\n[judge]\nmodel = "first"')
    project.goldset("faq", [{"id": n, "turns": [turn(f"good {n}"), turn(f"bad {n}")]} for n in range(6)])
    project.run("review", "faq", "--output", "review.xlsx", "--record", code=0)
    asked, model.requests = sorted(json.dumps(body["messages"]) for body in model.requests), []
    verdicts = {(n, f"agree with {name}"): "yes" for n in range(1, 13) for name in ("judge:tone", "rubric")}
    fill_in(project, verdicts | {(1, "agree with rubric"): "no"})
    project.run("review", "faq", "--apply", "review.xlsx", "--by", "Ann", code=0)
    assert standings() == [("calibrated", 12, ["Ann"])] * 2
    told = project.run("score", code=0).out
    assert "judge:tone has kappa 1.00" in told and "rubric has kappa 0.83" in told
    assert "from Ann, who saw its verdicts" in told and not model.requests

    project.edit("evalkit.toml", "first", "second")
    assert "No calibration is stored" in project.run("review", "faq", "--apply", "review.xlsx", code=0).out
    for file in (project.root / "calibration").iterdir():
        project.run("calibrate", file, "--record", code=0)
    assert sorted(json.dumps(body["messages"]) for body in model.requests) == asked

    project.write("blind.csv", "input,output,rubric,label\nq,good,Is it?,yes\nq,good,Is it not?,no")
    project.run("calibrate", "blind.csv", "--record", code=0)
    assert model.requests[-1]["messages"][-1]["content"].endswith(("Is it?", "Is it not?"))
    applied = project.run("review", "faq", "--apply", "review.xlsx", code=0).out
    assert "keeps its calibration from blind.csv" in applied
    project.write("bare.csv", "input,output,label\nq,good,yes")
    assert 'there is no "rubric"' in project.run("calibrate", "bare.csv", "--metric", "rubric", code=2).text


@pytest.mark.parametrize(
    ("name", "text", "told"),
    [
        ("a.html", "<p>", "Save button"),
        ("a.json", '{"format": 1}', "not a review"),
        ("a.json", '{"format": 1, "suite": "other", "items": []}', "a review of"),
        ("a.xlsx", "text", "not a readable"),
    ],
)
def test_another_file_is_refused(project, name, text, told):
    agent(project, {})
    project.goldset("faq", [{"input": "a"}])
    project.write(name, text)
    assert told in project.run("review", "faq", "--apply", name, code=2).text


def test_a_simulated_users_last_answer_is_approved_and_judged(project, model):
    model.reply = with_user(lambda body: ruling("yes"))
    settings = 'metrics = ["answer_match", "judge:accuracy"]\n[judge]\nmodel = "j"'
    agent(project, {"lamp": "Which colour?", "red": "It is ordered."}, settings)
    project.goldset("faq", [simulated("buy", "lamp", "red => ordered")])
    project.run("review", "faq", "--output", "review.xlsx", "--record", code=0)
    fill_in(project, {(1, "approve"): "yes", (1, "agree with judge:accuracy"): "yes"})
    project.run("review", "faq", "--apply", "review.xlsx", code=0)
    assert rows(project)[0]["expected"] == {"answer": "It is ordered."}
    row = json.loads(project.read("calibration/faq-judge-accuracy.jsonl"))
    assert "Which colour?" in str(row["input"])
    assert shown(model.requests[-1]) == {"question": row["input"], "answer": row["output"]}
