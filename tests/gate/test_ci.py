"""Git refs, JUnit, Markdown, saved runs and shards."""

import json
import subprocess
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.agents import ASKING, answer, configure, lookup_suite, recorded, routed

pytestmark = pytest.mark.in_process


HOSTILE = "<img src=x> | **b** [l](http://x) `c` _i_ ~~s~~ ]]> &amp; \\* @team"
OUR_TAGS = ("<b>", "</b>", "<del>", "</del>", "<ins>", "</ins>")
BASELINE = "reports/baselines/routing.jsonl"
REF = ("--baseline-ref", "main")


def commit(project):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init", "-b", "main"], ["add", "."], [*identity, "commit", "-m", "x", "--allow-empty"]):
        subprocess.run(["git", *words], cwd=project.root.parent, check=True, capture_output=True)


def test_a_branch_cannot_accept_its_own_regression(project):
    lookup_suite(project)
    commit(project)
    project.run("score", *REF, code=0)
    answer(project, one="b")
    project.run("accept", code=0)
    configure(project, gate="max_drop = 1")
    project.run("score", code=0)
    project.run("score", *REF, code=1)
    out = project.run("score", *REF, "--allow-baseline-change", code=0).out
    assert "cases accepted as worse: one" in out
    assert "gate.max_drop changed from 0.0 to 1" in out


def test_a_branch_cannot_drop_a_case_or_a_suite(project):
    rows = lookup_suite(project)
    commit(project)
    project.goldset("routing", rows[1:])
    project.run("accept", code=0)
    assert "--allow-baseline-change" in project.run("score", *REF, code=2).out
    project.goldset("other", rows)
    configure(project, name="other")
    project.run("accept", code=0)
    assert '"routing" is in main, but gone' in project.run("score", *REF, code=2).out
    assert (
        '"routing" is in main, but gone' in project.run("score", *REF, "--allow-baseline-change", code=0).out
    )


def test_a_branch_may_accept_its_own_gains_and_must_under_require_current(project):
    lookup_suite(project, gate="require_current = true", one="b")
    commit(project)
    answer(project, one="a")
    assert "behind" in project.run("score", *REF, code=2).out
    project.run("accept", code=0)
    project.run("score", *REF, code=0)


@pytest.mark.parametrize("case", ["one", "new"])
def test_a_branch_cannot_break_what_it_accepted_under_require_current(project, case):
    rows = lookup_suite(project, gate="require_current = true", one="b")
    commit(project)
    project.goldset("routing", [*rows, routed("new")])
    answer(project, one="a", new="a")
    project.run("accept", code=0)
    project.run("score", *REF, code=0)
    answer(project, **{case: "b"})
    assert "own baseline, routing_accuracy fell" in project.run("score", *REF, code=2).out


def test_a_branch_cannot_drop_a_saved_finding(project):
    lookup_suite(project)
    saved = project.write("reports/stress/routing.jsonl", '{"format": 1, "case": "one", "faults": []}\n')
    commit(project)
    project.run("score", *REF, code=0)
    saved.unlink()
    gone = "1 saved stress finding(s) are gone"
    assert gone in project.run("score", *REF, code=2).out
    assert gone in project.run("score", *REF, "--allow-baseline-change", code=0).out


def test_an_accepted_change_shows_its_figures_against_the_ref(project):
    lookup_suite(project)
    commit(project)
    answer(project, one="b")
    project.run("accept", code=0)
    out = project.run("score", *REF, "--allow-baseline-change", code=0).out
    assert "1.000 → 0.750 (1 worse, 0 better, of 4)" in out
    assert "unchanged" not in out


