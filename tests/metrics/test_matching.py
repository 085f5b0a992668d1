import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.metrics.matching import answer_exact, answer_match, set_f1, set_match, state_match, subtask_match


@pytest.mark.parametrize(
    ("answer", "reference", "score"),
    [
        ("Within 30  DAYS.", "30 days", 1),
        ("Within ３０\u3000ｄａｙｓ", "30 days", 1),
        ("Within 30days", "30 days", 1),
        ("Within 130 days", "30 days", 0),
        ("Not 130 days but 30 days", "30 days", 1),
        ("I know nothing", "no", 0),
        ("Un café", "caf", 0),
        ("STRASSE", "straße", 1),
        ("退款需要 30 天", "30天", 1),
        ("退款需要130天", "30天", 0),
        ("请用iPhone登录", "iphone", 1),
        ("VIP退 款", "退款", 1),
        ("It costs US$5.", "$5", 1),
        ("anything", " ", 0),
        ("", "yes", 0),
    ],
)
def test_an_answer_contains_a_reference(answer, reference, score):
    assert answer_match(answer, ["unrelated", reference]) == score


def test_an_exact_answer_holds_nothing_more():
    assert answer_exact(" 七天，ＯＫ ", ["no", "七 天,ok"]) == 1
    assert answer_exact("七天内", ["七天"]) == 0


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(st.characters(categories=["L", "N", "P"]), min_size=1))
def test_any_text_matches_itself(text):
    assert answer_exact(text, [text]) == answer_match(f"So: {text} indeed", [text]) == 1


@pytest.mark.parametrize(
    ("state", "expected", "score"),
    [
        ({"a": {"b": 1, "c": 2}, "d": 3}, {"a": {"b": 1.0}}, 1),
        ({"a": True}, {"a": 1}, 0),
        ({"a": [0]}, {"a": [False]}, 0),
        ({"a": "1"}, {"a": 1}, 0),
        ({}, {"a": None}, 0),
        ({"a": None}, {"a": None}, 1),
        ({"a": [1, 2]}, {"a": [1]}, 0),
        ({"a": [1, 2]}, {"a": [2, 1]}, 0),
        ({"a": [{"b": 1, "c": 2}]}, {"a": [{"b": 1}]}, 0),
        ({"a": 5}, {"a": {}}, 0),
    ],
)
def test_state_holds_objects_as_subsets_and_the_rest_exactly(state, expected, score):
    assert state_match(state, expected) == score


def test_routes_are_sets():
    assert set_match(["b", "a", "a"], ["a", "b"]) == set_f1([], []) == 1
    assert set_match(["a", "b"], ["a"]) == set_f1(["a"], []) == 0
    assert set_f1(["a", "a", "b"], ["a"]) == pytest.approx(2 / 3)


def test_each_agents_own_subtask_must_hold_its_words():
    got = {"rag": "Find the Refund window", "weather": "查北京天气"}
    assert subtask_match(got, {"rag": ["refund", "window"], "weather": ["北京"]}) == 1
    assert subtask_match(got, {"rag": ["refund", "北京"]}) == 0
    assert subtask_match(got, {"chat": []}) == 0
