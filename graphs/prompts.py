"""Few-shot prompts, kept in TOML files beside the graph that uses them."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from evalkit import ChatModel, ModelError


@dataclass(frozen=True)
class Prompt:
    system: str
    examples: list[list[str]]  # pairs of a message and its reply
    max_tokens: int
    template: str = "{}"  # wraps each message, those of the examples too

    @classmethod
    def load(cls, path: Path) -> "Prompt":
        return cls(**tomllib.loads(path.read_text(encoding="utf-8")))

    def ask(self, chat: ChatModel, text: str) -> str:
        """The model's reply. A failure gives an empty one, so that callers need one fallback for both."""
        messages = [{"role": "system", "content": self.system}]
        for message, example in self.examples:
            messages.append({"role": "user", "content": self.template.format(message)})
            messages.append({"role": "assistant", "content": example})
        messages.append({"role": "user", "content": self.template.format(text)})
        try:
            return chat.complete(messages, temperature=0, max_tokens=self.max_tokens).text.strip()
        except ModelError:
            return ""

    def choose(self, chat: ChatModel, text: str, labels: Iterable[str]) -> str | None:
        """The first of `labels` that the reply names as a whole word, if any."""
        found = re.search(
            rf"\b({'|'.join(map(re.escape, labels))})\b", self.ask(chat, text).lower(), re.ASCII
        )
        return found[1] if found else None
