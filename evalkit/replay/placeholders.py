"""What a cassette holds in a credential's place, and which requests fit a recording that has such places.

A placeholder is `REDACTED-<tag>-<kind>`. The tag names the variables that held the credential, or else is a
salted fingerprint of it. The kind says what may stand there in replay:

    env  whatever that variable holds now
    key  any key: it is made anew each time, as a signature is, or it only opens a model
    pin  the same value
    old  anything: format 1 stored no tag
"""

import base64
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b, scrypt
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote, unquote_plus

from evalkit.core import credentials
from evalkit.core.files import contents
from evalkit.core.plain import to_json
from evalkit.core.quick_json import may_hold
from evalkit.core.scrubber import HIDDEN, PLACEHOLDER, Scrubber
from evalkit.providers.base import PLACEHOLDER as STAND_IN

VARIES = "<varies>"  # what a normaliser leaves

_SALT = 8  # hex digits
_QUICK = "r"  # ends the fingerprint of a long random value
_SALTED = re.compile(rb"REDACTED-([0-9a-f]{8})[0-9a-f]{8}r?-(?:key|pin)")
_ABSENT = ("", "None", "null", "undefined")
_TOKEN = re.compile(r"[\w.~+=%:-]+")
_UNTAGGED = re.compile(rf"{HIDDEN}(?!-[\w.]{{1,200}}-(?:env|key|pin|old))")

Pairs = list[tuple[str, str]]  # placeholders, each with the text that a request has in its place