@pytest.mark.parametrize("older", [False, True])
@pytest.mark.parametrize("settings", ['target = "agent:run"\noutputs = {route = "old"}', ""])
def test_a_branch_cannot_score_something_else(project, settings, older):
    lookup_suite(project, [routed("one", output={"route": "a"})])
    if older:
        row = json.loads(project.read(BASELINE))
        project.write(
            BASELINE, json.dumps({"format": 1, **{key: row[key] for key in ("id", "case", "scores")}})
        )
    commit(project)
    answer(project, one={"route": "b", "old": "a"})
    project.write("evalkit.toml", f"[suites.routing]\n{settings}")
    project.run("accept", code=0)
    assert ("outputs changed" if settings else "no target now") in project.run("score", *REF, code=2).out
    assert "Since main, the s" in project.run("score", *REF, "--allow-baseline-change", code=0).out


def test_a_branch_cannot_move_the_project(project):
    lookup_suite(project)
    commit(project)
    project.root = project.root.rename(project.root.with_name("moved"))
    answer(project, one="b")
    project.run("accept", code=0)
    assert "but has one in project/" in project.run("score", *REF, code=2).out
    project.run("score", *REF, "--allow-baseline-change", code=0)


def test_a_branch_cannot_rename_a_suite_and_score_it_by_name(project):
    lookup_suite(project)
    commit(project)
    configure(project, 'goldset = "goldsets/routing.jsonl"', name="other")
    answer(project, one="b")
    project.run("accept", "other", code=0)
    assert "has this baseline but is gone" in project.run("score", "other", code=2, CI="true").out
    (project.root / BASELINE).unlink()
    assert '"routing" is in main, but gone' in project.run("score", "other", *REF, code=2).out


def test_a_branchs_new_case_is_held_to_its_own_baseline(project):
    rows = lookup_suite(project)
    commit(project)
    project.goldset("routing", [*rows, routed("new")])
    answer(project, new="a")
    assert "in no baseline" in project.run("score", *REF, code=2).out
    project.run("accept", code=0)
    project.run("score", *REF, code=0)
    answer(project, new="b")
    assert "own baseline, routing_accuracy fell" in project.run("score", *REF, code=2).out


def test_an_unknown_ref_is_invalid(project):
    lookup_suite(project)
    commit(project)
    assert "fetch the ref" in project.run("score", "--baseline-ref=--output=x", code=2).out


def test_junit_agrees_with_the_exit_code(project):
    lookup_suite(project, [routed(HOSTILE, input="\x00"), routed("two")])
    project.run("score", "--junit", "out.xml", code=0)
    assert ElementTree.parse(project.root / "out.xml").getroot().get("failures") == "0"
    answer(project, **{"\x00": "!raise"})
    project.run("score", "--junit", "out.xml", code=1)
    cases = ElementTree.parse(project.root / "out.xml").iter("testcase")
    failed = {case.get("name"): case.find("failure") is not None for case in cases}
    assert failed == {HOSTILE: True, "two": False, "verdict": True}
    project.write("evalkit.toml", "broken")
    project.run("score", "--junit", "out.xml", code=2)
    assert ElementTree.parse(project.root / "out.xml").getroot().get("errors") == "1"


def test_the_step_summary_is_appended_and_keeps_text_as_text(project):
    lookup_suite(project, [routed(HOSTILE), routed("two")])
    answer(project, **{HOSTILE: "b"})
    summary = project.write("summary.md", "earlier step\n\n")
    project.run("score", "--markdown", "out.md", code=1, GITHUB_STEP_SUMMARY=str(summary))
    assert summary.read_text() == "earlier step\n\n" + project.read("out.md")
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(project.read("out.md"))
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.content for token in inline if token.type != "text"} <= set(OUR_TAGS)
    assert HOSTILE in [token.content.replace("\u2060", "") for token in inline]


