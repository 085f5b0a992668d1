"""Runs the shipped workflows' own shell steps in a repository whose main moved under a pull request."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from tests.agents import answer, lookup_suite
from tests.project import REPOSITORY, Project, forking_path
from tests.services import program

GITHUB = [".github/workflows/ci.yml", "evalkit/starter/.github/workflows/evalkit.yml"]
APPROVAL = "new-baseline"


def git(project, *arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
    return subprocess.run(
        command, cwd=project.root, check=True, capture_output=True, text=True
    ).stdout.strip()


def commit(project):
    git(project, "add", "--all")
    git(project, "commit", "--message", "Change")
    return git(project, "rev-parse", "HEAD")


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Main's baseline changes after two branches left it: a harmless one, and one with a regression."""
    project = Project(tmp_path_factory.mktemp("history"))
    git(project, "init", "--initial-branch=main")
    project.write(".gitignore", "__pycache__\n.evalkit\n")
    lookup_suite(project)
    commits = {"old": commit(project)}
    project.write("README.md", "Hello")
    commits["harmless"] = commit(project)
    git(project, "checkout", commits["old"])
    project.edit("agent.py", "return answer", "return 'b' if text == 'two' else answer")
    project.run("accept", code=0)
    commits["worse"] = commit(project)
    git(project, "checkout", commits["old"])
    answer(project, four="b")
    project.run("accept", code=0)
    commits["main"] = commit(project)
    for branch in ("harmless", "worse"):
        git(project, "checkout", commits["main"])
        git(project, "merge", "--no-ff", "--no-edit", commits[branch])
        commits[f"{branch} merged"] = git(project, "rev-parse", "HEAD")
    return project.root, commits


@pytest.fixture
def commits(project, history):
    shutil.copytree(history[0], project.root, dirs_exist_ok=True)
    return history[1]


def run_steps(project, sha, script, variables):
    git(project, "checkout", sha)
    env = project.env | {"CI": "true", "PATH": forking_path()}
    done = subprocess.run(["sh", "-ec", script], cwd=project.root, env=env | variables, capture_output=True)
    return done.returncode


def evaluate(expression, context):
    """GitHub's `&&` and `||` return an operand, as Python's `and` and `or` do."""
    text = expression.removeprefix("${{").removesuffix("}}").replace("&&", "and").replace("||", "or")
    text = re.sub(r"github\.[\w.*]+", lambda name: repr(context.get(name[0], "")), text)
    return eval(text, {"contains": lambda items, item: item in items})


def on_github(project, workflow, commits, checkout, action=None, label=None, labels=()):
    jobs = yaml.safe_load((REPOSITORY / workflow).read_text())["jobs"].values()
    [step] = [step for job in jobs for step in job["steps"] if "evalkit score" in step.get("run", "")]
    context = {
        "github.sha": commits[checkout],
        "github.event_name": "pull_request" if action else "push",
        "github.event.action": action,
        "github.event.label.name": label,
        "github.event.pull_request.base.sha": action and commits["old"],
        "github.event.pull_request.labels.*.name": labels,
    }
    variables = {name: evaluate(value, context) for name, value in step["env"].items()}
    return run_steps(project, commits[checkout], step["run"], variables)


def on_gitlab(project, commits, branch, merged, labels=""):
    steps = yaml.safe_load((REPOSITORY / "examples/gitlab-ci.yml").read_text())["evalkit"]["script"]
    sha = commits[f"{branch} merged" if merged else branch]
    variables = {
        "CI_COMMIT_SHA": sha,
        "CI_MERGE_REQUEST_LABELS": labels,
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": commits["old"],
        "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA": commits[branch] if merged else "",
        "CI_MERGE_REQUEST_TARGET_BRANCH_SHA": commits["main"] if merged else "",
    }
    return run_steps(project, sha, "\n".join(step for step in steps if "pip install" not in step), variables)


@pytest.mark.parametrize("workflow", GITHUB)
def test_github_compares_with_the_commit_that_was_merged_with(project, commits, workflow):
    assert on_github(project, workflow, commits, "harmless merged", "opened") == 0
    assert on_github(project, workflow, commits, "worse merged", "opened") == 1
    assert on_github(project, workflow, commits, "main") == 0


@pytest.mark.parametrize("workflow", GITHUB)
def test_on_github_only_adding_the_label_approves(project, commits, workflow):
    def after(action, label=None):
        return on_github(project, workflow, commits, "worse merged", action, label, [APPROVAL, "docs"])

    assert after("labeled", APPROVAL) == 0
    assert [after("synchronize"), after("labeled", "docs"), after("unlabeled", APPROVAL)] == [1, 1, 1]


