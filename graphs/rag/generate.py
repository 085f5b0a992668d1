"""Writes the answer from the best passages."""

import re
from collections.abc import Sequence
from pathlib import Path

from evalkit import ChatModel
from graphs.language import in_language_of
from graphs.prompts import Prompt
from graphs.rag.documents import Document

_PROMPT = Prompt.load(Path(__file__).with_name("generate.toml"))
_NO_ANSWER = "The documents do not say."  # the prompt asks for these words
_CITATION = re.compile(r" ?\[([\w-]+)(?:\]|$)")  # max_tokens may cut the last one short


def write_answer(chat: ChatModel, question: str, passages: Sequence[Document]) -> str:
    ids = [passage.id for passage in passages]
    context = "".join(f"[{passage.id}] {passage.text}\n" for passage in passages)
    reply = _PROMPT.ask(chat, f"{context}Question: {question}") if passages else _NO_ANSWER
    if reply.lower().startswith(_NO_ANSWER.lower().rstrip(".")):
        return in_language_of(question, _NO_ANSWER, "文档中没有答案。")
    text = _CITATION.sub("", reply).strip()
    if not text:
        text = in_language_of(question, "I cannot write an answer now. See:", "暂时无法作答，请参阅：")
    # An invented id is dropped. An answer that cites nothing cites all that it was written from.
    cited = [id for id in ids if f"[{id}]" in reply] or ids
    return " ".join([text, *(f"[{id}]" for id in cited)])
