"""Whether text, state and sets of labels match what was expected."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any


def answer_match(answer: str, references: Iterable[str]) -> float:
    """1 if the answer contains any reference, whatever the case, width and spacing.

    A match inside a longer run of Latin letters or digits does not count: "130 days" lacks "30 days".
    """
    words = _words(answer)
    text = "".join(words)
    gaps = {0, *accumulate(map(len, words))}
    return float(any(_contains(text, gaps, _squeeze(reference)) for reference in references))


def answer_exact(answer: str, references: Iterable[str]) -> float:
    """1 if the answer equals any reference, whatever the case, width and spacing."""
    return float(_squeeze(answer) in map(_squeeze, references))


def state_match(state: Mapping[str, Any], expected: Mapping[str, Any]) -> float:
    """1 if the state holds every expected value. Objects may have more keys; lists must be equal."""
    return float(holds(state, expected))


def set_match(got: Iterable[str], expected: Iterable[str]) -> float:
    """1 if the two sets are equal."""
    return float(set(got) == set(expected))


def set_f1(got: Iterable[str], expected: Iterable[str]) -> float:
    """2 |got ∩ expected| / (|got| + |expected|), and 1 if both are empty."""
    got, expected = set(got), set(expected)
    return 2 * len(got & expected) / (len(got) + len(expected)) if got or expected else 1.0


def subtask_match(got: Mapping[str, str], expected: Mapping[str, Sequence[str]]) -> float:
    """1 if each labelled agent has a subtask that holds all of its words, as `answer_match` finds them."""
    return float(
        all(
            agent in got and all(answer_match(got[agent], [word]) for word in words)
            for agent, words in expected.items()
        )
    )


def holds(value: Any, expected: Any) -> bool:
    """Whether plain data holds what is expected: an object as a subset, anything else exactly."""
    if isinstance(value, Mapping) and isinstance(expected, Mapping):
        return all(key in value and holds(value[key], item) for key, item in expected.items())
    return _same(value, expected)


def _same(value: Any, expected: Any) -> bool:
    """Equality as JSON has it, where true is not 1."""
    if isinstance(value, Mapping) and isinstance(expected, Mapping):
        return value.keys() == expected.keys() and all(_same(value[key], expected[key]) for key in value)
    if isinstance(value, list) and isinstance(expected, list):
        return len(value) == len(expected) and all(map(_same, value, expected))
    return isinstance(value, bool) == isinstance(expected, bool) and bool(value == expected)


def _words(text: str) -> list[str]:
    # Folding the case can undo the normal form, hence the second pass.
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).split()


def _squeeze(text: str) -> str:
    return "".join(_words(text))


def _contains(text: str, gaps: set[int], part: str) -> bool:
    """`text` has lost its spaces, and `gaps` says where they were. An empty part is in nothing."""

    def is_edge(at: int) -> bool:
        return at in gaps or not (_is_latin_or_digit(text[at - 1]) and _is_latin_or_digit(text[at]))

    start = text.find(part) if part else -1
    while start >= 0:
        if is_edge(start) and is_edge(start + len(part)):
            return True
        start = text.find(part, start + 1)
    return False


def _is_latin_or_digit(char: str) -> bool:
    return char.isdecimal() or unicodedata.name(char, "").startswith("LATIN ")
