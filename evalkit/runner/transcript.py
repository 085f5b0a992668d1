"""A conversation over all its turns: what the user was told, and what ran."""

from collections.abc import Sequence
from typing import Any

from evalkit.core.outcome import Outcome
from evalkit.core.plain import plain, to_json
from evalkit.core.trace import Trace
from evalkit.integrations.base import QUESTIONS, Approvals
from evalkit.metrics.outputs import as_list, as_text, as_tool_rounds
from evalkit.replay.older_judging import EARLIER_TURNS


def replies(outcomes: Sequence[Outcome], *, words_only: bool = False) -> list[str]:
    """What the user was shown after each turn: the answer, and the questions of a pause.

    `words_only` leaves out the questions that are data, such as a tool call that waits for approval.
    """
    told, before = [], None
    for outcome in outcomes:
        answer, waiting = as_text(outcome.output.get("answer")), outcome.state.get(QUESTIONS) or ()
        asked = waiting.calls if isinstance(waiting, Approvals) else waiting
        # A paused graph's state may still hold the answer of the turn before.
        parts = ["" if waiting and answer == before else answer]
        for each in asked if isinstance(asked, list | tuple) else [asked]:
            is_words = isinstance(getattr(each, "value", each), str) and not isinstance(waiting, Approvals)
            if is_words or not words_only:
                parts.append(question_text(each))
        told.append("\n".join(filter(None, parts)))
        before = answer
    return told


def as_judged(outcomes: Sequence[Outcome]) -> Outcome:
    """The last turn. If it paused, its answer is the words that the user was shown."""
    last = outcomes[-1]
    if not last.state.get(QUESTIONS):
        return last
    return Outcome({**last.output, "answer": replies(outcomes, words_only=True)[-1]}, last.state, last.trace)


def after_earlier_turns(said: Sequence[Any], outcomes: Sequence[Outcome]) -> Any:
    """What a judge is told that the last of the outcomes replies to."""
    pairs = zip(said, replies(outcomes[:-1]), strict=False)
    earlier = [{"user": message, "assistant": reply} for message, reply in pairs]
    return {EARLIER_TURNS: earlier, "user": said[len(earlier)]} if earlier else said[0]


def question_text(question: Any) -> str:
    """Without the id of a LangGraph `Interrupt`, which differs in each run."""
    value = plain(getattr(question, "value", question))
    return value if isinstance(value, str) else to_json(value)


def as_one_turn(outcomes: Sequence[Outcome]) -> Outcome:
    """The turns' replies, paths and tools in order. A key that no turn gave stays absent."""
    outputs = [outcome.output for outcome in outcomes]
    output: dict[str, Any] = {}
    if any("answer" in each.output or each.state.get(QUESTIONS) for each in outcomes):
        output["answer"] = "\n\n".join(replies(outcomes))
    if any("path" in each for each in outputs):
        output["path"] = [node for each in outputs for node in as_list(each.get("path"))]
    if any("tools" in each for each in outputs):
        rounds = (calls for each in outputs for calls in as_tool_rounds(each.get("tools")))
        output["tools"] = [[{"name": c.name, "arguments": c.arguments} for c in calls] for calls in rounds]
    return Outcome(output, outcomes[-1].state, Trace.joined([outcome.trace for outcome in outcomes]))
