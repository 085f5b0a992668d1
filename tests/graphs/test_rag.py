import json
from pathlib import Path

import pytest

from evalkit import MockChatModel, ModelError
from graphs import rag
from graphs.rag.documents import load_documents
from graphs.rag.search import Search

ROOT = Path(__file__).parents[2]
BAD_REPLIES = [ModelError("down"), "", "  \n", "key", '{"intent": ']


class DownEmbeddings:
    def embed(self, texts):
        raise ModelError("down")


def run(question, *replies):
    chat = MockChatModel(replies=replies)
    return rag.build(chat, Search(load_documents(), DownEmbeddings())).run({"input": question}), chat


def test_it_answers_from_the_best_three_and_cites():
    result, chat = run("API key expired or revoked error", "Keyword.", "Create a new key. [error-e4012]")
    state, texts = result.state, {document.id: document.text for document in load_documents()}
    prompt = chat.requests[1]["messages"][-1]["content"]

    assert result.trace.path == ["intent", "keyword_search", "rerank", "generate"]
    assert (state["decided_by"], state["docs"][0], len(state["docs"])) == ("llm", "error-e4012", 10)
    assert state["context"] == [texts[id] for id in state["docs"][:3]]
    assert {text for text in texts.values() if text in prompt} == set(state["context"])
    assert state["answer"] == "Create a new key. [error-e4012]"


def test_hybrid_falls_back_on_keywords_when_embeddings_fail():
    result, _ = run("Does Okta work?", "hybrid", "Yes. [sso]")
    assert "hybrid_search" in result.trace.path
    assert result.state["docs"][0] == "sso"


@pytest.mark.parametrize("reply", BAD_REPLIES)
@pytest.mark.parametrize(
    ("query", "intent"),
    [
        ("a b" * 8, "keyword"),
        ("a b" * 8 + "c", "hybrid"),
        ("X-Nimbrel-Signature-Timestamp", "keyword"),
        ("refund?", "hybrid"),
        ("how to pay", "hybrid"),
        ("issues list", "keyword"),
        ("发票抬头", "keyword"),
        ("怎么退款", "hybrid"),
    ],
)
def test_a_rule_decides_when_the_model_does_not(query, intent, reply):
    state = run(query, reply, "Anything.")[0].state
    assert (state["intent"], state["decided_by"]) == (intent, "heuristic")


def test_empty_input_asks_no_model():
    result, chat = run("  ")
    assert (result.state["intent"], result.state["decided_by"]) == ("hybrid", "default")
    assert (result.state["answer"], chat.requests) == ("The documents do not say.", [])


@pytest.mark.parametrize(
    ("question", "reply", "answer"),
    [
        ("Okta", "It works.", "It works. [sso]"),
        ("Okta", "It works. [invented]", "It works. [sso]"),
        ("Okta", "It works. [ss", "It works. [sso]"),
        ("Okta", "the documents do not say [sso]", "The documents do not say."),
        ("水印", "The documents do not say.", "文档中没有答案。"),
        ("Okta", "", "I cannot write an answer now. See: [sso]"),
        ("水印", ModelError("down"), "暂时无法作答，请参阅： [watermark-zh]"),
    ],
)
def test_the_answer_cites_real_passages_or_says_that_there_is_none(question, reply, answer):
    assert run(question, "keyword", reply)[0].state["answer"] == answer


def cases(suite):
    return [json.loads(line) for line in (ROOT / "goldsets" / f"{suite}.jsonl").read_bytes().splitlines()]


def test_every_labelled_document_exists():
    labelled = {id for case in cases("retrieval") for id in case["expected"]["docs"]}
    assert labelled <= {document.id for document in load_documents()}


def test_no_gold_case_is_in_a_prompt():
    prompts = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "graphs").rglob("*.toml"))
    inputs = [case["input"] for suite in ("routing", "retrieval", "answers") for case in cases(suite)]
    assert [text for text in inputs if f'"{text}"' in prompts or f"Question: {text}" in prompts] == []


def test_the_drawing_in_the_docs_is_current():
    assert rag.graph.mermaid().strip() in (ROOT / "docs/graphs/rag.md").read_text(encoding="utf-8")
