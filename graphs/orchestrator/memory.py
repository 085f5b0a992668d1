"""What one agent remembers of one conversation. It is plain data in the state, so checkpoints keep it."""

import re
from typing import TypedDict

MAX_MESSAGES = 20
MAX_SUMMARY = 200

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_FACT = re.compile(
    r"\b[A-Z]{1,8}-?\d{2,20}\b|#\d{1,20}\b"  # A-1001, INV2041, #77
    r"|\b\d{4}[-/]\d{1,2}[-/]\d{1,2}\b|(?:\d{4}年)?\d{1,2}月\d{1,2}[日号]"
    rf"|\b(?:{_DAY} {_MONTH}|{_MONTH} {_DAY})(?:,? \d{{4}})?\b",
    re.ASCII,
)


class Memory(TypedDict):
    messages: list[str]  # what the agent was asked and what it replied, in turn
    summary: str  # of the messages that were dropped
    facts: list[str]  # every id and date that it was given


def blank() -> Memory:
    return {"messages": [], "summary": "", "facts": []}


def remember(memory: Memory, asked: str, replied: str) -> Memory:
    messages = [*memory["messages"], asked, replied]
    # The summary quotes the latest dropped requests. Unlike a model's, it costs no call and invents nothing.
    dropped = messages[:-MAX_MESSAGES:2]
    return {
        "messages": messages[-MAX_MESSAGES:],
        "summary": "; ".join(filter(None, [memory["summary"], *dropped]))[-MAX_SUMMARY:],
        "facts": list(dict.fromkeys([*memory["facts"], *_FACT.findall(asked)])),
    }


def turns_for(memory: Memory, asked: str) -> list[str]:
    """The conversation to show the model. The fact card is shown once there are messages that it has lost."""
    if memory["summary"]:
        asked = f"Earlier: {memory['summary']}\nFacts: {', '.join(memory['facts']) or 'none'}\n{asked}"
    return [*memory["messages"], asked]
