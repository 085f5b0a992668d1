"""One labelled example of a gold set."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from evalkit.core.plain import digest


@dataclass(frozen=True, slots=True)
class Turn:
    input: Any
    expected: Mapping[str, Any]
    output: Any = field(default=None, compare=False)  # a logged result


@dataclass(frozen=True, slots=True)
class Case:
    """The labels in `expected` have one form each, however the file spelled them:

    route: text. routes, forbidden: sorted lists of text. path, answer: lists of text.
    docs: {id: grade}. subtasks: {agent: [words]}. state: an object.
    tools: a list of {"name"}, with "arguments" where they matter.
    contains, not_contains: lists of text. regex, rubric: text. json_schema: an object. citations: True.
    number: {"value", "tolerance"}. similar: {"text", "min"}.
    custom: anything, for custom metrics to read.
    """

    id: str
    input: Any  # None in a conversation
    expected: Mapping[str, Any]  # in a conversation these are part of the last turn's labels
    tags: tuple[str, ...] = ()
    must_pass: bool = False
    turns: tuple[Turn, ...] = ()
    output: Any = None  # a logged result, scored as it stands when there is no target
    forbidden: tuple[str, ...] = ()  # a conversation's own label, which covers all its turns
    # Its `metadata` and a table's other columns. They are for the user's own code, and in no fingerprint.
    metadata: Mapping[str, Any] = field(default_factory=dict, compare=False)
    # Each has "name", either "result" or "error" (text), and "arguments" where they matter.
    tool_results: tuple[Mapping[str, Any], ...] = ()
    user: Mapping[str, Any] | None = None  # "goal" and "max_turns", for a model that plays the user
    trials: tuple[Any, ...] = ()  # the logged results of several tries, in place of `output`

    @property
    def exchanges(self) -> tuple[Turn, ...]:
        """The turns, with a lone input counted as one."""
        return self.turns or (Turn(self.input, self.expected),)

    def fingerprint(self) -> str:
        """Changes when an input or a label does. Baselines store it, so the recipe is fixed."""
        parts: list[Any] = [[turn.input, turn.expected] for turn in self.turns or (self,)]
        if self.tool_results:
            parts.append({"tool_results": self.tool_results})
        if self.user:
            parts.append({"user": self.user})
        return digest(parts)
