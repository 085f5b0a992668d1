"""What a conversation remembers, and for how long."""

from typing import TypedDict

KEPT_TURNS = 10
FLAGGED_PAST = 15
IDLE_SECONDS = 30 * 60


class Turn(TypedDict):
    message: str
    answer: str
    intent: str
    status: str


class Memory(TypedDict, total=False):
    history: list[Turn]
    summary: dict[str, int]  # of the older turns: how many there were of each intent and status
    turns: int
    settled: int  # the turns that did not end in a question
    flagged: bool
    answered_at: float


def is_new(memory: Memory, now: float) -> bool:
    """Whether the conversation has yet to start, or has expired."""
    return "answered_at" not in memory or now - memory["answered_at"] >= IDLE_SECONDS


def remember(memory: Memory, turn: Turn, now: float) -> Memory:
    history, summary = [*memory["history"], turn], dict(memory["summary"])
    for old in history[:-KEPT_TURNS]:
        kind = f"{old['intent']} {old['status']}"
        summary[kind] = summary.get(kind, 0) + 1
    return {
        "history": history[-KEPT_TURNS:],
        "summary": summary,
        "turns": memory["turns"] + 1,
        "settled": memory["settled"] + (turn["status"] != "waiting"),
        "flagged": memory["turns"] + 1 > FLAGGED_PAST,
        "answered_at": now,
    }
