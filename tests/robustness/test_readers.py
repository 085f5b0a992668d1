"""Whatever a stored file holds, the result is a clear error or the right verdict, never a traceback."""

import json
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import evalkit
from tests.agents import ROUTER, recorded

ROWS = [
    {"id": "refund", "input": "docs 退款", "expected": {"route": "rag", "answer": "退款"}, "tags": ["zh"]},
    {"id": "hello", "turns": [{"input": "hello", "expected": {"route": "rag"}}], "must_pass": False},
]
FILES = ["goldsets/routing.jsonl", "cassettes/routing/refund.json", "reports/baselines/routing.jsonl"]
QUICK = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

values = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 10**30) | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)


@pytest.fixture
def score_with(project, model, monkeypatch):
    """Score, in this process, with one file's bytes replaced."""
    recorded(project, ROUTER, ROWS, target="agent:graph", gate='slices = "*"\nmin = {answer_match = 0.5}')
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def score(name, content):
        path = project.root / name
        sound = path.read_bytes()
        path.write_bytes(content)
        try:
            verdict = evalkit.score()
        finally:
            path.write_bytes(sound)
        json.dumps(verdict.to_json(), allow_nan=False)
        assert verdict or verdict.reasons
        return verdict

    yield score
    sys.modules.pop("agent", None)


def places(data):
    for key in data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from places(data[key])


@pytest.mark.parametrize("name", [*FILES, "evalkit.toml"])
@QUICK
@given(st.data())
def test_any_bytes_in_any_place(project, score_with, name, data):
    sound = (project.root / name).read_bytes()
    start = data.draw(st.integers(0, len(sound)))
    score_with(
        name, sound[:start] + data.draw(st.binary(max_size=4)) + sound[start + data.draw(st.integers(0, 9)) :]
    )


@pytest.mark.parametrize("name", FILES)
@settings(QUICK, max_examples=300)
@given(st.data())
def test_any_value_in_any_place(project, score_with, name, data):
    text = project.read(name)
    documents = [json.loads(part) for part in (text.splitlines() if name.endswith("l") else [text])]
    holder, key = data.draw(st.sampled_from(list(places(documents))))
    holder[key] = data.draw(values)
    score_with(name, "\n".join(map(json.dumps, documents)).encode())


@pytest.mark.parametrize("name", FILES)
@QUICK
@given(st.data())
def test_a_file_that_is_cut_inside_a_record_never_passes(project, score_with, name, data):
    sound = (project.root / name).read_bytes()
    cut = sound[: data.draw(st.integers(0, len(sound) - 2))]
    # A baseline that lost whole lines is one whose other cases are new, which require_current is for.
    assert not score_with(name, cut) or ("baselines" in name and cut.rstrip().endswith(b"}"))


@QUICK
@given(
    st.sampled_from(
        ["goldset", "columns", "encoding", "inputs", "outputs", "metrics", "normalise", "repeat"]
    ),
    st.sampled_from(
        ['""', '"\\u0000"', '"("', '"hex"', "0", "2", "true", "[]", '["("]', '["a:"]', "{}", '{route=""}']
    ),
)
def test_any_setting_with_any_value(project, score_with, key, value):
    score_with(
        "evalkit.toml", project.read("evalkit.toml").replace("target", f"{key} = {value}\ntarget").encode()
    )


@pytest.mark.parametrize("name", [*FILES, "evalkit.toml"])
def test_a_file_as_windows_saves_it_gives_the_same_verdict(project, score_with, name):
    sound = (project.root / name).read_bytes()
    expected = score_with(name, sound).to_json()
    assert expected["verdict"] == "pass"
    assert score_with(name, b"\xef\xbb\xbf" + sound.replace(b"\n", b"\r\n") + b"\r\n").to_json() == expected
    assert "UTF-8" in score_with(name, sound.decode().encode("utf-16")).reasons[0]
