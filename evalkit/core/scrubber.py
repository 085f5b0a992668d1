"""Finds credentials in text and data, and hides them in whatever leaves for a file or the terminal."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from evalkit.core import credentials
from evalkit.core.credentials import BLOB, RULES, SHORTEST_BLOB, Naming, Rule
from evalkit.core.quick_json import encoded
from evalkit.core.root import find_root

HIDDEN = "REDACTED"
# In a cassette it also says which credential stood there: see replay/placeholders.py.
PLACEHOLDER = re.compile(rf"{HIDDEN}-([\w.]{{1,200}})-(env|key|pin|old)", re.ASCII)

_FIELD_NAME = re.compile(r"[\w-]+")
_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export )?(\w+) ?= ?(?:"(.*?)"|'(.*?)'|(\S*))""", re.MULTILINE)
_URL_PASSWORD = re.compile(r"://[^\s/@:]{0,200}+:([^\s/@]{1,500}+)@")
_DIGESTS = re.compile(r"(?:(?:[0-9a-f]{8})++ ?)++")  # which a pattern for a card number may happen to match
_ESCAPE_LETTER = re.compile(r"(?<=\\)[nrt]")
_SHORTEST = 4  # of the values that are searched for
_FEW_VALUES = 200  # up to here, searching for each in turn is quicker than one pass in Python
_SHORT_TEXT = 100  # up to here, text is not searched for blobs
_LONGEST_REMEMBERED = 20_000
_CLUES = tuple(dict.fromkeys(clue for rule in RULES for clue in rule.clues))


class Place(Enum):
    """Where a value stands. The likelier ordinary text is there, the stronger the evidence must be."""

    REQUEST = auto()  # what a tool sends
    ANSWER = auto()  # what a tool gets back
    PROSE = auto()  # what a model is told and says, and all output


class Found(NamedTuple):
    start: int
    end: int
    value: str  # without the encoding that it has in this place
    name: str = ""


Mark = Callable[[Found], str]


def _plainly(_: Found) -> str:
    return HIDDEN


