"""The labels that check an answer without code, and what a gold set's columns and spellings do to a run."""

import json

import pytest

from evalkit import Case, Trace
from evalkit.core.outcome import Outcome
from evalkit.metrics import patterns
from evalkit.metrics.labels import BY_NAME, read_labels
from tests.agents import LOOKUP, answer, configure, lookup_suite, routed
from tests.judges.scripted import ruling

TOTAL = {"type": "object", "required": ["total"], "properties": {"total": {"type": "number"}}}
KEYED = {"patternProperties": {"^n_": {"type": "number"}}, "additionalProperties": False}
MACRO = 'metrics = ["routing_macro_f1"]'
SLOW = "^(a|aa)+$"


def scored(key, label, output):
    output = output if key == "citations" else {"answer": output}
    return BY_NAME[key].score(Case("a", "q", read_labels({key: label})), Outcome(output, {}, Trace()))


def citing(text, docs=("refunds", "terms of sale"), **more):
    return {"answer": text, "docs": [*docs], **more}


@pytest.mark.parametrize(
    ("key", "label", "output", "reason"),
    [
        ("contains", ["refund", "30 days"], "Refunds take thirty days.", None),
        ("contains", ["refund", "30 days"], "Refunds take 130 days.", 'the answer lacks "30 days"'),
        ("contains", "refund", "<think>refund</think>No.", "lacks"),
        ("not_contains", ["sorry", "AI"], "We said so.", None),
        ("not_contains", ["sorry", "AI"], "**Sorry**, no.", 'the answer has "sorry"'),
        ("regex", r"NB-\d{5}\b", "It is NB-10234.", None),
        ("regex", r"NB-\d{5}\b", "It is nb-10234.", "nothing in the answer matches NB-"),
        ("regex", r"^(?!.*sorry)", "so sorry", "nothing"),
        ("regex", "a ", "a.", "nothing"),
        ("json_schema", {}, " [1] ", None),
        ("json_schema", {}, "NaN", "not JSON"),
        ("json_schema", {}, "", "not JSON"),
        ("json_schema", {}, "```json\n{}\n```", "code fence"),
        ("json_schema", {}, "[" * 5000, "nested"),
        ("json_schema", {}, {"role": "assistant", "content": "Hello"}, "not JSON"),
        ("json_schema", {}, {"content": "Hello", "type": "ai"}, "not JSON"),
        ("json_schema", {}, [{"type": "text", "text": "Hello"}], "not JSON"),
        ("json_schema", TOTAL, {"role": "assistant", "content": '{"total": 1}'}, None),
        ("json_schema", TOTAL, {"total": 1, "text": "one"}, None),
        ("json_schema", {"type": "array"}, ["a", {"b": 1}], None),
        ("json_schema", TOTAL, '{"total": "1"}', "at $.total, '1' is not of type 'number'"),
        ("json_schema", {"$defs": {"t": TOTAL}, "items": {"$ref": "#/$defs/t"}}, "[{}]", "required"),
        ("json_schema", {"format": "date"}, '"tomorrow"', "not a 'date'"),
        ("json_schema", KEYED, '{"n_a": 1}', None),
        ("json_schema", KEYED, '{"n_a": "1"}', "not of type"),
        ("json_schema", KEYED, '{"a": 1}', "unexpected"),
        ("number", 1200, "That is $1,200.00 in all.", None),
        ("number", 42, "forty-two", None),
        ("number", 0.00001, "0.00001", None),
        ("number", 42, "It is 420, or -42.", "gives -42, not 42"),
        ("number", 42, "It is not 42.", "negated"),
        ("number", 2, "1. Ask.\n2. Wait.", "part of something else"),
        ("number", 0, "No idea.", "no number"),
        ("number", {"value": 0.3, "tolerance": 0.1}, "about 0.4", None),
        ("number", {"value": 0.3, "tolerance": 0.1}, "about 0.41", "not 0.3 ± 0.1"),
        ("citations", True, citing("Yes [refunds], [Source: terms of sale; 2]. See `a[9]`."), None),
        ("citations", True, citing("Yes.", citations=[{"id": "refunds"}]), None),
        ("citations", True, citing("Yes, see [our site](/about)."), "cites no document"),
        ("citations", True, citing("Yes [refunds][returns policy]."), 'cites "returns policy"'),
        ("citations", True, citing("Yes [3]."), 'cites "3"'),
        ("citations", True, citing("Yes [1].", [7, 9]), 'cites "1"'),
        ("citations", True, citing("Yes [1].", []), "nothing was retrieved"),
        ("citations", True, citing("[It](https://a.test/x) is.", ["https://a.test/x"]), None),
        ("citations", True, citing("[1](https://a.test/y)", ["https://a.test/x"]), "a.test/y"),
    ],
)
def test_an_answer_passes_or_fails_with_a_reason(key, label, output, reason):
    score = scored(key, label, output)
    assert score.value == (reason is None)
    assert (reason or "") in (score.reason or "")


