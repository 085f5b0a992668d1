"""A node's questions, and the answers that it gets when it runs again."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from evalkit.graph.errors import GraphError
from evalkit.graph.state import detached


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    node: str  # "refund/confirm" inside a subgraph
    value: Any


class Paused(BaseException):
    """Unwinds a node that asked a question. It is no Exception, so `except Exception` lets it by."""


@dataclass(slots=True)
class Dialogue:
    """One attempt at one node. The question is kept here, so even a node that catches Paused pauses."""

    answers: Sequence[Any]
    answered: int = 0
    unanswered: list[Any] = field(default_factory=list)


current_dialogue: ContextVar[Dialogue | None] = ContextVar("evalkit_dialogue", default=None)


def pause(question: Any) -> Any:
    """Stop the run with a question. On resume the node starts again, and this call returns the answer."""
    dialogue = current_dialogue.get()
    if dialogue is None:
        raise GraphError(
            "pause() was called outside a node. Call it in a node, and let routers read the state."
        )
    if dialogue.answered < len(dialogue.answers):
        dialogue.answered += 1
        return detached(dialogue.answers[dialogue.answered - 1])
    dialogue.unanswered.append(question)
    raise Paused
