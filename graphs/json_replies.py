"""Asking a model for a JSON object, and finding it in the reply."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evalkit import ChatModel, Reply
from graphs.prompts import Prompt

_LONGEST_REPLY = 10_000


def ask_for_json(chat: ChatModel, prompt: Prompt, turns: Sequence[str], schema: Mapping[str, Any]) -> Reply:
    """`turns` alternate between the user and the model, and end with the user. Raises ModelError."""
    texts = [*(text for example in prompt.examples for text in example), *turns]
    messages = [{"role": "assistant" if at % 2 else "user", "content": text} for at, text in enumerate(texts)]
    return chat.complete(
        [{"role": "system", "content": prompt.system}, *messages],
        schema=schema,
        temperature=0,
        max_tokens=prompt.max_tokens,
    )


def objects_in(reply: str) -> Iterator[dict[str, Any]]:
    """Each outermost JSON object. Not every provider keeps to a schema, so text around it is skipped."""
    reply, end = reply[:_LONGEST_REPLY], 0
    for brace in re.finditer(r"\{", reply):
        if brace.start() >= end:
            try:
                found, end = json.JSONDecoder().raw_decode(reply, brace.start())
            except (ValueError, RecursionError):
                continue
            yield found


def compact(value: Mapping[str, Any]) -> str:
    """An object as the examples write it, for showing a model its earlier replies."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
