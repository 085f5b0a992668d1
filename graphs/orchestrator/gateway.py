"""Every call to a model goes through here: three tries at each provider in turn, with the tokens counted."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalkit import ChatModel, ModelError, OpenAIChatModel
from graphs.json_replies import ask_for_json
from graphs.models import CHAT
from graphs.orchestrator.accounting import Caller, Ledger, log
from graphs.prompts import Prompt

TRIES = 3
_CALL_TIMEOUT = 60
_FIRST_WAIT = 0.5
_LONGEST_WAIT = 60


def provider(name: str, base_url: str, api_key: str | None = None) -> ChatModel:
    """A client that makes no retries of its own, which would multiply the gateway's."""
    timeout = float(os.environ.get("CHAT_TIMEOUT") or _CALL_TIMEOUT)
    return OpenAIChatModel(name, base_url=base_url, api_key=api_key, timeout=timeout, retries=0)


def configured_providers() -> list[ChatModel]:
    providers = [provider(CHAT.name, os.environ.get("CHAT_BASE_URL") or "http://127.0.0.1:8080/v1")]
    if url := os.environ.get("CHAT_BACKUP_BASE_URL"):
        # Left to its default, the key would be the first provider's.
        key = os.environ.get("CHAT_BACKUP_API_KEY") or "no-key"
        providers.append(provider(os.environ.get("CHAT_BACKUP_MODEL") or CHAT.name, url, key))
    return providers


@dataclass(frozen=True)
class Gateway:
    providers: Sequence[ChatModel]
    ledger: Ledger = field(default_factory=Ledger)
    sleep: Callable[[float], None] = time.sleep

    def ask(
        self, caller: Caller, prompt: Prompt, turns: Sequence[str], schema: Mapping[str, Any]
    ) -> str | None:
        """The reply, or None if no provider gave one."""
        for chat in self.providers:
            for attempt in range(1, TRIES + 1):
                try:
                    reply = ask_for_json(chat, prompt, turns, schema)
                except ModelError as error:
                    log(caller, f"try {attempt} at {chat.name} failed: {error!r}")
                    if (wait := _wait_after(error, attempt)) is None:
                        break
                    self.sleep(wait)
                else:
                    self.ledger.add(caller, reply)
                    return reply.text
        return None


def _wait_after(error: ModelError, attempt: int) -> float | None:
    """The seconds until the next try, or None if the next provider is the better hope."""
    may_pass = error.status is None or error.status in (408, 429) or error.status >= 500
    wait = _FIRST_WAIT * 2.0 ** (attempt - 1) if error.retry_after is None else error.retry_after
    return wait if may_pass and attempt < TRIES and wait <= _LONGEST_WAIT else None
