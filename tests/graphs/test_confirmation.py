import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from evalkit.graph import MemoryCheckpoints, SQLiteCheckpoints, ThreadError
from graphs import confirmation
from graphs.confirmation.workspace import Workspace
from tests.project import REPOSITORY


class Office:
    """One workspace, its graph and a clock that the test moves."""

    def __init__(self):
        self.now = 1000.0
        self.workspace = Workspace()
        self.graph = confirmation.build(self.workspace, lambda: self.now)
        self.store = MemoryCheckpoints(wait=30)

    def start(self, task="T-3", thread="a"):
        return self.graph.run({"input": task}, thread=thread, checkpoints=self.store)

    def answer(self, paused, answer, thread="a"):
        return self.graph.resume(thread, {paused.questions[0].id: answer}, checkpoints=self.store)

    def approve(self, paused, thread="a", **changes):
        return self.answer(paused, approval(paused) | changes, thread)


def approval(paused):
    request = paused.questions[0].value
    bound = {key: request[key] for key in ("task_version", "policy_version", "arguments_hash")}
    return {"decision": "approve", "approver": "bo", **bound}


def race(*calls):
    start = Barrier(len(calls))

    def run(call):
        start.wait()
        try:
            return call().state["status"]
        except ThreadError:
            return "too late"

    with ThreadPoolExecutor(len(calls)) as pool:
        return sorted(pool.map(run, calls))


@pytest.fixture
def office():
    return Office()


CHANGES = {
    "stale_task_version": lambda office: office.workspace.tasks["T-3"].update(version=2),
    "stale_policy_version": lambda office: office.workspace.policy.update(version=2),
    "stale_arguments_hash": lambda office: office.workspace.tasks["T-3"].update(arguments={"days": 0}),
    "expired": lambda office: setattr(office, "now", office.now + 900),
    "not_an_approver": lambda office: office.workspace.roles.update(bo="member"),
}


@pytest.mark.parametrize("reason", CHANGES)
def test_a_change_during_the_pause_voids_the_approval_and_a_new_one_works(office, reason):
    paused = office.start()
    CHANGES[reason](office)
    refused = office.approve(paused)

    assert (refused.state["status"], refused.state["refusal"]) == ("PENDING", reason)
    assert office.workspace.effects() == []
    with pytest.raises(ThreadError):
        office.approve(paused, approver="ada")
    assert office.approve(refused, approver="ada").state["status"] == "EXECUTED"
    assert office.workspace.effects() == ["empty_trash"]


def test_an_approval_holds_until_it_expires(office):
    paused = office.start()
    office.now += 899
    assert office.approve(paused).state["status"] == "EXECUTED"


def test_an_approval_does_not_fit_another_action_with_the_same_arguments(office):
    paused = office.start()
    office.workspace.tasks["T-3"]["action"] = "delete_boards"
    assert office.approve(paused).state["refusal"] == "stale_arguments_hash"


def test_an_approval_of_a_version_that_was_never_shown_is_refused(office):
    paused = office.start()
    office.workspace.tasks["T-3"]["version"] = 2
    assert office.approve(paused, task_version=2).state["refusal"] == "stale_task_version"


def test_a_task_that_is_deleted_during_the_pause_is_rejected(office):
    paused = office.start()
    del office.workspace.tasks["T-3"]
    assert office.approve(paused).state["status"] == "REJECTED"
    assert office.workspace.effects() == []


@pytest.mark.parametrize("answer", [None, True, "", "approve", [], {}, {"decision": "approve"}])
def test_a_malformed_answer_approves_nothing(office, answer):
    result = office.answer(office.start(), answer)
    assert (result.state["status"], result.state["refusal"]) == ("PENDING", "malformed")


def test_many_refusals_do_not_wear_the_thread_out(office):
    result = office.start()
    for _ in range(60):
        result = office.answer(result, "yes")
    assert office.approve(result).state["status"] == "EXECUTED"


def test_two_approvals_of_one_request_have_one_winner(office):
    paused = office.start()
    statuses = race(lambda: office.approve(paused), lambda: office.approve(paused, approver="ada"))
    assert statuses == ["EXECUTED", "too late"]
    assert office.workspace.effects() == ["empty_trash"]


