"""A bare `pytest` gives the command's verdict."""

import signal
import socket
from xml.etree import ElementTree

import pytest

from tests.agents import ASKING, answer, lookup_suite, recorded, routed
from tests.judges.scripted import likes_good, suite_of
from tests.project import Project

ONLY_OURS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "evalkit.pytest_plugin"}


@pytest.mark.parametrize("options", [[], ["-n", "2"], ["."], ["goldsets/routing.jsonl"]])
def test_the_verdict_is_an_item_that_names_the_cases(project, options):
    lookup_suite(project)
    answer(project, two="b")
    finished = project.pytest(*options)
    assert finished.code == 1
    assert "1 failed, 4 passed" in finished.out
    assert "FAILED goldsets/routing.jsonl::verdict" in finished.out
    assert '"two"  routing_accuracy 1.000 → 0.000' in finished.out


@pytest.mark.parametrize("options", [[], ["-n", "2"]])
def test_gold_sets_are_collected_whatever_testpaths_says_and_run_once(project, options):
    lookup_suite(project)
    project.edit("agent.py", "def run(text):", "def run(text):\n    print(text, file=open('ran.txt', 'a'))")
    project.write("pytest.ini", "[pytest]\ntestpaths = unit\n")
    project.write("unit/test_own.py", "def test_own(): assert 1 + 1 == 2")
    finished = project.pytest(*options)
    assert (finished.code, "6 passed" in finished.out) == (0, True)
    assert len(project.read("ran.txt").split()) == 4
    assert "1 passed" in project.pytest("unit").out


def test_a_case_fails_for_what_it_shows_alone(project, model):
    agent = ASKING + "\n    def wrapped(text): return run(text)\n"
    rows = [routed("a"), routed("missed"), routed("crashed"), routed("vital", "vital", must_pass=True)]
    recorded(project, agent, rows, target="agent:wrapped")
    (project.root / "cassettes/routing/missed.json").unlink()
    project.edit("agent.py", "return run(text)", "return 1 / 0 if text == 'crashed' else run(text)[:1]")
    out = project.pytest().out
    failed = {line.split("::")[1].split()[0] for line in out.splitlines() if line.startswith("FAILED")}
    assert failed == {"missed", "crashed", "vital", "verdict"}


@pytest.mark.parametrize(
    ("options", "code", "summary"),
    [
        (["-k", "not one"], 1, "1 failed, 3 passed"),
        (["goldsets/routing.jsonl::two"], 1, "1 failed"),
        (["-k", "lang:de"], 1, "1 failed, 5 deselected"),
        (["-m", "smoke", "--strict-markers"], 0, "2 passed"),
        (["test_own.py"], 0, "1 passed"),
    ],
)
def test_a_narrowed_run_fails_a_case_that_got_worse_and_has_no_verdict(project, options, code, summary):
    tags = {"one": ["smoke"], "two": ["lang:de", "skip"], "three": ["smoke"], "four": []}
    lookup_suite(project, [routed(case, tags=tags[case]) for case in tags])
    answer(project, two="b")
    project.write("test_own.py", "def test_own(): assert 1 + 1 == 2")
    finished = project.pytest(*options)
    assert (finished.code, summary in finished.out) == (code, True), finished.text
    assert "No verdict for routing: this run was narrowed" in finished.out
    assert ("routing_accuracy got worse, from 1.000 to 0.000" in finished.out) == bool(code)


def test_a_green_run_marks_a_judge_that_nobody_has_measured(project, model):
    suite_of(project, ["good"])
    model.reply = likes_good
    project.run("record", code=0)
    warning = "judge:accuracy is uncalibrated"
    assert warning in project.run("accept", code=0).out
    assert warning in project.run("compare", *["reports/baselines/qa.jsonl"] * 2, code=0).out
    finished = project.pytest()
    assert (finished.code, warning in finished.out, "No verdict" in finished.out) == (0, True, False)


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("reports/baselines/routing.jsonl", None, "there is no baseline"),
        ("goldsets/routing.jsonl", None, "does not exist"),
        ("goldsets/routing.jsonl", "", "no cases"),
        ("evalkit.toml", "broken", "not valid TOML"),
        ("evalkit.toml", "", "there is no target"),
        ("reports/baselines/other.jsonl", "", "is gone"),
        ("agent.py", "broken(", "does not import"),
    ],
)
def test_what_makes_the_command_invalid_makes_pytest_red(project, file, text, expected):
    lookup_suite(project)
    project.write("test_own.py", "def test_own(): assert 1 + 1 == 2")
    if text is None:
        (project.root / file).unlink()
    else:
        project.write(file, text)
    finished = project.pytest()
    assert (finished.code, expected in finished.out) == (1, True), finished.text


