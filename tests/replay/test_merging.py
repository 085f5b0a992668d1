"""Two branches record, and stock git merges them."""

import itertools
import json
import os
import re
import subprocess

import httpx
import pytest

import evalkit
from evalkit.cli import run
from tests.fake_model import completion

RULES = "Keep to the rules of the shop.\n" * 30


class Team:
    """A repository whose agent has two steps, each with a prompt in a file of its own."""

    def __init__(self, suite, client):
        self.suite, self.project, self.asked = suite, suite.project, suite.service.asked
        self.client = client
        self.chained = False  # whether the second step is told the first one's reply
        self.git("init", "-b", "main")

    def git(self, *arguments):
        who = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.run(["git", *who, *arguments], env=env, capture_output=True, text=True, check=False)

    def ask(self, step, text):
        messages = [{"role": "system", "content": self.project.read(step)}, {"role": "user", "content": text}]
        url = f"{self.suite.service.url}/v1/chat/completions"
        reply = self.client.post(url, json={"model": "m", "messages": messages})
        return reply.json()["choices"][0]["message"]["content"]

    def agent(self, text):
        first = self.ask("first", text)
        return f"{text} {first} {self.ask('second', first if self.chained else text)}"

    def work(self, branch, everything=False, **prompts):
        self.git("checkout", "main")
        self.git("checkout", "-B", branch)
        for step, text in prompts.items():
            self.project.write(step, RULES + text)
        assert evalkit.record("suite", target=self.agent, everything=everything)
        self.git("add", "-A")
        assert self.git("commit", "-m", branch).returncode == 0

    def conflicts(self, branch):
        assert self.git("merge", branch).returncode in (0, 1)
        assert (
            "Already" in self.git("merge", branch).stdout or (self.project.root / ".git/MERGE_HEAD").exists()
        )
        return self.git("diff", "--name-only", "--diff-filter=U").stdout.split()

    def answers(self):
        seen = []
        assert evalkit.score("suite", target=lambda text: seen.append(self.agent(text)) or text)
        return seen


@pytest.fixture
def team(suite, service):
    # With no digits, which could be a time that `accept` would wait out.
    replies = map("".join, itertools.product("abcdefgh", repeat=3))
    service.answer = lambda asked: completion(next(replies))
    suite.cases("one", "two")
    with httpx.Client() as client:
        yield Team(suite, client)


@pytest.mark.parametrize("merging", ["as it is", "with no merge driver", "with CRLF"])
def test_branches_that_change_different_prompts_add_up(team, merging):
    team.chained = True
    if merging == "with CRLF":
        team.git("config", "core.autocrlf", "true")
    elif merging == "with no merge driver":
        team.project.write(".git/info/attributes", "*.json !merge\n")
    team.work("main", first="A", second="B")
    team.work("left", first="A2")
    team.work("right", second="B2")
    assert team.conflicts("left") == []
    assert all(json.loads(path.read_bytes()) for path in team.project.root.glob("cassettes/**/*.json"))
    paid = len(team.asked)
    assert evalkit.record("suite", target=team.agent)
    # Only the second step, with one branch's prompt and the other's reply.
    assert [each.body["messages"][0]["content"] for each in team.asked[paid:]] == [RULES + "B2"] * 2
    assert "true" not in team.git("check-attr", "linguist-generated", "first").stdout
    assert ": set" in team.git("check-attr", "linguist-generated", "cassettes/suite/one.json").stdout


@pytest.mark.parametrize("style", ["merge", "diff3"])
@pytest.mark.parametrize("change", ["a prompt", "a new case", "everything"])
def test_of_two_replies_to_one_request_the_later_plays_whichever_way_the_merge_goes(team, change, style):
    team.git("config", "merge.conflictStyle", style)
    team.work("main", first="A", second="B")
    for branch in ("left", "right"):
        if change == "a new case":
            team.git("checkout", "main")
            team.suite.cases("one", "two", "three")
        team.work(branch, change == "everything", **({"first": "A2"} if change == "a prompt" else {}))
    later, paid = team.answers(), len(team.asked)
    team.git("branch", "right-alone")
    for ours, theirs in (("right", "left"), ("left", "right-alone")):
        team.git("checkout", ours)
        assert team.conflicts(theirs) == []
        assert team.answers() == later
    assert evalkit.record("suite", target=team.agent)
    assert (team.answers(), len(team.asked)) == (later, paid)
    assert all(json.loads(path.read_bytes()) for path in team.project.root.glob("cassettes/**/*.json"))
    # The other branch's reply must not pass for the answer to a second asking.
    assert not evalkit.score("suite", target=lambda text: team.agent(text) and team.agent(text))


