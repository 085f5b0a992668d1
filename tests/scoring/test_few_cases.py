"""The daily loop: --case, --tag, --failed, --pdb, --watch and show --live."""

import os
import signal
import subprocess
import sys
from itertools import takewhile

import pytest

from tests.agents import ROUTER, answer, configure, lookup_suite, recorded, routed

ASKING = """
    from evalkit import OpenAIChatModel

    PROMPT = "old"

    def run(text):
        return OpenAIChatModel("small").complete(f"{PROMPT} {text}").text
"""


@pytest.fixture
def tagged(project):
    rows = [routed("one", tags=["smoke"]), routed("two", tags=["smoke", "de"]), routed("three", "b")]
    lookup_suite(project, [*rows, routed("four")], gate="max_drop = 1\nmin = { routing_accuracy = 0.5 }")
    return project


def ran(finished):
    return finished.suite["cases"]


@pytest.mark.parametrize(
    ("options", "cases", "code"),
    [
        ("--case one", 1, 0),
        ("--case two", 1, 1),
        ("--case three", 1, 0),  # wrong, as in its baseline; `min` speaks of the whole suite
        ("--case one --case four", 2, 0),
        ("--tag smoke", 2, 1),
        ("--tag smoke --case one", 1, 0),
        ("--tag route:b", 1, 0),
    ],
)
def test_a_chosen_case_is_held_to_its_baseline(tagged, options, cases, code):
    answer(tagged, two="b")
    finished = tagged.run("score", *options.split(), "--json", code=code)
    assert ran(finished) == cases
    assert f"Narrowed to {cases} of 4 cases" in finished.suite["notes"][0]


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ("--case tow", 'no case has the id "tow". Did you mean'),
        ("--tag smoky", 'no case has the tag "smoky". Did you mean'),
        ("--tag de --case one", "no case fits them all"),
        ("--case one --shard 1/2", "does not go with"),
    ],
)
def test_a_choice_of_nothing_is_no_pass(tagged, options, told):
    assert told in tagged.run("score", *options.split(), code=2).text


def test_a_narrowed_run_cannot_become_a_baseline(tagged):
    tagged.run("accept", "--case", "one", code=2)
    tagged.run("score", "--case", "one", "--save", "run.jsonl", code=0)
    tagged.run("compare", "run.jsonl", "reports/baselines/routing.jsonl", code=2)


def test_failed_runs_what_is_still_wrong(tagged):
    answer(tagged, two="b")
    tagged.run("score", code=0)
    assert ran(tagged.run("score", "--failed", "--json", code=1)) == 2
    answer(tagged, two="a")
    tagged.run("score", "--case", "two", code=0)
    assert ran(tagged.run("score", "--failed", "--json", code=0)) == 1
    answer(tagged, three="b")
    assert ran(tagged.run("score", "--failed", "--json", code=0)) == 1
    assert ran(tagged.run("score", "--failed", "--json", code=0)) == 4
    assert tagged.read(".evalkit/last-run/.gitignore") == "*\n"


def test_a_narrowed_run_reads_its_gold_set_once(tagged):
    counting = """
        import sys
        from evalkit import cli
        opened = []
        sys.addaudithook(lambda event, given: event == "open" and opened.append(str(given[0])))
        cli.run(["score", "--case", "two"])
        print(sum(name.endswith("goldsets/routing.jsonl") for name in opened))
    """
    assert tagged.python(tagged.write("count.py", counting)).out.split()[-1] == "1"


def test_failed_runs_all_once_the_wrong_case_is_removed(tagged):
    tagged.run("score", code=0)
    tagged.goldset("routing", [routed("one"), routed("two")])
    tagged.run("accept", code=0)
    assert ran(tagged.run("score", "--failed", "--json", code=0)) == 2


def test_a_chosen_case_that_is_new_has_passed_nothing(tagged):
    answer(tagged, five="b")
    tagged.goldset("routing", [routed("five"), routed("one")])
    told = tagged.run("score", "--case", "five", code=0).out
    assert ("NO BASELINE" in told, "PASS" in told, "held to" in told) == (True, False, False)