class Scrubber:
    """Knows credentials by the rules in credentials.py, and by value once it has met them.

    An entry of `redact` or `keep` is a name if it is one word, and otherwise a regular expression.
    """

    def __init__(self, redact: Sequence[str] = (), keep: Sequence[str] = ()) -> None:
        self.variables: dict[str, str] = {}  # of the environment and of .env, as last read
        self._spellings: dict[str, str] = {}  # each with the value that it spells
        self._lengths: dict[str, frozenset[int]] = {}  # of the spellings, by how they end
        self._weak: set[str] = set()  # too like ordinary words to be hidden unless they are named
        self._dotenv = _read_dotenv()
        self.configure(redact, keep)

    def __len__(self) -> int:
        return len(self._spellings) + len(self._weak)

    def configure(self, redact: Sequence[str], keep: Sequence[str]) -> None:
        self.redact, self.keep = tuple(redact), tuple(keep)
        self._redacted_names, self._kept_names = (_any_name(each) for each in (redact, keep))
        self._redacted = [re.compile(each) for each in redact if not _FIELD_NAME.fullmatch(each)]
        self._kept = [re.compile(each) for each in keep]
        self.variables = {}
        self.learn_environment()

    def knows(self, value: str) -> bool:
        return value in self._spellings

    def learn(self, value: str, *, surely: bool = False) -> None:
        """Hide this value from now on. Unless `surely`, one that reads like a word is hidden only by name."""
        if value in self._spellings or HIDDEN in value or self.is_kept("", value):
            return
        if not (credentials.is_distinctive(value) or (surely and len(value) >= _SHORTEST)):
            self._weak.add(value)
            return
        escaped = [json.dumps(value, ensure_ascii=each)[1:-1] for each in (True, False)]
        # As a simulated user is sent it: in JSON that may hold JSON, and with no "<".
        escaped += [json.dumps(escaped[1], ensure_ascii=False)[1:-1]]
        escaped += [each.replace("<", r"\u003c") for each in escaped[1:]]
        quoted = [each(value, safe="", errors="replace") for each in (quote, quote_plus)]
        for spelling in dict.fromkeys([value, *escaped, *quoted, quote(value, errors="replace")]):
            ending = spelling[-_SHORTEST:]
            self._lengths[ending] = self._lengths.get(ending, frozenset()) | {len(spelling)}
            self._spellings.setdefault(spelling, value)

    def learnt(self) -> dict[str, bool]:
        """Each value that it knows, and whether that is hidden even where it has no name."""
        return dict.fromkeys(self._weak, False) | dict.fromkeys(self._spellings.values(), True)

    def learn_environment(self) -> None:
        variables = self._dotenv | {name: value for name, value in os.environ.items() if value}
        if variables == self.variables:
            return
        self.variables = variables
        for name, value in [*self._dotenv.items(), *variables.items()]:
            if self.is_secret_variable(name, value):
                self.learn(value, surely=self.naming(name) is Naming.REDACTED)
            elif (url := _URL_PASSWORD.search(value)) and not self.is_kept(name, value):
                self.learn(unquote(url[1]))

    def is_secret_variable(self, name: str, value: str) -> bool:
        is_named = credentials.is_secret_variable(name, value) or self.naming(name) is Naming.REDACTED
        return is_named and not self.is_kept(name, value)

    def naming(self, name: str) -> Naming:
        return Naming.REDACTED if self.redact and self._redacted_names(name) else credentials.naming_of(name)

    def is_kept(self, name: str, value: str) -> bool:
        return bool(self.keep) and (self._kept_names(name) or any(p.fullmatch(value) for p in self._kept))

    def may_hide(self, json_text: str) -> bool:
        """A quick test, which is false only if `clean` would change none of the strings in this JSON."""
        # A value that was escaped in a string is escaped again here, and no longer spelled as it is known.
        return bool(self.redact or "\\\\" in json_text or _clues_in(json_text)) or self._has_known(json_text)

    def clean_if_needed(self, data: Any) -> Any:
        """`clean` for small plain data. Most has nothing to hide, and is returned as it is."""
        text = encoded(data).decode()
        return data if text and not self.may_hide(text) else self.clean(data)

    def clean(self, data: Any, place: Place = Place.PROSE, mark: Mark = _plainly) -> Any:
        """Plain data with each credential replaced by its `mark`."""
        if type(data) is str and not self._may_hold_one(data):
            return data
        known = len(self)
        cleaned = self._clean(data, place, mark, "", Naming.NONE)
        # A value that its name gave away may also stand earlier, without the name.
        return cleaned if len(self) == known else self._clean(data, place, mark, "", Naming.NONE)

    def find(self, text: str, place: Place = Place.PROSE, *, is_markup: bool = False) -> list[Found]:
        """The credentials in the text, in order and without overlaps.

        In markup `redact` is not applied, since it could match a tag or a style.
        """
        found: list[Found] = []
        spared = [each.span() for pattern in self._kept for each in pattern.finditer(text)]
        for start, piece in _outside_blobs(text):
            for at, end, value, name, in_url in _candidates(piece, bool(self.redact) and not is_markup):
                if self.is_kept(name, value):
                    spared.append((start + at, start + end))
                elif self._is_hidden(value, name, self.naming(name) if name else None, place, in_url):
                    found.append(Found(start + at, start + end, value, name))
            patterns = () if is_markup else self._redacted
            # In JSON a line starts after the letter of an escape, where a pattern finds no word boundary.
            forms = {piece, _ESCAPE_LETTER.sub("\0", piece)} if patterns else ()
            spans = {each.span() for pattern in patterns for form in forms for each in pattern.finditer(form)}
            found += [Found(start + at, start + end, piece[at:end]) for at, end in spans if end > at]
        found += self._known_in(text)
        if found and HIDDEN in text:
            spared += [each.span() for each in PLACEHOLDER.finditer(text)]
        return _joined(text, found, spared) if found else found

    def find_known(self, text: str) -> list[Found]:
        """Only the values that have been learnt, for bytes that are no text."""
        return _joined(text, list(self._known_in(text)), [each.span() for each in PLACEHOLDER.finditer(text)])

    def _may_hold_one(self, text: str) -> bool:
        """False for most short text, which then needs no closer look."""
        return bool(self.redact or _may_have_blob(text) or _search(text, False)) or self._has_known(text)

    def _has_known(self, text: str) -> bool:
        if len(self._spellings) <= _FEW_VALUES:
            return any(map(text.__contains__, list(self._spellings)))
        return next(self._known_in(text), None) is not None

    def _known_in(self, text: str) -> Iterator[Found]:
        if len(self._spellings) <= _FEW_VALUES:
            for spelling, value in list(self._spellings.items()):
                at = text.find(spelling)
                while at >= 0:
                    yield Found(at, at + len(spelling), value)
                    at = text.find(spelling, at + len(spelling))
            return
        for end in range(_SHORTEST, len(text) + 1):
            for length in self._lengths.get(text[end - _SHORTEST : end], ()):
                if length <= end and (spelling := text[end - length : end]) in self._spellings:
                    yield Found(end - length, end, self._spellings[spelling])

    def _clean(self, data: Any, place: Place, mark: Mark, name: str, naming: Naming) -> Any:
        if type(data) is str and not naming and not self._may_hold_one(data):
            return data
        if isinstance(data, Mapping):
            return {
                self._clean(key, Place.PROSE, mark, "", Naming.NONE): self._field(
                    key, item, place, mark, naming
                )
                for key, item in data.items()
            }
        if isinstance(data, list | tuple):
            return [self._clean(item, place, mark, name, naming) for item in data]
        is_number = type(data) is int and naming >= (
            Naming.PASSWORD if place is Place.REQUEST else Naming.REDACTED
        )
        if not (isinstance(data, str) or is_number):
            return data
        text = str(data)
        if naming and not self.is_kept(name, text) and self._is_hidden(text, name, naming, place):
            return mark(Found(0, len(text), text, name))
        return data if is_number else cut_out([text], self.find(text, place), mark)[0]

    def _field(self, key: Any, item: Any, place: Place, mark: Mark, outer: Naming) -> Any:
        name = str(key)
        if (name == "embedding" and isinstance(item, str | list)) or (self.keep and self._kept_names(name)):
            return item
        # Under `api_keys` stand keys, but under `password` may stand its schema.
        inherited = (
            outer if outer is Naming.REDACTED else Naming.VAGUE if outer >= Naming.CLEAR else Naming.NONE
        )
        return self._clean(item, place, mark, name, max(self.naming(name), inherited))

    def _is_hidden(
        self, value: str, name: str, naming: Naming | None, place: Place, in_url: bool = False
    ) -> bool:
        """`naming` is None where the shape is evidence enough. A value that is hidden is also learnt."""
        if HIDDEN in value or not value.strip():
            return False
        if naming is None or naming is Naming.REDACTED:
            hidden = True
        elif naming <= Naming.VAGUE:
            counts = in_url if naming is Naming.IN_URL else naming is Naming.VAGUE
            is_likely = place is not Place.PROSE or in_url or name != "token"  # a model's tokens are words
            hidden = counts and is_likely and credentials.looks_generated(value)
        elif place is Place.PROSE:
            shortest = 8 if naming is Naming.PASSWORD else 16
            hidden = value in self._weak or (
                credentials.looks_random(value, shortest) and not _is_code(value)
            )
        elif naming is Naming.PASSWORD:
            hidden = True
        else:
            is_long = place is Place.REQUEST or len(value) >= 12
            hidden = credentials.looks_random(value, 7) or (" " not in value and is_long)
        if hidden:
            self.learn(value, surely=naming is Naming.REDACTED)
        return hidden