def test_branches_that_each_upgrade_a_format_1_file_add_up(team):
    team.project.write("first", "A")
    team.project.write("second", "B")
    evalkit.record("suite", target=team.agent)
    for case in ("one", "two"):
        new = ("id", "scope", "date", "take")
        calls = [{key: each[key] for key in each if key not in new} for each in team.suite.calls(case)]
        old = json.dumps({"format": 1, "case": case, "calls": calls}, indent=2)
        team.project.write(f"cassettes/suite/{case}.json", old)
    (team.project.root / "cassettes/.gitattributes").unlink()
    team.work("main")
    team.work("left", first="A2")
    team.work("right", second="B2")
    assert team.conflicts("left") == []
    assert len(team.answers()) == 2
    assert {each.get("format", 2) for each in team.suite.calls("one")} == {1, 2}


@pytest.mark.parametrize("style", ["merge", "diff3"])
def test_accept_settles_a_conflicted_baseline_and_score_is_invalid_until_then(team, style):
    team.git("config", "merge.conflictStyle", style)
    team.chained = True
    for branch, prompts in {
        "main": {"first": "A", "second": "B"},
        "left": {"first": "C"},
        "right": {"second": "D"},
    }.items():
        team.work(branch, **prompts)
        assert evalkit.accept("suite", target=team.agent)
        team.git("add", "-A")
        team.git("commit", "-m", "Accept")
    assert team.conflicts("left") == ["reports/baselines/suite.jsonl"]
    assert not evalkit.accept("suite", target=team.agent)  # a call is missing
    assert "`evalkit accept` settles" in str(evalkit.record("suite", target=team.agent).suites[0].notes)
    scored = team.suite.score(team.agent)
    assert scored["verdict"] == "invalid"
    assert "merge-conflict marker" in scored["reasons"][0]
    assert "`evalkit accept`" in scored["reasons"][0]
    assert evalkit.accept("suite", target=team.agent)
    assert evalkit.score("suite", target=team.agent)


def test_a_branch_may_prune_the_text_that_the_other_ones_outdated_calls_use(team, capsys):
    source = """
        import os, pathlib, urllib3

        def run(text):
            for step in ("first", "second"):
                messages = [{"role": "system", "content": pathlib.Path(step).read_text()}]
                body = {"model": "m", "messages": [*messages, {"role": "user", "content": text}]}
                url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
                text = urllib3.request("POST", url, json=body).json()["choices"][0]["message"]["content"]
            return text
    """
    team.project.write("agent.py", source)
    team.project.write(".gitignore", "__pycache__\n")
    team.suite.configure(target="agent:run")
    team.chained = True
    team.work("main", first="A", second="B")
    team.work("left", second="B2")
    assert run(["prune", "--delete"]) == 0
    team.git("commit", "-am", "Prune")
    team.work("right", first="A2")
    assert team.conflicts("left") == []
    assert evalkit.record("suite", target=team.agent)
    assert run(["prune", "--delete"]) == 0
    assert "one.json: 4 of 6 calls unused" in capsys.readouterr().out
    assert len(team.suite.calls("one")) == len(team.answers()) == 2


@pytest.mark.usefixtures("quick_fingerprints")
@pytest.mark.parametrize("place", ["headers", "params"])
def test_branches_that_each_add_the_first_credential_merge_and_record_again(team, place):
    token, url = "Zq7xK2mP9v" + "Lw4Rt8Yb3N", team.suite.service.url

    def agent(text):
        if not team.project.read(text).endswith("log in"):
            return text
        given = team.client.post(f"{url}/login", json={"password": "open sesame"}).json()["access_token"]
        return team.client.get(f"{url}/{text}", **{place: {"x-api-key": given}}).json()["say"]

    def answer(asked):
        is_known = token in asked.path + str(asked.headers)
        return {"access_token": token} if asked.path == "/login" else {"say": is_known and asked.path[1:4]}

    team.agent, team.suite.service.answer = agent, answer
    team.work("main", one="", two="")
    team.work("left", one="log in")
    team.work("right", two="log in")
    assert team.conflicts("left") == []
    assert len(set(re.findall(r"REDACTED-(\w{8})", team.suite.stored()))) == 2
    assert team.answers() == ["one", "two"]
    for _ in range(2):
        assert team.suite.record(agent, everything=True)["reasons"] == []
        assert team.answers() == ["one", "two"]