def test_compare_sets_runs_and_baselines_side_by_side(project):
    lookup_suite(project)
    answer(project, one="b")
    project.run("score", "--save", "run.jsonl", code=1)
    baseline = "reports/baselines/routing.jsonl"
    assert "1.000 → 0.750" in project.run("compare", baseline, "run.jsonl", code=1).out
    assert project.run("compare", "run.jsonl", baseline, "--json", code=0).suite["gains"][0]["case"] == "one"
    assert "p_value" in project.run("compare", baseline, "run.jsonl", "--mode", "statistical", "--json").out
    project.write("run.jsonl", "\n".join(project.read("run.jsonl").splitlines()[:-1]))
    assert "not whole" in project.run("compare", baseline, "run.jsonl", code=2).err


@pytest.fixture
def shard(project):
    lookup_suite(project, [routed(f"case-{number}") for number in range(30)])

    def run(part):
        name = f"{part.replace('/', '-')}.jsonl"
        assert project.run("score", "--shard", part, "--save", name, "--json", code=0).suite["cases"] < 30
        return name

    return run


def test_merged_shards_give_the_verdict_of_one_run(project, shard):
    answer(project, **{"case-3": "b", "case-17": "!raise"})
    merged = project.run("merge", shard("1/3"), shard("2/3"), shard("3/3"), "--json", code=1)
    assert merged.json == project.run("score", "--json", code=1).json


def test_a_missing_repeated_or_mismatched_shard_is_invalid(project, shard):
    first, second = shard("1/2"), shard("2/2")
    project.run("merge", first, second, code=0)
    assert "2/2 is missing" in project.run("merge", first, code=2).out
    assert "1/2 is repeated" in project.run("merge", first, first, second, code=2).out
    assert "do not match" in project.run("merge", first, shard("2/3"), code=2).out
    project.edit("goldsets/routing.jsonl", '"input": "case-1"', '"input": "case-2"')
    assert "do not match" in project.run("merge", first, shard("2/2"), code=2).out


def test_a_replayed_shard_cannot_stand_in_for_a_live_one(project, model):
    recorded(project, ASKING, [routed(case, route=case) for case in "abcdef"])
    for number in "12":
        project.run("score", "--shard", f"{number}/2", "--save", f"replayed-{number}", code=0)
        project.run("score", "--shard", f"{number}/2", "--save", f"live-{number}", "--live", code=0)
    project.run("merge", "replayed-1", "replayed-2", code=0)
    project.run("merge", "live-1", "live-2", code=0)
    assert "some ran with --live" in project.run("merge", "live-1", "replayed-2", code=2).out


def test_shards_from_before_an_uncommitted_edit_are_invalid(project, shard):
    commit(project)
    stale = shard("1/2"), shard("2/2")
    project.write("agent.py", project.read("agent.py"))  # saved again, unchanged
    project.run("merge", *stale, code=0)
    answer(project, **{"case-3": "b"})
    assert "uncommitted edits" in project.run("merge", *stale, code=2).out
    project.run("merge", shard("1/2"), shard("2/2"), code=1)


def test_shards_from_before_an_edit_elsewhere_in_the_repository_are_invalid(project, shard):
    project.write("../library.py", "ROUTE = 'a'")
    commit(project)
    stale = shard("1/2"), shard("2/2")
    project.write("../library.py", "ROUTE = 'b'")
    assert "uncommitted edits" in project.run("merge", *stale, code=2).out


@pytest.mark.parametrize(("edited", "code"), [("reports/deep/prompts.py", 2), ("reports/run.html", 0)])
def test_only_code_under_reports_counts_as_an_edit(project, shard, edited, code):
    project.write(edited, "1")
    commit(project)
    stale = shard("1/2"), shard("2/2")
    project.write(edited, "2")
    project.run("merge", *stale, code=code)


def test_merge_says_when_the_shards_ran_another_target(project, shard):
    assert "other settings" not in project.run("merge", shard("1/2"), shard("2/2"), code=0).out
    project.write("old.py", project.read("agent.py"))
    project.run("score", "--shard", "1/1", "--target", "old:run", "--save", "old.jsonl", code=0)
    assert "other settings" in project.run("merge", "old.jsonl", code=0).out
