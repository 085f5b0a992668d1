"""The shipped suite, replayed against a planner whose choice is overruled for a few requests."""

import json

import pytest

from tests.project import REPOSITORY

GOLDSET = "goldsets/orchestrator.jsonl"


def rows(path):
    return [json.loads(line) for line in (REPOSITORY / path).read_text(encoding="utf-8").splitlines()]


def cases_that_score(score):
    cases = {case["id"]: case for case in rows(GOLDSET)}
    accepted = rows("reports/baselines/orchestrator.jsonl")
    return [cases[row["id"]] for row in accepted if row["scores"]["routes_match"] == score]


@pytest.mark.parametrize(("lost", "gained"), [(0, 0), (1, 0), (2, 1)])
def test_a_net_loss_of_one_case_fails_the_gate(project, lost, gained):
    worse, better = cases_that_score(1)[:lost], cases_that_score(0)[:gained]
    plans = {case["input"]: {} for case in worse}
    for case in better:
        plans[case["input"]] = {name: " ".join(words) for name, words in case["expected"]["subtasks"].items()}
    read = 'planner.read(reply or "")'
    project.copy_shipped().edit("graphs/orchestrator/__init__.py", read, f"{plans}.get(request, {read})")

    suite = project.run("score", GOLDSET, "--json", code=lost - gained).suite
    routes = suite["metrics"]["routes_match"]
    assert routes["baseline"] - routes["paired"] == pytest.approx((lost - gained) / 50)
    blamed = {(each["case"], each["node"]) for each in suite["regressions"]}
    assert blamed == {(case["id"], "plan") for case in worse}
