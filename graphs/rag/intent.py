"""Chooses the kind of search."""

import re
from pathlib import Path

from evalkit import ChatModel
from graphs.prompts import Prompt

_PROMPT = Prompt.load(Path(__file__).with_name("intent.toml"))
_SHORT = 24
_IDENTIFIER = re.compile(r"[\w./:-]+", re.ASCII)
_QUESTION = re.compile(
    r"[?？]|^(how|what|why|when|where|which|who|can|could|should|is|are|do|does)\b"
    r"|怎么|怎样|如何|什么|多少|多久|是否|能否|[哪吗呢]",
    re.ASCII | re.IGNORECASE,
)


def decide_intent(chat: ChatModel, query: str) -> tuple[str, str]:
    """`keyword` or `hybrid`, and who decided: `llm`, `heuristic` or `default`."""
    query = query.strip()
    if not query:
        return "hybrid", "default"
    if intent := _PROMPT.choose(chat, query, ["keyword", "hybrid"]):
        return intent, "llm"
    is_lookup = _IDENTIFIER.fullmatch(query) or (len(query) <= _SHORT and not _QUESTION.search(query))
    return "keyword" if is_lookup else "hybrid", "heuristic"