def cut_out(pieces: Sequence[str], found: Sequence[Found], mark: Mark = _plainly) -> list[str]:
    """The pieces, with these parts of their joined text replaced. A mark goes where its part starts."""
    if not found:
        return list(pieces)
    text, hidden, at, end, next_found = "".join(pieces), [], 0, 0, 0
    for piece in pieces:
        end += len(piece)
        parts = []
        while next_found < len(found) and (each := found[next_found]).start < end:
            parts += [text[at : each.start], mark(each)]
            at, next_found = each.end, next_found + 1
        hidden.append("".join(parts) + text[at:end])
        at = max(at, end)
    return hidden


def _is_code(value: str) -> bool:
    """Such as `password = settings.dbPassword`, which names a credential and is none."""
    return re.fullmatch(r"[a-z_]+(?:\.?[A-Z]?[a-z_]{2,}+)+\.?", value[:80]) is not None


def _joined(text: str, found: list[Found], spared: list[tuple[int, int]]) -> list[Found]:
    joined: list[Found] = []
    spared, spared_until = sorted(spared, reverse=True), 0
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        while spared and spared[-1][0] <= each.start:
            spared_until = max(spared_until, spared.pop()[1])
        if each.end <= spared_until:
            continue
        if not joined or each.start >= joined[-1].end:
            joined.append(each)
        elif each.end > joined[-1].end:
            joined[-1] = Found(joined[-1].start, each.end, "")
    return [each if each.value else each._replace(value=text[each.start : each.end]) for each in joined]


def _may_have_blob(text: str) -> bool:
    return len(text) >= SHORTEST_BLOB or (len(text) > _SHORT_TEXT and ";base64," in text)