def test_an_unrelated_run_loads_next_to_nothing(project):
    test = """
        import sys

        def test_modules():
            loaded = {name for name in sys.modules if name.startswith(("evalkit", "pydantic"))}
            light = ("pytest_plugin", "core", "core.root", "testing", "testing.other_projects")
            assert loaded == {"evalkit", *(f"evalkit.{name}" for name in light)}
    """
    project.write("test_own.py", test)
    assert project.pytest(cold=True).code == 0


def test_the_plugin_is_loaded_by_its_entry_point(project):
    assert "--no-goldsets" in project.python("-m", "pytest", "--help").out


def test_the_fixture_records_replays_and_notices_a_swallowed_miss(project, model):
    test = """
        import pytest

        @pytest.mark.cassette(model="fake-model")
        def test_echo(mock_model):
            try:
                reply = mock_model.complete("ping").text
            except Exception:
                reply = "ping"
            assert reply == "ping"
    """
    project.write("test_own.py", test)
    assert "There is no cassette" in project.pytest().out
    assert project.pytest("--evalkit-record").code == 0
    assert project.pytest().code == 0
    assert len(model.requests) == 1
    project.edit("test_own.py", 'complete("ping")', 'complete("pong")')
    finished = project.pytest()
    assert (finished.code, "+ pong" in finished.out) == (1, True)


def test_a_test_that_imported_the_target_hides_no_miss(project, model):
    recorded(project, ASKING + "\n    RULES = model.complete('Write the rules')\n", [routed("a")])
    project.write("test_own.py", "import agent\ndef test_own(): assert agent.RULES")
    assert project.pytest().code == 0
    project.edit("agent.py", "Write the rules", "Write other rules")
    finished = project.pytest()
    assert (finished.code, "while it was imported" in finished.out) == (1, True)


def test_a_patch_that_a_test_left_behind_hides_no_regression(project):
    lookup_suite(project)
    answer(project, two="b")
    project.write("test_own.py", "import agent\nagent.run = lambda text: 'a'\ndef test_own(): assert agent")
    assert "FAILED goldsets/routing.jsonl::verdict" in project.pytest().out


def test_a_target_that_kills_its_process_fails(project):
    lookup_suite(project)
    project.write("agent.py", "import os\ndef run(text): os.kill(os.getpid(), 9)")
    finished = project.pytest()
    assert (finished.code, "ended before it was scored" in finished.out) == (1, True)


def test_a_script_may_call_pytest_with_no_main_guard(project):
    lookup_suite(project)
    project.write("check.py", "import pytest\nprint('started')\nraise SystemExit(pytest.main(['-q']))")
    finished = project.python("check.py", **ONLY_OURS)
    assert (finished.code, finished.text.count("started"), "5 passed" in finished.out) == (0, 1, True)


@pytest.mark.parametrize("options", [[], ["-n", "2"]])
def test_a_project_in_a_subfolder_is_gated_when_named_and_else_pointed_out(project, options):
    inner = Project(project.root / "service")
    lookup_suite(inner)
    answer(inner, two="b")
    inner.write("test_own.py", "def test_own(): assert 1 + 1 == 2")
    assert "FAILED service/goldsets/routing.jsonl::verdict" in project.pytest("service", *options).out
    assert f"No verdict for the gold sets of {inner.root}" in project.pytest(*options).out
    assert "No verdict" not in inner.pytest(*options).out


@pytest.mark.parametrize("options", [[], ["-n", "2"]])
@pytest.mark.parametrize("broken", ["first", "second"])
def test_gold_sets_outside_the_root_directory_each_get_a_verdict(project, broken, options):
    inner = Project(project.root / "service")
    settings = ""
    for name in ("first", "second"):
        project.goldset(name, [routed("one")])
        inner.write(f"{name}.py", "def run(text): return 'a'")
        settings += f'[suites.{name}]\ntarget = "{name}:run"\ngoldset = "../goldsets/{name}.jsonl"\n'
    inner.write("evalkit.toml", settings)
    inner.write("pytest.ini", "[pytest]\n")
    inner.run("accept", code=0)
    inner.write(f"{broken}.py", "def run(text): return 'b'")
    finished = inner.pytest(*options)
    assert (finished.code, "1 failed, 3 passed" in finished.out) == (1, True), finished.text
    assert f"FAILED ../goldsets/{broken}.jsonl::verdict" in finished.out


