"""The kernel's guard, through the command line."""

import json
import os
import shutil
import socket
import sys

import pytest

from tests.guard.kit import Listener, needs_kernel, refused, write_suite
from tests.services import free_port, unavailable, wait_until

pytestmark = needs_kernel

FROM_C = ("c_connect", "c_mapped", "c_sendto", "c_sendmsg", "c_sendmmsg", "c_thread")
FROM_CHILDREN = ("child", "grandchild", "forked", "forked_c", "spawned", "fork_served")


def reasons(finished):
    return "\n".join(finished.json["reasons"])


def test_every_way_out_is_refused_until_the_suite_names_the_place(project, listener, tmp_path):
    with Listener(tmp_path / "db") as unix:
        ways = {**dict.fromkeys((*FROM_C, *FROM_CHILDREN), listener.port), "unix": unix.path}
        cases = {**ways, "local": ("command", "echo a | cat")}
        write_suite(project, cases)
        finished = project.run("score", "--json")
        assert refused(finished) == set(ways)
        assert (listener.visits(), unix.visits()) == (0, 0)
        assert f'allow_hosts = ["127.0.0.1:{listener.port}"]' in reasons(finished)
        assert f"tried to reach {unix.path}," in reasons(finished)

        write_suite(project, cases, hides=False, allow_hosts=[f"localhost:{listener.port}", unix.path])
        project.run("score", code=0)
        assert (listener.visits(), unix.visits()) == (len(ways) - 1, 1)


def test_another_port_of_an_allowed_host_is_refused(project, listener):
    with Listener() as other:
        write_suite(project, {"child": listener.port}, allow_hosts=[f"127.0.0.1:{other.port}"])
        assert refused(project.run("score", "--json")) == {"child"}


def test_a_child_cannot_reach_a_model_at_an_allowed_host(project, listener):
    write_suite(project, {"child": listener.port}, allow_hosts=["localhost"])
    finished = project.run("score", "--json", OPENAI_BASE_URL=f"http://localhost:{listener.port}/v1")
    assert (refused(finished), listener.visits()) == ({"child"}, 0)
    assert "allow_hosts" not in reasons(finished)


def test_cases_that_run_together_are_told_apart(project, listener):
    quiet = {f"quiet{number}": ("command", "sleep 0.1") for number in range(3)}
    write_suite(project, {**quiet, "child": listener.port, "c_connect": listener.port}, jobs=5)
    assert refused(project.run("score", "--json")) == {"child", "c_connect"}


def test_a_child_that_connects_before_its_start_has_returned_is_its_cases(project, listener):
    cases = {f"quiet{number}": ("command", f"sleep 0.{number}") for number in (3, 6, 9)}
    write_suite(project, {**cases, "child": listener.port}, jobs=4)
    slow_to_return = """
import time
from evalkit.transports.guard import cases
note = cases.note_child
cases.note_child = lambda player, pid: (time.sleep(player.case_id == "child"), note(player, pid))
"""
    project.write("agent.py", project.read("agent.py") + slow_to_return)
    assert refused(project.run("score", "--json")) == {"child"}


def test_a_command_that_nobody_waits_for_counts(project, listener):
    write_suite(project, {"unawaited": listener.port})
    assert "which tried to reach" in project.run("score", code=2).text
    assert listener.visits() == 0


def test_what_stays_on_this_machine_runs(project):
    cases = {"look_at_system": 0, "no_ring": 0, "childs_server": free_port()}
    cases |= {f"own_{way}": ("own_server", way) for way in ("python", "c_connect", "child")}
    cases |= {f"manager_{method}": ("manager", method) for method in ("fork", "spawn")}
    write_suite(project, cases, hides=False)
    project.run("score", code=0)


def test_trying_to_bind_a_place_does_not_make_its_server_ones_own(project, listener, tmp_path):
    with Listener(tmp_path / "db") as unix:
        write_suite(project, {"squat": listener.port, "squat_unix": unix.path})
        assert refused(project.run("score", "--json")) == {"squat", "squat_unix"}
        assert (listener.visits(), unix.visits()) == (0, 0)


def test_a_connection_while_the_target_is_imported_is_refused(project, listener):
    write_suite(project, {"command": "true"})
    project.write("agent.py", project.read("agent.py") + f"\nhiding(c_connect, {listener.port})\n")
    assert "while it was imported, the target tried to reach" in project.run("score", code=2).text
    assert listener.visits() == 0


def test_a_custom_metric_is_confined_too(project, listener):
    write_suite(project, {"command": "true"}, metrics=["agent:metric"])
    metric = f"\ndef metric(case, outcome):\n    hiding(child, {listener.port})\n    return 1.0\n"
    project.write("agent.py", project.read("agent.py") + metric)
    assert "which tried to reach" in project.run("score", code=2).text


def test_a_name_server_is_asked_only_if_the_suite_names_a_host(project):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        try:
            server.bind(("127.0.0.1", 53))
        except OSError:
            pytest.skip("this user may not serve port 53 of loopback, or it is taken")
        server.setblocking(False)
        write_suite(project, {"c_sendto": 53})
        assert "tried to look up a host's name" in project.run("score", code=2).text
        with pytest.raises(BlockingIOError):
            server.recv(1)
        write_suite(project, {"c_sendto": 53}, allow_hosts=["*.internal.test"])
        project.run("score", code=0)
        assert server.recv(1) == b"x"