def test_two_threads_that_race_with_one_task_take_effect_once(office):
    first, second = office.start(thread="a"), office.start(thread="b")
    statuses = race(lambda: office.approve(first, "a"), lambda: office.approve(second, "b"))
    assert statuses == ["EXECUTED", "EXECUTED"]
    assert office.workspace.effects() == ["empty_trash"]


@pytest.mark.parametrize("error", [TimeoutError, ConnectionError])
def test_an_uncertain_action_waits_for_its_receipt_and_never_runs_again(office, monkeypatch, error):
    calls, perform = [], office.workspace.perform

    def fail(*arguments):
        calls.append(arguments)
        raise error("db-7 is down")

    monkeypatch.setattr(office.workspace, "perform", fail)
    result = office.approve(office.start())
    assert result.state["status"] == "EXECUTION_UNCERTAIN"

    with monkeypatch.context() as patch:
        patch.setattr(office.workspace, "find_receipt", lambda key: 1 / 0)
        result = office.answer(result, "look")
    assert result.state["status"] == "EXECUTION_UNCERTAIN"

    receipt = perform(*calls[0])  # the first call lands at last
    result = office.answer(result, "look")
    assert result.trace.path == ["uncertain", "reconcile"]
    assert (result.state["status"], result.state["receipt"], len(calls)) == ("EXECUTED", receipt, 1)
    assert "db-7" not in json.dumps(result.state)


def test_each_decision_is_audited(office):
    refused = office.approve(office.start(), approver="lin")
    office.now += 5
    audit = office.approve(refused, decision="reject").state["audit"]
    assert [(entry["at"], entry["event"], entry.get("approver")) for entry in audit] == [
        (1000, "classified", None),
        (1000, "requested", None),
        (1000, "refused", "lin"),
        (1005, "rejected", "bo"),
        (1005, "status", None),
    ]
    assert audit[-1]["status"] == "REJECTED"


def test_a_new_process_resumes_at_the_pause(project):
    threads, effects = project.root / "threads.db", project.root / "effects.db"
    graph, store = confirmation.build(Workspace(effects)), SQLiteCheckpoints(threads)
    paused = graph.run({"input": "T-3"}, thread="a", checkpoints=store)
    store.close()
    project.write(
        "resume.py",
        """
        import json, sys
        from evalkit.graph import SQLiteCheckpoints
        from graphs import confirmation

        graph = confirmation.build(confirmation.Workspace("effects.db"))
        done = graph.resume("a", json.loads(sys.argv[1]), checkpoints=SQLiteCheckpoints("threads.db"))
        print(json.dumps([done.trace.path, done.state["status"]]))
        """,
    )
    answers = json.dumps({paused.questions[0].id: approval(paused)})
    finished = project.forked("resume.py", answers, PYTHONPATH=str(REPOSITORY))

    assert finished.json == [["pending", "confirm", "execute"], "EXECUTED"]
    assert Workspace(effects).effects() == ["empty_trash"]


def test_a_version_that_starts_again_from_the_top_fails_the_suite(project):
    shutil.copytree(REPOSITORY / "graphs/confirmation", project.root / "graphs/confirmation")
    for name in ("evalkit.toml", "goldsets/confirmation.jsonl", "reports/baselines/confirmation.jsonl"):
        project.write(name, (REPOSITORY / name).read_text(encoding="utf-8"))
    project.write("graphs/__init__.py", "")
    project.run("score", "goldsets/confirmation.jsonl", code=0)

    project.edit("graphs/confirmation/__init__.py", '("pending", "confirm")', '("pending", "classify")')
    # It keeps the answer on its way round, so every status is still right.
    project.edit(
        "graphs/confirmation/nodes.py",
        "return blank | found",
        'return ({} if state.get("replies") else blank) | found',
    )
    suite = project.run("score", "goldsets/confirmation.jsonl", "--json", code=1).suite

    assert suite["metrics"]["state_match"]["value"] == 1
    assert {each["metric"] for each in suite["regressions"]} == {"path_match:exact"}
    assert "approved" in {each["case"] for each in suite["regressions"]}