@pytest.mark.parametrize("folder", [".", "src"])
@pytest.mark.parametrize("beside", ["conftest.py", "test_own.py"])
def test_a_stub_among_the_tests_is_not_taken_for_the_target(project, folder, beside):
    worse_source_among_decoys(project, folder, "tests")
    project.write("pytest.ini", f"[pytest]\npythonpath = {folder}\n")
    project.write(f"tests/{beside}", "def test_own(): assert 1 + 1 == 2")
    assert "FAILED goldsets/routing.jsonl::verdict" in project.pytest().out


def test_a_second_project_that_is_named_is_pointed_out(project):
    first, second = Project(project.root / "first"), Project(project.root / "second")
    for each in (first, second):
        lookup_suite(each)
    assert f"No verdict for the gold sets of {second.root}" in project.pytest("first", "second").out


def test_a_path_that_cannot_exist_is_left_to_pytest(project):
    assert "file or directory not found" in project.pytest("x" * 300).err


def worse_source_among_decoys(project, source, *decoys):
    """The agent in `source` has regressed. One in a decoy's folder would still pass."""
    lookup_suite(project)
    (project.root / "agent.py").unlink()
    for folder, route in {source: "b", **dict.fromkeys(decoys, "a")}.items():
        project.write(f"{folder}/agent.py", f"def run(text): return {route!r}")


def test_the_source_that_a_conftest_adds_comes_before_an_installed_copy_and_a_stub(project):
    worse_source_among_decoys(project, "src", "installed", "tests")
    project.write("conftest.py", "import sys\nsys.path.insert(0, 'src')")
    project.write("tests/test_own.py", "def test_own(): assert 1 + 1 == 2")
    project.env["PYTHONPATH"] = str(project.root / "installed")
    assert "routing_accuracy fell" in project.pytest().out


def test_a_folder_of_stubs_that_a_conftest_adds_is_not_taken_for_the_source(project):
    worse_source_among_decoys(project, "lib", "tests/stubs")
    project.write("pytest.ini", "[pytest]\npythonpath = lib\n")
    project.write("tests/conftest.py", "import sys\nsys.path.insert(0, 'tests/stubs')")
    assert "routing_accuracy fell" in project.pytest().out


def test_source_with_tests_beside_it_comes_before_an_installed_copy(project):
    worse_source_among_decoys(project, "lib", "installed")
    project.write("lib/test_own.py", "def test_own(): assert 1 + 1 == 2")
    project.write("pytest.ini", "[pytest]\npythonpath = lib\n")
    project.env["PYTHONPATH"] = str(project.root / "installed")
    assert "routing_accuracy fell" in project.pytest().out


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_scoring_ends_with_pytest(project, ending):
    lookup_suite(project, settings="timeout = 90\nallow_hosts = ['127.0.0.1']")
    with socket.create_server(("127.0.0.1", 0)) as server:
        agent = f"""
            import socket, sys

            def run(text):
                assert sys.stdin.read() == ""
                return socket.create_connection({server.getsockname()}).recv(1)
        """
        project.write("agent.py", agent)
        server.settimeout(60)
        with project.start("-m", "pytest", **ONLY_OURS) as process, server.accept()[0] as line:
            process.send_signal(ending)
            line.settimeout(20)
            assert line.recv(1) == b""  # closed, so the process that held it is gone


def test_items_have_unique_names_that_junit_shares(project):
    ids = ["verdict", "verdict (of the suite)", "a\u202e", "a\\u202e", "a\\u202e (2)", "c\ufffe", "c\uffff"]
    lookup_suite(project, [routed(case) for case in ids])
    project.run("score", "--junit", "own.xml", code=0)
    assert project.pytest("--junitxml", "pytest.xml").code == 0
    own, pytests = (
        sorted(case.get("name") for case in ElementTree.parse(project.root / name).iter("testcase"))
        for name in ("own.xml", "pytest.xml")
    )
    assert own == pytests
    assert len(set(own)) == len(ids) + 1