@pytest.mark.parametrize(
    ("key", "label", "shape"),
    [
        ("regex", SLOW, "{}"),
        ("json_schema", {"pattern": SLOW}, '"{}"'),
        ("json_schema", {"additionalProperties": False, "patternProperties": {SLOW: {}}}, '{{"{}": 1}}'),
        (
            "json_schema",
            {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": SLOW, "items": {"$ref": "#"}},
            '["{}"]',
        ),
    ],
)
def test_a_pattern_that_would_not_end_leaves_the_case_unscored(monkeypatch, key, label, shape):
    monkeypatch.setattr(patterns, "MAX_SECONDS", 0.02)
    assert scored(key, label, shape.format("a" * 80 + "!")) == patterns.TOO_SLOW


def test_every_label_is_scored_by_default_from_a_table_and_replays(project, model, run):
    project.write("agent.py", LOOKUP)
    project.write(
        "goldsets/routing.csv",
        "id,input,contains,must_not_contain,regex,json_schema,number,similar,citations,rubric\n"
        "a,a,days,sorry,[0-9]+,{},30,It takes a month.,yes,Is it polite?\n",
    )
    configure(project)
    answer(project, a={"answer": '"30 days [refunds]"', "docs": ["refunds"]})
    assert "[embeddings]" in run("score", code=2).text
    configure(project, gate='[embeddings]\nmodel = "e"')
    assert "[judge]" in run("score", code=2).text
    configure(project, gate='[embeddings]\nmodel = "e"\n[judge]\nmodel = "j"')
    assert "evalkit record" in run("score", code=2).text

    model.reply = lambda body: ruling("yes" if "days" in body["messages"][-1]["content"] else "no", "Curt.")
    run("record")
    assert any("Is it polite?" in json.dumps(body) for body in model.requests)
    asked = len(model.requests)
    names = ["contains", "not_contains", "regex", "json_schema", "number", "similar", "citations", "rubric"]
    metrics = project.run("accept", "--json", code=0).suite["metrics"]
    assert {name: each["value"] for name, each in metrics.items()} == dict.fromkeys(names, 1)
    assert len(model.requests) == asked

    project.edit("evalkit.toml", '"e"', '"other"')
    run("record", code=None)
    assert "of similar changed" in run("score", code=2).out
    project.edit("evalkit.toml", '"other"', '"e"')
    answer(project, a={"answer": "Sorry", "docs": []})
    run("record", code=None)
    metrics = run("score", "--json", code=1).suite["metrics"]
    assert [name for name in names if metrics[name]["value"]] == ["similar"]  # the fake's vectors are alike
    shown = run("show", "routing", "a").out
    assert all(reason in shown for reason in ('lacks "days"', "Curt.", "cites no document"))


def test_similar_is_the_cosine_against_its_min(project, model, run):
    # The fake model embeds a text as (its length, 1), so the cosine here is 4 / √20 = 0.894.
    rows = [
        {
            "id": str(least),
            "input": "q",
            "output": "a",
            "expected": {"similar": {"text": "abc", "min": least}},
        }
        for least in (0.89, 0.9)
    ]
    project.goldset("qa", rows)
    project.write("evalkit.toml", '[suites.qa]\n[embeddings]\nmodel = "e"\n')
    run("record")
    assert run("score", "--json").suite["metrics"]["similar"]["value"] == 0.5
    assert "the similarity is 0.894, and min is 0.9" in run("show", "qa", "0.9").out


def test_the_report_names_the_columns_that_nothing_read(project, run):
    project.write("goldsets/qa.csv", "input,output,answer,contains,Limit,owner,empty\nq,abc,abc,abc,2,ada,\n")
    project.write("own.py", "def short(case, outcome):\n    return int(case.metadata['Limit'])\n")

    def notes(settings):
        project.write("evalkit.toml", f"[suites.qa]\n{settings}\n")
        return " ".join(run("score").out.split())

    assert 'nothing read the columns "Limit", "owner".' in notes("")
    assert 'the columns "contains", "Limit", "owner".' in notes('metrics = ["answer_match"]')
    assert 'nothing read the column "owner".' in notes('metrics = ["own:short"]')
    assert run("score", "--json").suite["metrics"]["own:short"]["value"] == 2
    assert "nothing read" not in notes('columns = { notes = ["limit", "owner"] }')


def test_a_user_that_no_model_plays_is_never_green(project, run):
    lookup_suite(project, [routed("one", user={"goal": "g"})], accept=False)
    assert "no model to play the user" in " ".join(run("score", code=2).text.split())


def values(finished):
    return [metric["value"] for metric in finished.suite["metrics"].values()]


def test_a_label_in_several_spellings_is_one_label(project, run):
    rows = [
        routed("a", "Billing"),
        routed("b", "ｂｉｌｌｉｎｇ."),
        routed("c", "billing"),
        routed("d", "tech"),
    ]
    settings = 'metrics = ["routing_accuracy", "routing_macro_f1"]\nrepeat = 2'
    lookup_suite(project, rows, settings=settings, accept=False, **dict.fromkeys("abc", "billing"), d="tech")
    assert values(project.run("accept", "--json", code=0)) == [1, 1]
    run("score")
    answer(project, a="tech")
    assert values(run("score", "--json", code=1)) == pytest.approx([0.75, (0.8 + 2 / 3) / 2])
    answer(project, **dict.fromkeys("abc", "BILLING"))  # which a tidy file would not pass either
    assert values(run("score", "--json", code=1))[0] == 0.25


def test_the_page_shows_the_score_of_a_label_in_the_targets_spelling(project, run):
    lookup_suite(project, [routed("a", "Billing"), routed("b", "billing")], a="billing", b="billing")
    run("score", "--html", "page.html")
    assert "routing_accuracy 0.000" not in project.read("page.html")
    assert project.read("page.html").count("routing_accuracy 1.000") >= 2


def test_a_score_that_fell_on_the_same_output_is_not_put_down_to_the_output(project, run):
    project.write("own.py", "def mark(case, outcome): return 1")
    lookup_suite(project, settings='metrics = ["own:mark"]')
    project.edit("own.py", "1", "0")
    assert "its output looks the same" in run("score", code=1).out


def test_documents_and_tools_in_several_spellings(project, run):
    output = {"docs": ["refunds"], "tools": ["look_up"]}
    labels = [output, {"docs": ["Refunds"], "tools": ["Look_up"]}]
    project.goldset("qa", [{"input": "q", "output": output, "expected": each} for each in labels])
    assert values(run("score", "--json")) == [1, 1, 1, 1]


def merged(run, code):
    """Cases a and c fall in one shard, and d in the other."""
    for number in (1, 2):
        run("score", "--shard", f"{number}/2", "--save", f"{number}.jsonl")
    return run("merge", "1.jsonl", "2.jsonl", "--json", code=code)


def test_a_part_of_a_run_does_not_join_spellings_that_the_whole_tells_apart(project, run):
    lookup_suite(project, [routed("a", "us"), routed("d", "US")], a="us", d="US")
    answer(project, a="US")
    run("score", "--case", "a", code=1)
    lookup_suite(project, [routed("a", "us"), routed("d", "us"), routed("e", "US")], a="US", d="us", e="US")
    assert values(run("score", "--case", "a", "--json")) == [0]
    assert "a part of the run saw only one" in merged(run, 2).out


def test_shards_join_a_label_that_one_of_them_never_saw_given(project, run):
    rows = [routed("a", "Billing"), routed("c", "tech"), routed("d", "billing")]
    lookup_suite(project, rows, settings=MACRO, a="tech", c="tech", d="billing")
    assert values(merged(run, 0)) == values(run("score", "--json"))


def test_an_earlier_releases_macro_f1_over_several_spellings_is_accepted_again(project, run):
    rows = [*(routed(case, "Billing") for case in "abcdef"), routed("g", "billing"), routed("h", "tech")]
    lookup_suite(project, rows, settings=MACRO, **dict.fromkeys("abcdefh", "tech"), g="billing")
    path = "reports/baselines/routing.jsonl"
    lines = [
        {"format": 1, **{key: line[key] for key in ("id", "case", "scores")}, "routes": [[label, taken]]}
        for line, row in zip(map(json.loads, project.read(path).splitlines()), rows, strict=True)
        for label, taken in [(row["expected"]["route"], line["routes"][0][1])]
    ]
    project.write(path, "".join(json.dumps(line) + "\n" for line in lines))
    assert "accept again" in run("score", code=2).out


def test_spellings_that_the_target_tells_apart_stay_apart(project, run):
    rows = [routed("a", "US"), routed("b", "us"), routed("c", "us")]
    lookup_suite(project, rows, accept=False, a="US", b="us", c="US")
    assert values(project.run("accept", "--json", code=0)) == pytest.approx([2 / 3])
    answer(project, a="us", c="us")
    assert "counts as one with its other spelling" in " ".join(run("score", code=2).out.split())
