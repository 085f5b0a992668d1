"""The two things that the model is asked. Its words are parsed, and never shown to the user."""

import re
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from evalkit import ChatModel, ModelError
from graphs.prompts import Prompt

Intent = Literal["billing", "feature", "account", "refund", "human"]

# Headers for the model calls of the current request. The web app sets them.
model_headers: ContextVar[dict[str, str] | None] = ContextVar("model_headers", default=None)

_INTENT = Prompt.load(Path(__file__).with_name("intent.toml"))
_ORDER = Prompt.load(Path(__file__).with_name("order.toml"))
_LONGEST_MESSAGE = 1000


class Guess(BaseModel):
    intent: Intent
    confidence: float = Field(ge=0, le=1)


# Spelled out, because it is part of the request: pydantic's wording could change and every replay would miss.
_GUESS_SCHEMA = {
    "type": "object",
    "properties": {
        "intent": {"enum": ["billing", "feature", "account", "refund", "human"]},
        "confidence": {"type": "number"},
    },
    "required": ["intent", "confidence"],
    "additionalProperties": False,
}


def guess_intent(chat: ChatModel, message: str) -> Guess | None:
    reply = _ask(chat, _INTENT, message, schema=_GUESS_SCHEMA)
    try:
        return Guess.model_validate_json(reply[reply.find("{") : reply.rfind("}") + 1])
    except ValidationError:
        return None


def guess_order(chat: ChatModel, message: str) -> str | None:
    digits = re.search(r"(?<!\d)\d{5}(?!\d)", _ask(chat, _ORDER, message), re.ASCII)
    return f"NB-{digits[0]}" if digits else None


def _ask(chat: ChatModel, prompt: Prompt, message: str, **options: Any) -> str:
    """Empty if the model failed."""
    messages = [{"role": "system", "content": prompt.system}]
    for example, reply in prompt.examples:
        messages.append({"role": "user", "content": prompt.template.format(example)})
        messages.append({"role": "assistant", "content": reply})
    messages.append({"role": "user", "content": prompt.template.format(message[:_LONGEST_MESSAGE])})
    options["extra_headers"] = model_headers.get()
    try:
        return chat.complete(messages, temperature=0, max_tokens=prompt.max_tokens, **options).text
    except ModelError:
        return ""
