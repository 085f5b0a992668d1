"""One model of a judge, and the form of request that it takes.

A reasoning model refuses `max_tokens` and `temperature`, and spends tokens before it answers. The form is
worked out anew for each question, from the settings and the replies alone, so a replay takes the same steps.
"""

import os
import re
from typing import Any

from evalkit.core.errors import EvalkitError, ModelError
from evalkit.judges.prompt import Prompt
from evalkit.models.live import OpenAIChatModel
from evalkit.providers.base import Json, Reply
from evalkit.replay.context import find_player
from evalkit.settings.judge import JudgeSettings, Member

_TOKENS_WITH_REASONING = 8192
_OPENAI_REASONING = re.compile(r"o\d+(?:-|$)|gpt-[5-9]")
_LIMITS = ("max_tokens", "max_completion_tokens")
_LENGTHS = ("minLength", "maxLength")
_DEFAULTS = JudgeSettings(model="any")


def sampling_of(settings: JudgeSettings) -> Json:
    limit = {} if "max_completion_tokens" in settings.sampling else {"max_tokens": settings.max_tokens}
    return {**limit, **settings.sampling}


class JudgeModel:
    def __init__(self, member: Member, settings: JudgeSettings) -> None:
        variable = member.api_key_env or settings.api_key_env
        # A judge that names its own key must never be sent OPENAI_API_KEY for want of it.
        key = (os.environ.get(variable) or "no-key") if variable else None
        self.name = member.model
        self._client = OpenAIChatModel(self.name, base_url=member.base_url or settings.base_url, api_key=key)
        self._sampling = sampling_of(settings)
        # What the user has set is never changed.
        self._may_drop_temperature = settings.sampling == _DEFAULTS.sampling
        self._may_raise_limit = self._sampling.get("max_tokens") == _DEFAULTS.max_tokens

    def ask(self, prompt: Prompt) -> Reply:
        """Raises ModelError."""
        if self._answered_without_strict():
            return self._client.complete(prompt.messages, schema=prompt.schema, **self._sampling)
        options = {**self._sampling, "response_format": _strict(prompt.schema)}
        if _OPENAI_REASONING.match(self.name):
            options = self._without_refused(options, "max_completion_tokens temperature")
        while True:
            try:
                reply = self._client.complete(prompt.messages, **options)
            except ModelError as error:
                changed = (
                    self._without_refused(options, str(error)) if error.status in (400, 422) else options
                )
                if changed == options:
                    raise
            else:
                changed = self._with_room(options) if _was_cut_while_reasoning(reply) else options
                if changed == options:
                    return reply
            options = changed

    def _without_refused(self, options: Json, complaint: str) -> Json:
        options = dict(options)
        if "max_tokens" in options and re.search(
            r"max_completion_tokens|nsupported\b.*max_tokens", complaint
        ):
            options["max_completion_tokens"] = options.pop("max_tokens")
            options = self._with_room(options)
        if "temperature" in complaint and self._may_drop_temperature:
            options.pop("temperature", None)
        if any(keyword in complaint for keyword in _LENGTHS):
            options["response_format"] = _without_lengths(options["response_format"])
        return options

    def _with_room(self, options: Json) -> Json:
        limits = [name for name in _LIMITS if name in options and self._may_raise_limit]
        return options | dict.fromkeys(limits, _TOKENS_WITH_REASONING)

    def _answered_without_strict(self) -> bool:
        """Whether this case's verdicts were recorded that way."""
        if (player := find_player()) is None:
            return False
        try:
            cassettes = [player.cassette] if player.cassette.recordings else player.store.shared()
        except EvalkitError:  # a damaged cassette, which the call itself will report
            return False
        return any(self.name in each.judging.not_strict for each in cassettes)


def _strict(schema: Json) -> Json:
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema, "strict": True}}


def _without_lengths(data: Any) -> Any:
    """Some services take no limits on length in a strict schema."""
    if not isinstance(data, dict):
        return data
    return {key: _without_lengths(value) for key, value in data.items() if key not in _LENGTHS}


def _was_cut_while_reasoning(reply: Reply) -> bool:
    has_reasoned = reply.reasoning_tokens > 0 or not reply.text.strip() or "think>" in reply.text
    return reply.finish_reason == "length" and has_reasoned
