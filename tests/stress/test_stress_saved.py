import json

import pytest

SAVED = "reports/stress/desk.jsonl"
RECHECK = """
import json, sys
from evalkit.gate.verdict import SuiteVerdict
from evalkit.core.run import Run
from evalkit.settings.project import load_project
from evalkit.stress.saved import recheck_saved

verdict = SuiteVerdict(Run("desk"))
recheck_saved(verdict, load_project().suites([])[0])
assert "hypothesis" not in sys.modules
print(json.dumps([verdict.verdict, [reason.text for reason in verdict.reasons], list(verdict.case_faults)]))
"""


def recheck(project):
    finished = project.forked("-c", RECHECK)
    assert finished.code == 0, finished.text
    return finished.json


def save(desk, *faults):
    desk.run("stress", "--case=refund", *(f"--fault={fault}" for fault in faults), "--save", code=1)


def test_a_saved_finding_fails_until_it_is_mended(desk):
    desk.run("stress", "--save", "--budget=30", code=1)
    verdict, reasons, cases = recheck(desk)
    assert (verdict, len(reasons), cases) == ("fail", 5, ["refund"])
    desk.edit("evalkit.toml", "agent:run", "agent:careful")
    assert recheck(desk) == ["pass", [], []]


def test_saving_keeps_earlier_findings_and_repeats_none(desk):
    for fault in ("timeout@chat#1", "empty@chat#1", "timeout@chat#1"):
        save(desk, fault)
    rows = [json.loads(line) for line in desk.read(SAVED).splitlines()]
    assert [(row["format"], row["faults"]) for row in rows] == [
        (1, ["empty@chat#1"]),
        (1, ["timeout@chat#1"]),
    ]


def test_an_invariant_from_the_command_line_is_saved_too(desk):
    desk.edit("evalkit.toml", "agent:run", "agent:careful")
    desk.write("rules.py", "def never_tech(trace):\n    assert trace.output['route'] != 'tech'\n")
    desk.run("stress", "--invariant=rules:never_tech", "--budget=2", "--save", code=1)
    assert "rules:never_tech" in recheck(desk)[1][0]


def test_a_saved_flip_is_checked_too(desk):
    desk.edit("agent.py", '    return json.loads(ask(text))["route"]', '    return "tech"')
    desk.run("stress", "--inputs", "--save", code=1)
    assert recheck(desk)[0] == "fail"
    desk.edit("agent.py", '"invoice" in text', '"invoice" in text.lower()')
    assert recheck(desk)[0] == "pass"


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("goldsets/desk.jsonl", '"refund"', '"other"', 'there is no case "refund"'),
        ("agent.py", '"invoice" in text', "text", "makes no call chat#1"),
        ("agent.py", "complete(text)", "complete(text * 2)", "evalkit record"),
        (SAVED, '"format": 1', '"format": 2', "newer release"),
        (SAVED, '["timeout@chat#1"]', "3", "damaged"),
        (SAVED, "timeout@", "timeout ", "is not a fault"),
        (SAVED, "{", "<<<<<<< HEAD\n{", "merge-conflict"),
    ],
)
def test_a_finding_that_cannot_be_checked_is_invalid(desk, name, old, new, words):
    desk.write(SAVED, '{"format": 1, "case": "refund", "faults": ["timeout@chat#1"]}\n')
    desk.edit(name, old, new)
    verdict, [reason], _ = recheck(desk)
    assert verdict == "invalid" and words in reason and reason.startswith(f"{SAVED}:1")


def test_a_python_that_skips_asserts_passes_no_finding(desk):
    desk.write("rules.py", "def check(trace): assert trace.output['route'] == 'billing'")
    desk.edit("evalkit.toml", "agent:run", "agent:careful")
    stress = ("stress", "--case=refund", "--fault=empty@chat#1", "--invariant=rules:check")
    assert "Unset PYTHONOPTIMIZE" in desk.run(*stress, code=2, PYTHONOPTIMIZE="1").text
    desk.run("score", code=0, PYTHONOPTIMIZE="1")
    desk.run(*stress, "--save", code=1)
    desk.run("score", code=1)
    assert "Unset PYTHONOPTIMIZE" in desk.run("score", code=2, PYTHONOPTIMIZE="1").text


def test_a_python_that_skips_asserts_scores_no_custom_metric(desk):
    desk.write("own.py", "def strict(case, outcome):\n    assert not outcome.output\n    return 1")
    assert "without -O" in desk.run("score", "--metric=own:strict", code=2, PYTHONOPTIMIZE="1").text