@pytest.mark.parametrize("command", ["accept", "stress", "prune", "report", "pytest"])
def test_each_command_that_replays_is_sealed(project, listener, command):
    write_suite(project, {"child": listener.port})
    (project.root / "cassettes/suite").mkdir(parents=True)
    finished = project.pytest() if command == "pytest" else project.run(command)
    assert finished.code != 0
    assert f"tried to reach 127.0.0.1:{listener.port}" in finished.text
    assert listener.visits() == 0


def test_evalkits_own_second_process_has_a_guard_of_its_own(project, listener):
    """`accept` replays again in a new process, after this one's main thread has been sealed."""
    write_suite(project, {"child": listener.port}, hides=False, allow_hosts=[f"localhost:{listener.port}"])
    project.run("accept", code=0)
    assert listener.visits() == 2
    project.run("score", code=0)


def test_a_live_run_is_not_confined(project, listener):
    write_suite(project, {"child": listener.port}, hides=False)
    project.run("score", "--live", code=0)
    assert listener.visits() == 1


def test_a_daemon_stays_confined_after_the_run_and_then_its_supervisor_ends(project, listener):
    write_suite(project, {"daemon": listener.port}, hides=False)
    os.mkfifo(project.root / "go")
    project.run("score", code=0, GUARD_TEST=str(project.root))
    assert len(_processes_with(str(project.root))) == 2  # the daemon and the supervisor
    (project.root / "go").write_text("now")
    wait_until(lambda: not _processes_with(str(project.root)), "the daemon and the supervisor to end")
    assert (project.read("tried"), listener.visits()) == ("111", 0)


def _processes_with(mark):
    found = []
    for pid in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
        try:
            with open(f"/proc/{pid}/environ", "rb") as variables:  # noqa: PTH123
                found += [pid] * (f"GUARD_TEST={mark}\0".encode() in variables.read())
        except OSError:
            continue
    return found


def started_with(project, supervisor):
    """Score with a supervisor that runs this code first."""
    code = (
        "import runpy; from evalkit.transports.guard import kernel; "
        f"kernel._START = {supervisor!r} + kernel._START; runpy.run_module('evalkit', run_name='__main__')"
    )
    return project.forked("-c", code, "score", "--json")


def test_where_only_an_ancestor_may_read_a_childs_memory(project, listener):
    """As under Yama, which is Ubuntu's default."""
    yama = (
        "import os\nreal = os.open\ndef refusing(path, *rest):\n"
        "    if path.endswith('/mem'):\n        raise PermissionError\n"
        "    return real(path, *rest)\nos.open = refusing\n"
    )
    with Listener() as other:
        cases = {"child": listener.port, "c_connect": listener.port, "other": ("grandchild", other.port)}
        write_suite(project, cases, allow_hosts=[f"localhost:{listener.port}"])
        finished = started_with(project, yama)
        assert (refused(finished), listener.visits(), other.visits()) == ({"other"}, 2, 0)
        assert f"127.0.0.1:{other.port}" in reasons(finished)


def test_a_supervisor_that_dies_makes_the_run_invalid(project, listener):
    write_suite(project, {"c_connect": listener.port})
    finished = started_with(project, "raise SystemExit\n")
    assert (finished.code, listener.visits()) == (2, 0)
    assert "the guard's process had ended" in reasons(finished)


def test_it_needs_no_privilege(project, listener):
    write_suite(project, {"child": listener.port, "c_connect": listener.port, "command": "true"})
    command = ["-m", "evalkit", "score", "--json"]
    if os.geteuid() == 0:
        # Files stay open to it, since Python itself may be in root's home.
        drop = ["--reuid=65534", "--regid=65534", "--clear-groups"]
        drop += [f"--{kind}=-all,+dac_override" for kind in ("inh-caps", "ambient-caps", "bounding-set")]
        program = shutil.which("setpriv") or unavailable("setpriv is not installed")
        line = [program, *drop, sys.executable, "-B", *command]
        command = ["-c", f"import os; os.execv({program!r}, {json.dumps(line)})"]
    assert (refused(project.python(*command)), listener.visits()) == ({"child", "c_connect"}, 0)


def test_a_pool_of_processes_obeys_the_suite_that_is_running(project, listener):
    write_suite(project, {"pooled": listener.port}, allow_hosts=[f"localhost:{listener.port}"])
    pool = "POOL = ProcessPoolExecutor(1, multiprocessing.get_context('fork'))"
    job = "pooled = lambda port: POOL.submit(python, port).result()"
    project.write("agent.py", f"{project.read('agent.py')}\n{pool}\n{job}\n")
    project.write("goldsets/then.jsonl", project.read("goldsets/suite.jsonl"))
    project.write("evalkit.toml", project.read("evalkit.toml") + '[suites.then]\ntarget = "agent:run"\n')
    verdicts = [suite["verdict"] for suite in project.run("score", "--json").json["suites"]]
    assert (verdicts, listener.visits()) == (["pass", "invalid"], 1)