@pytest.mark.parametrize("merged", [False, True])
def test_gitlab_compares_with_what_it_built_on_and_a_label_approves_one_commit(project, commits, merged):
    own, earlier = (f"{APPROVAL}-{commits[name][:8]}" for name in ("worse", "old"))
    assert on_gitlab(project, commits, "harmless", merged) == 0
    assert on_gitlab(project, commits, "worse", merged, f"{APPROVAL},{earlier}") == 1
    assert on_gitlab(project, commits, "worse", merged, f"docs,{own}") == 0


def script_of(path, job, words):
    steps = yaml.safe_load(path.read_text())["jobs"][job]["steps"]
    return next(step["run"] for step in steps if words in step.get("run", ""))


def shell(project, script, folder=".", **variables):
    path = f"{project.root / 'bin'}:{forking_path()}"
    env = project.env | {"PATH": path} | variables
    done = subprocess.run(
        ["bash", "-ec", script], cwd=project.root / folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


# Like gh, it applies --jq to the response, and reads a field's @file. The comments are in comments.json.
GH = """\
    #!/bin/bash
    set -e
    case "$*" in
      *--method*) [ -z "$READ_ONLY" ] ;;&
      "api repos/o/r/pulls/7 --jq "*) echo '{"head": {"sha": "abc"}}' | "$JQ" -r "$4" ;;
      "api --paginate repos/o/r/issues/7/comments --jq "*) "$JQ" -r "$5" comments.json ;;
      *"POST repos/o/r/issues/7/comments --field body=@"*)
        edit='. + [{id: 30, user: {login: "github-actions[bot]"}, body: $body}]' ;;
      *"PATCH repos/o/r/issues/comments/"*" --field body=@"*)
        edit="(.[] | select(.id == ${5##*/})).body = \\$body" ;;
      *) exit 9 ;;
    esac
    [ -n "$edit" ] || exit 0
    "$JQ" --rawfile body "${7#body=@}" "$edit" comments.json > new
    mv new comments.json
"""


def test_one_comment_is_kept_up_to_date(project):
    project.write("bin/gh", GH).chmod(0o755)
    mark = "<!-- evalkit -->"
    others = [
        {"id": 10, "user": {"login": "someone"}, "body": mark},
        {"id": 20, "user": {"login": "github-actions[bot]"}, "body": "<!-- evalkit-other -->"},
    ]
    project.write("comments.json", json.dumps(others))
    script = script_of(REPOSITORY / GITHUB[1], "comment", "gh api")
    usual = {"REPO": "o/r", "NUMBER": "7", "COMMIT": "abc", "RESULT": "success", "RUN": "url", "MARK": mark}

    def comment_after(summary, **variables):
        path = project.write("evalkit-summary.md", summary or "")
        if summary is None:
            path.unlink()
        printed = shell(project, script, **usual | variables, JQ=program("jq"))
        *before, ours = json.loads(project.read("comments.json"))
        assert before == others
        assert ("::notice::" in printed) == ("READ_ONLY" in variables)
        return ours["body"]

    assert "PASS $(touch ran) `touch ran`" in comment_after("PASS $(touch ran) `touch ran`")
    assert not (project.root / "ran").exists()
    assert "FAIL" in comment_after("FAIL")
    assert "FAIL" in comment_after("PASS", COMMIT="older")
    assert "FAIL" in comment_after("PASS", READ_ONLY="1")
    assert "no verdict" in comment_after(None)


def test_a_project_in_a_subfolder_is_scored_and_its_week_is_pushed(project, tmp_path):
    git(project, "init", "--initial-branch=main")
    project.write("apps/bot/requirements.txt", "")
    project.run("init", "apps/bot", "--starter", code=0)
    commit(project)
    git(project, "clone", "--bare", ".", tmp_path / "origin")
    git(project, "remote", "add", "origin", tmp_path / "origin")
    git(project, "config", "push.default", "current")
    project.write("bin/pip", '#!/bin/sh\necho "$@"').chmod(0o755)
    gate, weekly = (project.root / f".github/workflows/evalkit-apps-bot{end}.yml" for end in ("", "-weekly"))
    installed = shell(project, script_of(gate, "score", "pip"), "apps/bot", EVALKIT_SOURCE="a.whl")
    assert installed == "install -r requirements.txt\ninstall a.whl\n"
    shell(project, script_of(gate, "score", "evalkit score"), "apps/bot", BASE="HEAD", CI="true")
    uploaded = yaml.safe_load(gate.read_text())["jobs"]["score"]["steps"][-1]["with"]["path"].split()
    assert ["PASS" in project.read(path) for path in uploaded] == [True, True]
    summary = tmp_path / "summary"
    shell(
        project, script_of(weekly, "report", "evalkit report"), "apps/bot", GITHUB_STEP_SUMMARY=str(summary)
    )
    assert "starter" in summary.read_text()
    shell(project, script_of(weekly, "keep", "git push"), "apps/bot", GITHUB_REF_NAME="main")
    assert "apps/bot/reports/history.jsonl" in git(project, "ls-tree", "-r", "origin/main")