def _outside_blobs(text: str) -> Iterator[tuple[int, str]]:
    at = 0
    # A key on one line looks like a blob.
    may_have_one = _may_have_blob(text) and "PRIVATE KEY-----" not in text
    for blob in BLOB.finditer(text) if may_have_one else ():
        yield at, text[at : blob.start()]
        at = blob.end()
    yield at, text[at:]


_Candidate = tuple[int, int, str, str, bool]


def _candidates(text: str, any_name: bool) -> Sequence[_Candidate]:
    """What the rules match. Most of a prompt is sent again and again, so the answer is remembered."""
    return (_search if len(text) <= _LONGEST_REMEMBERED else _search.__wrapped__)(text, any_name)


@lru_cache(maxsize=512)
def _search(text: str, any_name: bool) -> Sequence[_Candidate]:
    clues, found = _clues_in(text), []
    for rule in RULES if clues or any_name else ():
        is_named = "<name>" in rule.pattern
        if clues.isdisjoint(rule.clues) and not (any_name and is_named):
            continue
        for each in _compiled(rule).finditer(text):
            name = each["name"] if is_named else rule.implied_name
            if any_name or not name or credentials.naming_of(name):
                value = (
                    (unquote_plus if is_named else unquote)(each["value"]) if rule.in_url else each["value"]
                )
                found.append((*each.span("value"), value, name, rule.in_url))
    return found


@cache
def _compiled(rule: Rule) -> re.Pattern[str]:
    return re.compile(rule.pattern, re.ASCII)


def _clues_in(text: str) -> frozenset[str]:
    return (_find_clues if len(text) <= _SHORT_TEXT else _find_clues.__wrapped__)(text)


@lru_cache(maxsize=512)  # a router gives the same few outputs again and again
def _find_clues(text: str) -> frozenset[str]:
    return frozenset(filter(text.lower().__contains__, _CLUES))


def _any_name(entries: Iterable[str]) -> Callable[[str], bool]:
    patterns = [re.compile(each, re.IGNORECASE) for each in entries]
    return lambda name: bool(name) and any(pattern.fullmatch(name) for pattern in patterns)


def _read_dotenv() -> dict[str, str]:
    """Settings libraries read this file without putting its values in the environment."""
    with suppress(OSError):
        if (path := (find_root(Path.cwd()) or Path.cwd()) / ".env").is_file():
            text = path.read_text(encoding="utf-8-sig", errors="replace")
            return {name: value for name, *parts in _ASSIGNMENT.findall(text) if (value := "".join(parts))}
    return {}


class _Output:
    """The scrubber for all output. One report may show several suites, so it follows all their settings."""

    def __init__(self) -> None:
        self._scrubber: Scrubber | None = None
        self._root: Path | None = None
        self._suites: dict[str, tuple[Sequence[str], Sequence[str]]] = {}

    @property
    def scrubber(self) -> Scrubber:
        if self._scrubber is None:
            self._scrubber = Scrubber()
        return self._scrubber

    def follow(self, root: Path, suite: str, redact: Sequence[str], keep: Sequence[str]) -> None:
        if root != self._root:
            self._root, self._suites, self._scrubber = root, {}, Scrubber(redact, keep)
        self._suites[suite] = redact, keep
        redacted, kept = (
            [each for entries in lists for each in entries]
            for lists in zip(*self._suites.values(), strict=True)
        )
        self.scrubber.configure(redacted, kept)


output = _Output()


def scrub(data: Any) -> Any:
    """Users' text or plain data, with its credentials hidden."""
    scrubber = output.scrubber
    return scrubber.clean(data) if isinstance(data, str) else scrubber.clean_if_needed(data)


def scrub_strings(data: Any) -> Any:
    """For evalkit's own JSON, whose keys name nodes and metrics, and say nothing about their values."""
    if isinstance(data, dict):
        return {key: scrub_strings(item) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return list(map(scrub_strings, data))
    if not isinstance(data, str) or (_DIGESTS.fullmatch(data) and not output.scrubber.knows(data)):
        return data
    return scrub(data)


def scrub_markup(text: str) -> str:
    """For a finished page or file, in which only what is surely a credential can be hidden."""
    return cut_out([text], output.scrubber.find(text, is_markup=True))[0]


def shortened(text: str, longest: int, ending: str = "") -> str:
    """The start of the text. It is scrubbed first, since half a credential would not be recognised."""
    if len(text) > longest:
        output.scrubber.learn_environment()
    hidden: str = scrub(text)
    return hidden if len(hidden) <= longest else hidden[:longest] + ending
