"""Asks the model what to do next, and reads its reply."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict

from evalkit import ChatModel, ModelError
from graphs.json_replies import ask_for_json, compact, objects_in
from graphs.prompts import Prompt

FINAL_ANSWER = "final_answer"
_PROMPT = Prompt.load(Path(__file__).with_name("supervisor.toml"))


class Decision(TypedDict):
    thought: str
    action: str
    action_input: str


class Call(TypedDict):
    decision: Decision
    result: str | None  # None if the tool failed


def decide(chat: ChatModel, question: str, calls: Sequence[Call], tools: Sequence[str]) -> Decision | None:
    """The next step, or None if the model failed or its reply names no step that can be taken."""
    turns = [f"Question: {question}"]
    for call in calls:
        turns += [compact(call["decision"]), f"Result: {call['result'] or 'The tool gave no result.'}"]
    actions = [*tools, FINAL_ANSWER]
    try:
        reply = ask_for_json(chat, _PROMPT, turns, _schema(actions))
    except ModelError:
        return None
    for found in objects_in(reply.text):
        if found.get("action") in actions and (given := _as_text(found.get("action_input"))):
            return {
                "thought": _as_text(found.get("thought")),
                "action": found["action"],
                "action_input": given,
            }
    return None


def _schema(actions: Sequence[str]) -> dict[str, Any]:
    properties = {
        "thought": {"type": "string", "maxLength": 30},
        "action": {"enum": actions},
        "action_input": {"type": "string"},
    }
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _as_text(value: object) -> str:
    """Models often write {"question": "..."} for the text itself. With several values, none is guessed at."""
    if isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    return str(value).strip() if type(value) in (str, int, float) else ""
