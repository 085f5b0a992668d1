"""Whatever a stored file holds, the result is a clear error or the right verdict, never a traceback."""

import json
import shutil
import sys
import tomllib
from functools import cache

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import evalkit
from tests.agents import ROUTER, recorded
from tests.fake_model import FakeModel
from tests.project import Project

ROWS = [
    {"id": "refund", "input": "docs 退款", "expected": {"route": "rag", "answer": "退款"}, "tags": ["zh"]},
    {"id": "hello", "turns": [{"input": "hello", "expected": {"route": "rag"}}], "must_pass": False},
]
FILES = ["goldsets/routing.jsonl", "cassettes/routing/refund.json", "reports/baselines/routing.jsonl"]
SCORES = {"routing_accuracy": 0.5, "answer_match": 1}  # "hello" takes the wrong route
QUICK = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

values = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 10**30) | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def sound_project(tmp_path_factory):
    project, gate = Project(tmp_path_factory.mktemp("sound")), 'slices = "*"\nmin = {answer_match = 0.5}'
    with FakeModel() as model:
        project.env["OPENAI_BASE_URL"] = model.url
        recorded(project, ROUTER, ROWS, target="agent:graph", gate=gate)
    return project.root


@pytest.fixture
def score_with(project, sound_project, monkeypatch):
    """Score, in this process, with one file's bytes replaced."""
    shutil.copytree(sound_project, project.root, dirs_exist_ok=True)
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(sys, "path", [*sys.path])

    @cache  # different draws often make the same bytes
    def score(name, content):
        path = project.root / name
        aside = path.rename(project.root.parent / "sound")
        path.write_bytes(content)
        try:
            verdict = evalkit.score()
        finally:
            path.unlink()
            aside.rename(path)
        json.dumps(verdict.to_json(), allow_nan=False)
        assert verdict or verdict.reasons
        return verdict

    yield score
    sys.modules.pop("agent", None)


def places(data):
    for key in data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from places(data[key])


def essence(name, content):
    """What a file says that decides the verdict, read without evalkit. None if it does not parse."""
    try:
        text = content.decode("utf-8-sig")
        if name == "evalkit.toml":
            return tomllib.loads(text)["suites"]["routing"]["target"].strip()
        if "cassettes" in name:
            [call] = json.loads(text)["calls"]
            return call["request"]["body"], "退款" in call["response"]["body"]["choices"][0]["message"][
                "content"
            ]
        rows = [json.loads(line) for line in text.split("\n") if line.strip()]
        if "baselines" in name:
            return {row["id"]: row["case"] for row in rows}
        turns = {row["id"].strip(): row.get("turns") or [row] for row in rows}
        return {case: [(turn["input"], labels_of(turn)) for turn in each] for case, each in turns.items()}
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def labels_of(turn):
    return {key: label.strip() for key, label in turn["expected"].items()}


def assert_right_verdict(project, score_with, name, content):
    """A change to what decides the verdict never passes, and a pass has the sound project's scores."""
    sound = (project.root / name).read_bytes()
    verdict = score_with(name, content)
    before, after = essence(name, sound), essence(name, content)
    assert before is not None
    if "baselines" in name and after:  # a case that the baseline lacks is new, and new cases pass outside CI
        before = {case: before.get(case) for case in after}
    if content == sound:
        assert verdict
    elif after != before:
        assert not verdict
    if verdict:
        metrics = verdict.to_json()["suites"][0]["metrics"]
        assert {name: each["value"] for name, each in metrics.items()} == SCORES


@pytest.mark.parametrize("name", [*FILES, "evalkit.toml"])
@QUICK
@given(st.data())
def test_any_bytes_in_any_place(project, score_with, name, data):
    sound = (project.root / name).read_bytes()
    start = data.draw(st.integers(0, len(sound)))
    content = sound[:start] + data.draw(st.binary(max_size=4)) + sound[start + data.draw(st.integers(0, 9)) :]
    assert_right_verdict(project, score_with, name, content)


@pytest.mark.parametrize("name", FILES)
@settings(QUICK, max_examples=150)
@given(st.data())
def test_any_value_in_any_place(project, score_with, name, data):
    text = project.read(name)
    documents = [json.loads(part) for part in (text.splitlines() if name.endswith("l") else [text])]
    holder, key = data.draw(st.sampled_from(list(places(documents))))
    holder[key] = data.draw(values)
    assert_right_verdict(project, score_with, name, "\n".join(map(json.dumps, documents)).encode())


@pytest.mark.parametrize("name", FILES)
@QUICK
@given(st.data())
def test_a_file_that_is_cut_inside_a_record_never_passes(project, score_with, name, data):
    sound = (project.root / name).read_bytes()
    cut = sound[: data.draw(st.integers(0, len(sound) - 2))]
    # A baseline that lost whole lines is one whose other cases are new, which require_current is for.
    assert not score_with(name, cut) or ("baselines" in name and cut.rstrip().endswith(b"}"))


def test_a_setting_passes_only_where_it_says_what_the_default_does(project, score_with):
    keys = ["goldset", "columns", "encoding", "inputs", "outputs", "metrics", "normalise", "repeat"]
    given = ['""', '"\\u0000"', '"("', '"hex"', "0", "2", "true", "[]", '["("]', '["a:"]', "{}", '{route=""}']
    sound = project.read("evalkit.toml")
    lines = [f"{key} = {value}" for key in keys for value in given]
    verdicts = {
        line: score_with("evalkit.toml", sound.replace("target", f"{line}\ntarget").encode())
        for line in lines
    }
    assert [line for line in lines if verdicts[line]] == ["columns = {}", "outputs = {}", "normalise = []"]


@pytest.mark.parametrize("name", [*FILES, "evalkit.toml"])
def test_a_file_as_windows_saves_it_gives_the_same_verdict(project, score_with, name):
    sound = (project.root / name).read_bytes()
    expected = score_with(name, sound).to_json()
    assert expected["verdict"] == "pass"
    assert score_with(name, b"\xef\xbb\xbf" + sound.replace(b"\n", b"\r\n") + b"\r\n").to_json() == expected
    assert "UTF-8" in score_with(name, sound.decode().encode("utf-16")).reasons[0]
