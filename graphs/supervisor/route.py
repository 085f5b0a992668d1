"""Chooses who takes a message. Rules go first, since they are free and certain."""

import re
from pathlib import Path

from evalkit import ChatModel
from graphs.prompts import Prompt

_PROMPT = Prompt.load(Path(__file__).with_name("route.toml"))
_ROUTE_OF_LABEL = {"support": "rag", "python": "code_review", "chat": "chat"}

# The first rule that matches decides. A greeting counts only as the whole message: a question may follow it.
_RULES = {
    "code_review": r"```|\bcode review\b|\b(review|lint) (this|my) (code|function|script|snippet)\b"
    r"|代码(审查|评审)|(审查|评审|检查).{0,4}代码",
    "rag": r"\b(rag|knowledge base|docs|documentation|help cent(er|re)|faq|E\d{4})\b"
    r"|知识库|帮助中心|常见问题|查.{0,2}文档",
    "chat": r"\b(joke|let's chat|small talk)\b|笑话|聊天|闲聊"
    r"|^(hi|hello|hey|thanks|thank you|bye|goodbye|good (morning|evening|night)"
    r"|你好|您好|谢谢|再见)?[\s!.！。]*$",
}


def decide_route(chat: ChatModel, message: str) -> tuple[str, str]:
    """The route, and who decided: `rule`, `llm` or `default`."""
    message = message.strip()
    for route, pattern in _RULES.items():
        # With ASCII, a Chinese character ends a word as a space does.
        if re.search(pattern, message, re.ASCII | re.IGNORECASE):
            return route, "rule"
    label = _PROMPT.choose(chat, message, _ROUTE_OF_LABEL)
    return (_ROUTE_OF_LABEL[label], "llm") if label else ("chat", "default")
