"""Chooses the desk that takes a message."""

import re

from evalkit import ChatModel
from graphs.support.asking import guess_intent
from graphs.support.facts import find_email, find_order, find_pin

CONFIDENT = 0.7
_FLAGS = re.ASCII | re.IGNORECASE

# The first that matches decides.
_KEYWORDS = {
    "human": r"\b(human|(a|real) person|an agent|representative)\b|人工|真人",
    "refund": r"\b(refund\w*|money back|reimburs\w+)\b|退款|退钱|退费",
    "billing": r"\b(bill\w*|invoices?|pay\w*|pric\w+|charge[ds]?|subscription)\b|账单|发票|付款|价格|订阅",
    "account": r"\b(account|password|sign[- ]?in|log[- ]?in|2fa|profile)\b|账号|账户|密码|登录",
    "feature": r"\b(features?|boards?|files?|api|export|import|integration)\b|功能|看板|文件|导出|集成",
}
_ASKS_FOR_PERSON = re.compile(
    r"\b(talk|speak|transfer|connect|put me|get me)\b.{0,25}\b(human|person|agent|someone|representative)\b"
    r"|^\W*(a )?(human|person|agent)( please)?\W*$|转人工|找人工|^人工(客服)?$",
    _FLAGS,
)
_QUESTION = re.compile(r"[?？]|吗|怎么|如何")


def continues(message: str, awaiting: str) -> bool:
    """Whether the message replies to the question that is open, and so stays with the desk that asked it."""
    if not awaiting or _ASKS_FOR_PERSON.search(message):
        return False
    return any(find(message) for find in (find_email, find_pin, find_order)) or not _QUESTION.search(message)


def decide_intent(chat: ChatModel, message: str) -> tuple[str, float | None, str]:
    """The intent, the model's confidence, and who decided: `llm`, `keywords` or `default`."""
    guess = guess_intent(chat, message) if message.strip() else None
    confidence = guess.confidence if guess else None
    if guess and guess.confidence >= CONFIDENT:
        return guess.intent, confidence, "llm"
    for intent, pattern in _KEYWORDS.items():
        if re.search(pattern, message, _FLAGS):
            return intent, confidence, "keywords"
    return "human", confidence, "default"