def test_one_node_of_a_chosen_case_that_stops_calling_its_model_is_invalid(project, model):
    asking = 'def route(state):\n        model.complete("Route")\n'
    recorded(
        project,
        ROUTER.replace("def route(state):\n", asking),
        [routed("docs", "rag"), routed("hi", "chat")],
        target="agent:graph",
    )
    project.edit("agent.py", 'model.complete("Look up: " + state["input"]).text', '"from a cache"')
    assert 'node "rag" used to call' in project.run("score", "--case", "docs", code=2).out
    project.run("score", "--case", "hi", code=0)


def test_only_the_suites_that_have_the_case_run(tagged):
    tagged.goldset("other", [routed("five")])
    tagged.write("evalkit.toml", tagged.read("evalkit.toml") + '[suites.other]\ntarget = "nowhere:run"\n')
    assert [
        each["name"] for each in tagged.run("score", "--case", "one", "--json", code=0).json["suites"]
    ] == ["routing"]


def test_one_case_is_recorded_and_a_fresh_reply_that_is_worse_fails(project, model):
    model.reply = lambda body: "a" if body["messages"][-1]["content"].startswith("old") else "b"
    recorded(project, ASKING, [routed("one"), routed("two")])
    project.edit("agent.py", '"old"', '"new"')
    files, model.requests = project.files(), []
    assert "new one" in project.run("show", "routing", "one", "--live", code=0).out
    assert (len(model.requests), project.files()) == (1, files)
    assert "1 of 1 case" in project.run("record", "--case", "one", code=0).err
    assert len(model.requests) == 2
    project.run("score", "--case", "one", code=1)
    project.run("score", "--case", "two", code=2)

    project.write("agent.py", "def run(text): return 'a'")
    assert "makes no call now" in project.run("score", "--case", "one", code=2).out


def test_pdb_stops_in_each_crashed_case_until_the_user_quits(project):
    project.write("agent.py", "def run(text):\n    loud = text.upper()\n    return {'one': 'a'}[text]\n")
    project.goldset("routing", [routed(case) for case in ("one", "two", "three", "four")])
    configure(project)
    done = subprocess.run(
        [*project.stand_in(), "-m", "evalkit", "score", "--pdb"],
        input="p loud\ncontinue\np loud\nquit\np loud\n",
        cwd=project.root,
        env=project.env,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "routing/two crashed with KeyError" in done.stderr) == (1, True)
    assert [word in done.stdout for word in ("'TWO'", "'THREE'", "'FOUR'", "FAIL")] == [
        True,
        True,
        False,
        True,
    ]


WATCHED = """
    import os, pathlib, sqlite3, sys
    print("kept" if "yaml" in sys.modules else "imported", flush=True)
    import yaml

    def run(text):
        with open("agent.log", "a") as log:
            log.write(text)
        sqlite3.connect("agent.db", isolation_level=None).execute("create table if not exists t (x)")
        return pathlib.Path("prompt.txt").read_text() + ""
"""


@pytest.mark.skipif(os.name != "posix", reason="it sends Ctrl-C as a signal")
def test_watch_scores_each_save_once_with_the_libraries_kept(project):
    project.write("agent.py", WATCHED)
    project.write("prompt.txt", "a")
    project.goldset("routing", [routed("one")])
    configure(project)
    project.run("accept", code=0)
    agent = project.root / "agent.py"

    def next_run():
        lines = takewhile(lambda line: not line.startswith("Watching"), process.stdout)
        return [line.split()[0] for line in lines if line.startswith(("kept", "imported", "PASS", "FAIL"))][
            :2
        ]

    def save_unnoticed_by_python(old, new):
        before = agent.stat()
        agent.write_text(agent.read_text().replace(old, new))
        os.utime(agent, ns=(before.st_atime_ns, before.st_mtime_ns))

    env = {name: value for name, value in project.env.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-m", "evalkit", "score", "--watch", "--case", "one"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=project.root, env=env, **pipes) as process:
        try:
            assert next_run() == ["imported", "PASS"]
            save_unnoticed_by_python('+ ""', "* 20")
            assert next_run() == ["kept", "FAIL"]
            save_unnoticed_by_python("* 20", '+ ""')
            assert next_run() == ["kept", "PASS"]
            project.write("prompt.txt", "b")
            assert next_run() == ["kept", "FAIL"]
            process.send_signal(signal.SIGINT)
            assert (process.wait(30), "Traceback" in process.stdout.read()) == (130, False)
        finally:
            process.kill()
    assert project.read("agent.log") == "one" * 6  # twice for `accept`, and once for each run
