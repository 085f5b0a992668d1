from pathlib import Path

import pytest

from evalkit import MockChatModel, ModelError
from graphs import supervisor
from graphs.rag.documents import load_documents
from graphs.rag.search import Search
from graphs.supervisor.calculator import calculate
from graphs.supervisor.checks import find_faults
from graphs.supervisor.code_review import extract
from graphs.supervisor.route import decide_route


def run(message, *replies):
    return supervisor.build(MockChatModel(replies=replies), Search(load_documents())).run({"input": message})


@pytest.mark.parametrize(
    ("message", "route"),
    [
        ("look in the Knowledge Base", "rag"),
        ("请用rag查询", "rag"),
        ("出现E1234了", "rag"),
        ("review this script from the docs", "code_review"),
        ("请检查我的代码", "code_review"),
        ("Hey!", "chat"),
        ("", "chat"),
    ],
)
def test_rules_need_no_model(message, route):
    assert decide_route(MockChatModel(replies=[]), message) == (route, "rule")


@pytest.mark.parametrize("message", ["storage", "a paragraph", "hi, what does it cost?", "PHONE12345", "{0}"])
def test_rules_match_whole_words_and_leave_the_rest_to_the_model(message):
    assert decide_route(MockChatModel(replies=["Python."]), message) == ("code_review", "llm")


@pytest.mark.parametrize("reply", [ModelError("down"), "", "supp", "unsupported", '{"route":'])
def test_a_reply_that_names_no_route_means_chat(reply):
    assert decide_route(MockChatModel(replies=[reply]), "what now") == ("chat", "default")


def test_rag_runs_as_a_subgraph():
    result = run("Okta", "support", "keyword", "It works. [sso]")
    assert (result.state["answer"], result.state["docs"]) == ("It works. [sso]", ["sso"])
    assert "rag/rerank" in result.trace.path


def steps_of_chat(result):
    return [node.removeprefix("chat/") for node in result.trace.path if node.startswith("chat/")]


def test_chat_replies_in_one_round():
    result = run("hey", "Hello!")
    assert (steps_of_chat(result), result.state["answer"]) == (["think", "act", "format"], "Hello!")


def test_chat_shows_the_model_its_result():
    chat = MockChatModel(replies=["chat", "CALCULATE: 6 * 7", "It is 42."])
    state = supervisor.build(chat, Search([])).invoke({"input": "six sevens"})
    assert chat.requests[-1]["messages"][-1]["content"] == "six sevens\nResult: 6 * 7 = 42"
    assert state["answer"] == "It is 42."


def test_chat_stops_after_two_rounds():
    result = run("sums", "chat", "CALCULATE: 1 + 1", "CALCULATE: 2 + 2")
    assert steps_of_chat(result) == ["think", "act", "think", "act", "format"]
    assert result.state["answer"] == "2 + 2 = 4"


@pytest.mark.parametrize(
    ("message", "replies", "answer"),
    [
        ("hey", [ModelError("down")], "Sorry, I cannot reply right now."),
        ("您好", [""], "抱歉，我暂时无法回复。"),
        ("hey", ["CALCULATE: (1 +", ""], "I cannot calculate that."),
        ("code review", [], "Please paste the code."),
        ("```\nx = 1\n```", [ModelError("down")], "I cannot explain this code right now."),
    ],
)
def test_fallbacks(message, replies, answer):
    assert run(message, *replies).state["answer"] == answer


def test_the_calculator_does_arithmetic():
    assert calculate("-(1 + 2) * 4 / 8 - 1") == "-2.5"


@pytest.mark.parametrize(
    "expression", ["", "1 / 0", "9 ** 9 ** 9", "abs(1)", "'a' * 3", "1+" * 200 + "1", "\0"]
)
def test_the_calculator_does_nothing_else(expression):
    with pytest.raises(ValueError):
        calculate(expression)


def test_a_review_gives_the_findings_and_the_explanation():
    state = run("```py\nx = 1\neval(x)\n```", "Avoid eval.").state
    assert state["answer"] == "Line 2: eval runs any code that it is given.\nAvoid eval."


def test_other_languages_are_not_checked_as_python():
    assert run("```js\nlet x = 1;\n```", "Fine.").state["findings"] == []


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("see\n```\n  a = 1\n  b = 2\n```\nthanks", "a = 1\nb = 2"),
        ("```python\nnever_closed()", "never_closed()"),
        ("```x = 1```", "x = 1"),
        ("is `a is b` right?", "a is b"),
        ("look at this for me: def f(): pass", "def f(): pass"),
        ("看看os.remove(path)", "os.remove(path)"),
        ("nothing here", ""),
    ],
)
def test_the_code_is_taken_from_the_message(message, code):
    assert extract({"input": message})["code"] == code


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("try: f()\nexcept: pass", "Line 2: a bare except"),
        ("def f(*, a={}): pass", "mutable default"),
        ("run(c, shell=True)", "injection"),
        ("a != None", "None"),
        ("def f(:", "does not parse"),
        ("\0", "does not parse"),
        pytest.param("-" * 100_000 + "1", "does not parse", id="deep"),
    ],
)
def test_faults(code, fault):
    (found,) = find_faults(code)
    assert fault in found


def test_sound_code_has_no_faults():
    assert find_faults("def f(a=None, *, b): return run(a, shell=False) is None or b == 0") == []


def test_the_drawing_in_the_docs_is_current():
    page = Path(__file__).parents[2] / "docs/graphs/supervisor.md"
    assert supervisor.graph.mermaid().strip() in page.read_text(encoding="utf-8")
