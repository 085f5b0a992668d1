"""Bad input is exit 2, with its place, cause and next step, and no file changed."""

import pytest

from tests.agents import ASKING, configure, lookup_suite, recorded, routed

pytestmark = pytest.mark.in_process


def refused(project, *expected, commands=("score", "record", "accept"), options=()):
    files = project.files()
    for command in commands:
        finished = project.run(command, *options, "--json", code=2)
        assert finished.json["verdict"] == "invalid"
        for words in expected:
            assert words in "\n".join(finished.json["reasons"])
    assert project.files() == files


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('{"id": "x", "input": ', "JSON"),
        ('{"id": "x", "input": "x", "expectd": {}}', "expected"),
        (None, "one"),
    ],
)
def test_a_broken_gold_set(project, line, expected):
    lookup_suite(project)
    text = project.read("goldsets/routing.jsonl")
    project.write("goldsets/routing.jsonl", text + (line or text.splitlines()[0]))
    refused(project, "goldsets/routing.jsonl:5", expected)


@pytest.mark.parametrize(
    ("settings", "gate", "expected"),
    [
        ('metrics = ["routing_acuracy"]', "", 'Did you mean "routing_accuracy"'),
        ('metrics = ["mrr"]', "", 'needs the label "docs"'),
        ('metrics = ["recall@0"]', "", 'no metric "recall@0"'),
        ("metrics = []", "", "evalkit.toml:3: suites.routing.metrics"),
        ('stop_aftr = "x"', "", 'evalkit.toml:3: suites.routing: unknown setting "stop_aftr". Did you mean'),
        ('stop_after = "x"', "", "not a graph"),
        ('outputs = {rout = "x"}', "", 'Did you mean "route"'),
        ('outputs = {route = "nowhere"}', "", "no case outputs"),
        ("timeout = ", "", "line 3"),
        ("<<<<<<< HEAD", "", "evalkit.toml:3: this is a merge-conflict marker"),
        ("", 'mode = "lax"', "evalkit.toml:5: suites.routing.gate.mode"),
        ("", "max_drop = nan", "gate.max_drop"),
        ("", "max_drop = {routing_accuracy = -1}", "gate.max_drop.routing_accuracy"),
        ("", "max_drop = 5", "gate.max_drop is 5 for routing_accuracy, which runs from 0 to 1"),
        ("", "max_drop = {routing_accuracy = 2}", "gate.max_drop is 2"),
        ("", "pass_at = {routing_accuracy = 4}", "gate.pass_at is 4"),
        ("", "min = {routing_accuracy = 80}", "gate.min is 80"),
        ("", "detect = 5", "gate.detect is 5"),
        ("", "min = {routing = 0.5}", "does not score"),
        ("", "max = {routing_accuracy = 0.5}", "more is better"),
        ("", 'slices = ["lang:xx"]', 'slice "lang:xx"'),
    ],
)
def test_bad_settings(project, settings, gate, expected):
    lookup_suite(project, settings=settings, gate=gate, accept=False)
    refused(project, expected, commands=["score", "accept"])


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        ("import nothing_like_it", "ModuleNotFoundError"),
        ("\nraise ValueError('boom')", "agent.py:2"),
        ("def run(:", "SyntaxError"),
        ("import sys; sys.exit(0)", "SystemExit"),
        ("def rum(text): ...", 'Did you mean "rum"'),
        ("run = 3", "cannot be run"),
    ],
)
@pytest.mark.in_process(False)
def test_a_target_that_does_not_load(project, agent, expected):
    lookup_suite(project, accept=False)
    project.write("agent.py", agent)
    refused(project, expected, commands=["score", "record"])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"scores": {', '"scores": ', ":1: not valid JSON"),
        (": 1.0", ": NaN", ":1: not valid JSON"),
        (": 1.0", ': "1"', ":1: this case's record is damaged"),
        ('"scores"', '"score"', ":1: this case's record is damaged"),
        ('"format": 2', '"format": 3', "newer release"),
        (
            '{"format": 2, "id": "one"',
            '=======\n{"format": 2, "id": "one"',
            ":2: this is a merge-conflict marker",
        ),
        ('"id": "one"', '"id": "four"', ':2: case "four" is here twice'),
    ],
)
def test_a_damaged_baseline(project, old, new, expected):
    lookup_suite(project)
    project.edit("reports/baselines/routing.jsonl", old, new)
    refused(project, "reports/baselines/routing.jsonl", expected, commands=["score", "accept"])


@pytest.mark.parametrize(("old", "new"), [('"calls": [', '"calls": '), ('"status": 200', '"status": "ok"')])
def test_a_damaged_cassette(project, model, old, new):
    recorded(project, ASKING, [routed("a"), routed("b")])
    project.edit("cassettes/routing/b.json", old, new)
    (project.root / "cassettes/routing/a.json").unlink()
    refused(project, "cassettes/routing/b.json", "evalkit record")


@pytest.mark.parametrize("options", [["routng"], ["goldsets/none.jsonl"], ["--jobs", "0"], ["--what"]])
def test_a_mistyped_command_runs_nothing_and_does_not_pass(project, options):
    lookup_suite(project, accept=False)
    refused(project, commands=["score"], options=options)


def test_an_empty_folder_does_not_pass(project):
    refused(project, "no suite here")


@pytest.mark.in_process(False)
def test_settings_are_found_in_pyproject_from_a_folder_below(project):
    lookup_suite(project)
    project.write("pyproject.toml", "\ufeff" + project.read("evalkit.toml").replace("[s", "[tool.evalkit.s"))
    refused(project, "Keep them in one file", commands=["score"])
    (project.root / "evalkit.toml").unlink()
    project.root /= "goldsets"
    assert "unchanged" in project.run("score", "routing.jsonl", code=0).out


@pytest.mark.in_process(False)
def test_text_cannot_redraw_the_terminal(project):
    lookup_suite(project, [routed("one", input="\x1b[2Jone\n::error::x"), routed("two")])
    project.write("other.py", "def run(text): return '\\x1b]0;title\\x07'")
    configure(project, target="other:run")
    out = project.run("score", code=1).out
    assert "\\x1b[2Jone\\n::error::x" in out
    assert "\x1b" not in out
