"""Checkpoints across real processes: killed, raced and resumed."""

import json
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from evalkit.graph import ThreadBusy, ThreadUnfinished
from tests import forking
from tests.graph.worker import approval, effects, errands, open_store
from tests.services import wait_until

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def fork():
    """Python's options to run a worker in a fork that has its libraries loaded."""
    with TemporaryDirectory() as folder:
        server = Path(folder, "forks")
        with forking.start_server(server, "tests.graph.worker:preload", "redis"):
            yield ["-c", forking.stand_in_code(server, server)]


@pytest.fixture
def spawn(address, fork):
    workers = []

    def start(folder, action, argument, cold=False):
        python = [sys.executable] if cold else [sys.executable, *fork]
        command = [*python, "-m", "tests.graph.worker", address, str(folder), action, str(argument)]
        workers.append(
            subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )
        return workers[-1]

    yield start
    for worker in workers:
        with worker:
            worker.kill()


@pytest.fixture
def paused(address, tmp_path):
    graph = approval(open_store(address), tmp_path)
    return graph, graph.run({}, thread="t").questions[0].id


def answer(workers, answers):
    for worker in workers:
        assert worker.stdout.readline() == "ready\n"
    for worker, text in zip(workers, answers, strict=True):
        worker.stdin.write(f"{text}\n")
        worker.stdin.flush()


def outcome(worker):
    return json.loads(worker.stdout.read())


def test_another_process_resumes_inside_a_subgraph(spawn, paused, tmp_path):
    worker = spawn(tmp_path, "answer", paused[1])
    answer([worker], ["yes"])
    assert outcome(worker) == {
        "log": ["first", "check", "yes", "paid"],
        "path": ["inner", "inner/ask", "pay"],
    }


def test_a_kill_after_any_write_repeats_no_node(spawn, address, tmp_path):
    order = ["a", "x", "y", "p", "q", "z"]
    for writes in count(1):
        folder = tmp_path / f"killed-after-{writes}"
        folder.mkdir()
        code = spawn(folder, "die", writes).wait()
        if code == 0:
            break
        assert code == -signal.SIGKILL
        before = effects(folder)
        result = errands(open_store(address, wait=30), folder).resume(folder.name)
        assert result.state["log"] == effects(folder) == order
        assert len([node for node in result.trace.path if node != "sub"]) == len(order) - len(before)
    assert writes > len(order) + 2


def test_a_kill_inside_a_node_repeats_that_node_alone(spawn, paused, address, tmp_path):
    (tmp_path / "hold").touch()
    worker = spawn(tmp_path, "answer", paused[1], cold=True)
    answer([worker], ["yes"])
    wait_until(lambda: effects(tmp_path), "the node to start")
    worker.kill()
    worker.wait()
    (tmp_path / "hold").unlink()
    graph = approval(open_store(address, wait=30), tmp_path)
    with pytest.raises(ThreadUnfinished, match="did not finish"):
        graph.run({}, thread="t")
    result = graph.resume("t")
    assert (result.state["log"], result.trace.path) == (["first", "check", "yes", "paid"], ["pay"])
    graph.checkpoints.close()
    assert not list(tmp_path.glob("*-run-*"))


def test_racing_resumes_have_one_winner(spawn, paused, tmp_path):
    graph, question = paused
    workers = [spawn(tmp_path, "answer", question) for _ in range(3)]
    answer(workers, ["one", "two", "three"])
    [winner] = [result for result in map(outcome, workers) if result != "lost"]
    assert graph.peek("t").state["log"] == winner["log"]
    assert effects(tmp_path) == ["paid"]


def test_a_resume_loses_while_the_first_is_still_running(spawn, paused, tmp_path):
    graph, question = paused
    (tmp_path / "hold").touch()
    worker = spawn(tmp_path, "answer", question)
    answer([worker], ["yes"])
    wait_until(lambda: effects(tmp_path), "the node to start")
    for answers in ({question: "no"}, None):
        with pytest.raises(ThreadBusy):
            graph.resume("t", answers)
    (tmp_path / "hold").unlink()
    assert outcome(worker)["log"] == ["first", "check", "yes", "paid"]
    assert effects(tmp_path) == ["paid"]