def salt_for(cassettes: Path | None) -> str:
    """The salt that the folder has, or a new one. So recording again keeps a placeholder as it was."""
    files = contents(cassettes.rglob("*.json") if cassettes else ())
    found = {salt for content in files for salt in _SALTED.findall(content)}
    return min(found).decode() if found else os.urandom(_SALT // 2).hex()


def for_variables(names: Iterable[str]) -> str:
    return f"{HIDDEN}-{'.'.join(names)}-env"


def for_value(value: str, kind: str, salt: str) -> str:
    return f"{HIDDEN}-{_fingerprint(value, salt)}-{kind}"


def variables_in(text: str) -> dict[str, str]:
    """The variables that this stored text names, each with its placeholder."""
    found = (each for each in PLACEHOLDER.finditer(text) if each[2] == "env")
    named = {name: each[0] for each in found for name in each[1].split(".")}
    return {
        name: each for name, each in named.items() if credentials.is_secret_variable(name, "Random-looking-1")
    }


def upgraded(data: Any) -> Any:
    """A request as format 1 stored it, with a placeholder for each bare REDACTED."""
    return with_texts(data, lambda text: _UNTAGGED.sub(f"{HIDDEN}-1-old", text))


def with_texts(data: Any, change: Callable[[str], str]) -> Any:
    """A payload, or any part of one, with each text changed. A binary body is read as Latin-1."""
    if isinstance(data, Mapping):
        if "base64" in data and (text := _binary(data)) is not None:
            rest = with_texts({key: item for key, item in data.items() if key != "base64"}, change)
            if (changed := change(text)) == text:
                return {**data, **rest}
            return {**rest, "base64": base64.b64encode(changed.encode("latin-1", "replace")).decode()}
        return {change(key): with_texts(item, change) for key, item in data.items()}
    if isinstance(data, list):
        return [with_texts(item, change) for item in data]
    return change(data) if isinstance(data, str) else data


def placeholders_in(data: Any) -> set[str]:
    found: set[str] = set()

    def note(text: str) -> str:
        if HIDDEN in text:
            found.update(each[0] for each in PLACEHOLDER.finditer(text))
        return text

    if may_hold(data, HIDDEN.encode(), b'"base64"'):
        with_texts(data, note)
    return found


def _binary(payload: Mapping[str, Any]) -> str | None:
    with suppress(ValueError, TypeError):
        return base64.b64decode(payload["base64"], validate=True).decode("latin-1")
    return None


@lru_cache(maxsize=4096)
def _fingerprint(value: str, salt: str) -> str:
    """Slow to compute, and so to test guesses against, unless the value is too random to be guessed."""
    data = value.encode(errors="surrogatepass")
    if _cannot_be_guessed(value):
        return salt + blake2b(data, salt=salt.encode(), digest_size=4).hexdigest() + _QUICK
    return salt + scrypt(data, salt=salt.encode(), n=2**15, r=8, p=1, maxmem=2**26, dklen=4).hex()


@lru_cache(maxsize=4096)  # asked of every pair of a request's credentials
def _cannot_be_guessed(value: str) -> bool:
    return len(value) >= 32 and credentials.looks_generated(value, changes=12)


def _parts(placeholder: str) -> tuple[str, str]:
    tag, _, kind = placeholder.removeprefix(f"{HIDDEN}-").rpartition("-")
    return tag, kind


def _readings(text: str) -> list[str]:
    """The values that this text may spell: as it is, in a URL, or in JSON that is itself held as text."""
    unescaped = re.sub(r'\\(["\\/])', r"\1", text)
    return list(dict.fromkeys([unquote_plus(text), unquote(text), unescaped, text]))[::-1]


class Bindings:
    """The credentials that one trial has shown for its cassette's placeholders. They are never stored."""

    def __init__(self, scrubber: Scrubber) -> None:
        self.values: dict[str, str] = {}
        self.labelled: list[str] = []  # the words in the case's labels that may be credentials
        self._scrubber = scrubber

    def align(self, stored: Any, asked: Any, pairs: Pairs) -> bool:
        """Whether the two are the same outside the placeholders. Adds what stands in each to `pairs`."""
        if isinstance(stored, str) and HIDDEN in stored:
            if isinstance(asked, str):
                return self._align_text(stored, asked, pairs)
            pairs.append((stored, str(asked)))
            return PLACEHOLDER.fullmatch(stored) is not None and (asked is None or type(asked) is int)
        if isinstance(stored, dict) and isinstance(asked, dict):
            if len(stored) != len(asked):
                return False
            if stored.keys() != asked.keys():  # a credential may be a key
                return all(
                    self.align(list(a), list(b), pairs)
                    for a, b in zip(stored.items(), asked.items(), strict=True)
                )
            if "base64" in stored and None not in (texts := (_binary(stored), _binary(asked))):
                stored, asked = stored | {"base64": texts[0]}, asked | {"base64": texts[1]}
            return all(self.align(item, asked[key], pairs) for key, item in stored.items())
        if isinstance(stored, list) and isinstance(asked, list):
            return len(stored) == len(asked) and all(
                self.align(a, b, pairs) for a, b in zip(stored, asked, strict=True)
            )
        return bool(stored == asked and type(stored) is type(asked))

    def admit(
        self, pairs: Pairs, issued: Mapping[str, bool], in_headers: Collection[str]
    ) -> dict[str, str] | None:
        """The value for each placeholder, or None if one is another credential than was recorded.

        `issued` has all the placeholders in the cassette, and says of each whether it first came in a reply.
        """
        values: dict[str, str] = {}
        for placeholder, text in dict.fromkeys(pairs):
            if text == placeholder or (VARIES in text and _TOKEN.fullmatch(text.replace(VARIES, "-"))):
                continue
            value = self._admitted(placeholder, text, issued, text in in_headers)
            if value is None:
                return None
            values[placeholder] = value
        return values

    def restore(self, text: str) -> str:
        """A reply's text, with the credentials that this trial knows back in their places."""
        if HIDDEN not in text:
            return text
        is_json = text.lstrip().startswith(("{", "["))

        def known(found: re.Match[str]) -> str:
            value = self.value_of(found[0])
            return found[0] if value is None else to_json(value)[1:-1] if is_json else value

        return PLACEHOLDER.sub(known, text)

    def value_of(self, placeholder: str) -> str | None:
        tag, kind = _parts(placeholder)
        if kind == "old":
            return None
        if placeholder in self.values:
            return self.values[placeholder]
        if kind == "env":
            return next(filter(None, map(self._scrubber.variables.get, tag.split("."))), None)
        # Its request may have been recorded in another run, with another salt.
        sent = [value for each, value in list(self.values.items()) if not each.endswith("-env")]
        return next((value for value in [*sent, *self.labelled] if self._is_of(placeholder, value)), None)

    def _align_text(self, stored: str, asked: str, pairs: Pairs) -> bool:
        places = list(PLACEHOLDER.finditer(stored))
        if not places:
            return stored == asked
        at, end = places[0].start(), len(asked) - len(stored) + places[-1].end()
        if end < at or not (asked.startswith(stored[:at]) and asked.endswith(stored[places[-1].end() :])):
            return False
        for place, following in pairwise(places):
            between = stored[place.end() : following.start()]
            # A value that is known may hold the very text that follows it.
            likely = (place[0], self.values.get(place[0], ""), self._scrubber.variables.get(place[1], ""))
            skip = next((len(each) for each in likely if each and asked.startswith(each, at)), 0)
            stop = asked.find(between, at + skip, end)
            if stop < 0:
                return False
            pairs.append((place[0], asked[at:stop]))
            at = stop + len(between)
        pairs.append((places[-1][0], asked[at:end]))
        return True

    def _admitted(
        self, placeholder: str, text: str, issued: Mapping[str, bool], in_header: bool
    ) -> str | None:
        tag, kind = _parts(placeholder)
        kind = "pin" if kind == "key" and issued.get(placeholder) else kind
        others = issued.keys() - {placeholder}
        readings = _readings(text)
        if kind == "env":
            return self._from_variable(tag.split("."), readings, in_header)
        if kind == "old":
            return text if not text or in_header or self._is_one_value(readings) else None
        if PLACEHOLDER.fullmatch(text):
            # Another case's login may have filled a cache with its token, or a variable holds a stand-in.
            may_differ = in_header if kind == "pin" and not text.endswith("-env") else kind != "pin"
            return text if may_differ and text not in others else None
        if kind == "key":
            is_key = text in _ABSENT or in_header or self._is_known(readings)
            is_key = is_key or (credentials.looks_random(text) and self._is_one_value(readings))
            is_other = is_key and any(self._is_of(each, text) for each in others)
            return text if is_key and (not is_other or self._is_of(placeholder, text)) else None
        if text == STAND_IN and in_header and not issued.get(placeholder):
            return text  # what a replay has for a model's key, or from signing in to a cloud
        return next((each for each in readings if self._is_of(placeholder, each)), None)

    def _from_variable(self, names: list[str], readings: list[str], in_header: bool) -> str | None:
        held = [self._scrubber.variables.get(name) for name in names]
        if same := next((each for each in readings if each in held), None):
            return same
        text = readings[0]
        if all(held) or HIDDEN in text or self._variables_with(readings):
            return None
        # The variable is not set, so this is the code's default or comes from a file.
        return text if not text or in_header or self._is_one_value(readings) else None

    def _variables_with(self, readings: list[str]) -> bool:
        return any(
            value in readings and self._scrubber.knows(value) for value in self._scrubber.variables.values()
        )

    def _is_known(self, readings: list[str]) -> bool:
        return any(map(self._scrubber.knows, readings))

    def _is_one_value(self, readings: list[str]) -> bool:
        """Or else a placeholder would swallow an added parameter, part of a path or sentence."""
        return any(map(_TOKEN.fullmatch, readings)) or self._is_known(readings)

    def _is_of(self, placeholder: str, value: str) -> bool:
        tag, kind = _parts(placeholder)
        is_comparable = kind not in ("env", "old") and tag.endswith(_QUICK) == _cannot_be_guessed(value)
        return is_comparable and _fingerprint(value, tag[:_SALT]) == tag
