"""Changed outputs and edited prompts, in `show`, the terminal, the Markdown summary and the page."""

import json
import random
import shutil
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.core.diff import stretches, word_diff
from tests.agents import answer, lookup_suite, recorded, routed
from tests.gate.test_baseline import as_format_1
from tests.gate.test_ci import REF, commit

pytestmark = pytest.mark.in_process


FILES = ("--markdown", "out.md", "--html", "out.html")
TEMPLATED = """
    from datetime import datetime
    from evalkit import OpenAIChatModel

    def run(text):
        system = f"It is {datetime.now():%H:%M:%S.%f}.\\nYou sort mail.\\nAnswer with one word."
        asked = [{"role": "system", "content": system}, {"role": "user", "content": f"Sort {text} now"}]
        return OpenAIChatModel("fake-model").complete(asked).text
"""


def changed(old, new):
    return [pair for pair in word_diff(old, new) if pair[0] != pair[1]]


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        (
            "Refunds take 30 days, or 1,000 hours.",
            "Refunds take 14 days, or 1,500 hours.",
            "30>14 1,000>1,500",
        ),
        ("Order 7 has shipped.", "Sorry, Order 7 has shipped.", ">Sorry, "),
        ("Hi.\nOrder 7 has shipped.", "Hi.\nSorry, Order 7 has shipped.", ">Sorry, "),
        ("Sorry. We are shut.", "We are shut.", "Sorry. >"),
        ("退款期限是三十天。", "退款期限是十四天。", "三> >四"),
        ("Pro版は月額です", "Team版は年額です", "Pro>Team 月>年"),
        ("ไม่ดี", "ไม่ดู", "ดี>ดู"),
        ("यह किताब है", "यह किताबें है", "किताब>किताबें"),
    ],
)
def test_the_words_that_differ(old, new, found):
    assert " ".join(map(">".join, changed(old, new))) == found


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(*[st.text("ab 字\n\u0301", max_size=14)] * 2)
def test_a_diff_loses_nothing_and_keeps_as_much_as_can_be_kept(old, new):
    @cache
    def longest(i, j):
        if i == len(old) or j == len(new):
            return 0
        return 1 + longest(i + 1, j + 1) if old[i] == new[j] else max(longest(i + 1, j), longest(i, j + 1))

    assert sum(len(a) for a, b in stretches(old, new) if a == b) == longest(0, 0)
    assert ["".join(part[side] for part in word_diff(old, new)) for side in (0, 1)] == [old, new]


def test_texts_past_the_limit_are_one_change_between_their_common_ends():
    old, new = ("".join(random.Random(seed).choices("甲乙", k=20_000)) for seed in (1, 2))
    assert changed(f"始丙{old}丙终", f"始丁{new}丁终") == [(f"丙{old}丙", f"丁{new}丁")]
    assert len(changed("a b " * 2_000, "a c " * 2_000)) == 2_000


def output(route, text, order):
    return {"route": route, "answer": text, "tools": [{"name": "refund", "arguments": {"order": order}}]}


def test_every_output_sets_old_beside_new_with_or_without_a_ref(project):
    lookup_suite(project, one=output("a", "It takes 30 days.", 7), two=output("a", "退款需要三天", 1))
    commit(project)
    answer(project, one=output("b", "It takes <b>14</b> days.", 8), two=output("a", "退款需要五天", 1))
    shown = project.run("show", "routing", "one", code=0).out
    assert "route     a → b" in shown and "- It takes [-30-] days." in shown and '{"order": {+8+}}' in shown

    def check(*options, code):
        out = project.run("score", *FILES, *options, code=code).out
        assert "route     a → b" in out and "+ It takes {+<b>14</b>+} days." in out
        assert "1 case gave another output" in out and "+ 退款需要{+五+}天" in out
        for text in map(project.read, FILES[1::2]):
            assert "It takes <del>30</del> days." in text and "<ins>&lt;b&gt;14&lt;/b&gt;</ins>" in text
            assert "<del>7</del>" in text and "退款需要<ins>五</ins>天" in text and "1.000 → 0.750" in text

    check(code=1)
    assert project.run("score", "--json", "--save", "run.jsonl").suite["changed_outputs"] == ["two"]
    assert "{+五+}" in project.run("compare", "reports/baselines/routing.jsonl", "run.jsonl", code=1).out
    assert "{+五+}" in project.run("accept", code=0).out
    assert "{+" not in project.run("score", code=0).out
    check(*REF, code=1)
    check(*REF, "--allow-baseline-change", code=0)
    for text in map(project.read, FILES[1::2]):
        assert "since main" in text and "cases accepted as worse: one" in text and "was accepted" in text
    assert "[-30-]" in project.run("show", "routing", "one", *REF, code=0).out


def test_an_output_that_differs_in_every_replay_is_no_change_but_a_new_tool_is(project):
    agent = 'import uuid\ndef run(text): return {"route": "a", "answer": uuid.uuid4().hex, "tools": []}'
    recorded(project, agent, [routed("one")])
    assert "another output" not in project.run("score", code=0).out
    project.edit("agent.py", "[]", '["pay"]')
    out = project.run("score", code=0).out
    assert "tools     (none) → pay" in out and "answer" not in out


def test_a_format_1_baseline_says_that_it_holds_no_outputs(project):
    lookup_suite(project)
    as_format_1(project)
    answer(project, one="b")
    texts = [project.run("score", *FILES, code=1).out, project.run("show", "routing", "one").out]
    for text in [*texts, *map(project.read, FILES[1::2])]:
        assert "holds no outputs" in text and "another output" not in text


def test_an_edited_prompt_appears_once_before_recording_after_it_and_after_pruning(project, model):
    model.reply = lambda body: "a"
    settings = 'normalise = ["time"]\n[prices]\nfake-model = { input = 100, output = 500 }'
    recorded(project, TEMPLATED, [routed(case) for case in "xyz"], settings=settings)
    baseline = project.read("reports/baselines/routing.jsonl")
    commit(project)
    project.edit("agent.py", "with one", "with exactly one")
    project.edit("agent.py", "} now", "} today")

    def check(*options, code):
        out = project.run("score", *FILES, *options, code=code).out
        assert "The prompt changed in 3 cases" in out and "It is" not in out
        assert "+ Answer with {+exactly+} one word." in out and "+ Sort x {+today+}" in out
        summary, page = project.read("out.md"), project.read("out.html").partition('id="cases"')[0]
        assert [text.count("exactly") for text in (out, summary, page)] == [1, 1, 1]
        return summary

    summary = check(code=2)
    assert "cannot be trusted" in summary and "withheld" not in summary and "unchanged" not in summary
    project.run("record", code=0)
    check(code=0)
    project.run("accept", code=0)
    project.run("prune", "--delete", code=0)
    assert "The prompt" not in project.run("score", code=0).out
    assert "| routing | pass | routing_accuracy <b>1.000</b>, unchanged | \\$2.00, unchanged |" in check(
        *REF, code=0
    )
    assert json.loads(baseline.splitlines()[0])["spent"]["cost"] == 0.002

    shutil.rmtree(project.root / "reports")
    project.edit("agent.py", "sort mail", "sort post")
    assert "+ You sort {+post+}." in project.run("score", code=2).out


def test_the_summary_leads_with_cost_before_and_after_and_says_what_is_withheld(project, model):
    model.reply = lambda body: "a"
    agent = """
        from evalkit import OpenAIChatModel
        def run(text): return OpenAIChatModel('fake-model').complete(text).text
    """
    recorded(
        project,
        agent,
        [routed("x"), routed("y")],
        settings="[prices]\nfake-model = { input = 100, output = 500 }",
    )
    project.edit("agent.py", "return ", "return OpenAIChatModel('fake-model').complete('Think.') and ")
    project.run("record", code=0)
    project.run("score", *FILES, code=0)
    lead = project.read("out.md").partition("###")[0]
    assert "\\$2.00 → \\$4.00 (+100%)" in lead and "12.0 → 24.0 (+100%)" in lead and "latency" in lead
    (project.root / "cassettes/routing/x.json").unlink()
    project.run("score", *FILES, code=2)
    for text in map(project.read, FILES[1::2]):
        assert "withheld" in text and "unchanged" not in text and "evalkit record" in text


def test_a_large_change_fits_a_comment_and_keeps_its_notes(project):
    rows = [routed(f"case-{n:03}") for n in range(300)]

    def outputs(word, routes):
        texts = {row["id"]: f"{word} " * 500 for row in rows}
        return {case: {"route": routes(n), "answer": text} for n, (case, text) in enumerate(texts.items())}

    lookup_suite(project, rows, **outputs("old", lambda n: "a"))
    project.goldset("routing", [*rows, routed("new", input="case-000")])
    answer(project, **outputs("new", lambda n: f"route-{n % 20}"))
    project.run("score", "--markdown", "out.md", code=1)
    summary = project.read("out.md")
    assert 20_000 < len(summary) < 65_536
    assert "300 cases got worse" in summary and "answer after: new" in summary
    assert "1 case not in the baseline yet" in summary and "95% interval" in summary
