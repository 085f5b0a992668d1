"""Whether an answer gives a reference, as a person would read the two."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cached_property, lru_cache

from evalkit.metrics.text import dates, numbers
from evalkit.metrics.text.words import HANGUL, LETTER, MARK, UNSPACED, Words, fold, lower

_NEGATED_BEFORE = (
    r"(?:\b(?:not|no|non|never|neither|nor|without|no longer|nicht|kein\w{0,2}|ohne|pas|jamais|sans|nunca|não"
    r"|niet|geen|nie|inte|ikke|не|без|δεν|tidak|bukan|không|لا|ليس|غير|לא|नहीं|गैर|안|못)"
    r"(?: +(?:an?|the|be|been|yet|currently|in|on|at|es|est|está|è|é|de|une?|eine?|в)){0,2}(?: +|-)|\bun-"
    r"|(?:(?:不|没|沒|未|无|無|(?<![南除])非)(?:是|有|能|可以?|会|會|法|在|再|予|支持|需要?|提供|允许|被){0,2}"
    r"|ไม่(?:ใช่|ได้|สามารถ)?) ?)[\"']?\Z"
)
_NEGATED_AFTER = (
    r"-free\b| (?:नहीं|değil)"
    r"|(?:では|じゃ)(?:な[いく]|ありません)|[はが]?(?:でき|し|され)(?:ない|ません)"
    r"|不可(?!欠)|[이가]? ?아[니닙닌]|[하되]지 ?[않못]| ?불가"
)
_AUXILIARY = r"can|could|will|would|should|must|may|do|does|did|is|are|was|were|has|have|had"
# Korean writes particles and verb endings onto a word. These are their first syllables.
_PARTICLES = "은는이가을를의에와과도로으만부까입인였예요야라랑나께처보한하합했해할됩되된됐"
_UNITS = r"(?:[kmgt]i?b|[kmc]m|[km]g|ml|ms|[kmg]?hz|kwh?|lbs?|oz|ft|mph|min|hrs?|[ap]m)\b"
# What a reference may open with and an answer leave out: "the Beatles", "in 1966".
_OPENING = r"^(?:(?:[Ii]n|on|at) (?=[A-Z\d]|the ))?(?:(?:[Tt]he|[Aa]n|a|A(?= [a-z]{3})) +(?=\w\w))?"
_INITIAL = r"(?<=[a-z]) [A-Z]\.(?= [A-Z][a-z])"
# A footnote's number that has lost its superscript: "in Canberra12."
_FOOTNOTE = r"[^\W\d]\d{1,3}[.,](?:\s|\Z)"
_JOINED = rf"(?:{LETTER}|[\d_]){{2}}|[{HANGUL}]{{2}}"
_LIST_MARKER = r"(?m)^[ (]*+(?:\d\d?|[A-Za-z])[.)] "
# Not a word that an answer may give as "won't" or as a month's number.
_PLAIN_WORD = rf"(?!will|{'|'.join(dates.BY_PREFIX)})[a-z]{{4,}}"
_DECIMAL = r"-?\d+(?:\.\d+)?"
_MEASURES = "个個天日年月周次人名位台件元块张条份本岁歲号项种倍度秒点小分位页套家层米公美"
# The letters that are also words, where they are used as words: "a better fit", "A better fit", "I think".
_LETTER_AS_WORD = (
    r"(?:\b[aeiouyàéавикосуя]|\bI|(?:^|(?<=[.!?:\n\"])|(?<=[.!?:*-] ))[AEOYÀÉАВИКОСУЯ])"
    r"(?= +(?!(?:is|and|or|because|seems|fits|es|est|ist)\b)[\"$]?[0-9A-Za-zÀ-ӿ])"
)


def answer_match(answer: str, references: Iterable[str]) -> float:
    """1 if the answer gives any of the references."""
    reading = _Answer(answer)
    return float(any(map(reading.gives, references)))


def given(answer: str, references: Iterable[str]) -> list[str]:
    """Those of the references that the answer gives."""
    return list(filter(_Answer(answer).gives, references))


def numbers_in(answer: str) -> dict[str, Decimal]:
    """The value of each number in the answer, by its spelling. Times, versions and the like are left out."""
    tokens = Words(lower(fold(answer))).tokens
    values = {token: numbers.value(token) for token in tokens if re.fullmatch(numbers.NUMBER, token)}
    return {token: Decimal(value) for token, value in values.items() if re.fullmatch(_DECIMAL, value)}


def mentions(text: str, words: Iterable[str]) -> bool:
    """Whether the text has all of these, negated or not: "cannot log in" mentions "log in"."""
    return all(map(_Answer(text, heed_negation=False).gives, words))


def answer_exact(answer: str, references: Iterable[str]) -> float:
    """1 if the answer is a reference and no more. Punctuation and the way a number is written both count."""
    return float(_spelling(answer) in map(_spelling, references))


def _spelling(text: str) -> list[str]:
    return re.findall(rf"\d+(?:[.,]\d+)*|(?:{LETTER}|{MARK}.)+|\S", lower(fold(text)))


class _Reference:
    def __init__(self, text: str) -> None:
        text = re.sub(_OPENING, "", fold(text).strip())
        self.text = lower(text)
        self.words = Words(self.text)
        tokens, keys = self.words.tokens, self.words.keys
        dated = dates.standard(self.text)
        self.dated = self.words if dated == self.text else Words(dated)
        self.forms = [self.words, *(Words(lower(form)) for form in _other_forms(text) - {text})]
        # Letters that any answer which gives it has: a word with one spelling, less the "s" of a plural.
        plain = [word for word in tokens if re.fullmatch(_PLAIN_WORD, word) and word in keys]
        self.letters = max(plain, key=len, default="").removesuffix("s") if text.isascii() else ""
        self.is_letter = len(keys) == 1 and text.upper() != text.lower()
        self.is_number = len(tokens) == 1 and keys.startswith("(")
        self.is_name = bool(re.search(r"[A-Z]\S* +[A-Z]", text))
        # "user1." is another word, and so is "MP3."
        self.takes_footnote = bool(re.search(r"[A-Z ].*[^\W\d]{3}\Z", text[-60:]))
        self.is_version = keys.endswith(")") and bool(re.search(r"(?:\bv|[A-Z][a-z]*[ -]?)\d+\.\d+\Z", text))
        # An id, a path or a host goes on if what joins its own parts joins it to more.
        self.joints = "" if " " in text else "".join(re.findall(r"(?<=\w)[-./:](?=\w)", text))


def _other_forms(text: str) -> set[str]:
    """A name without its middle initial or accents, or an English noun in the other number."""
    forms = {re.sub(_INITIAL, "", text)}
    if not text.isascii() and re.search(r"[A-Z][a-zÀ-ſ]{3,}", text):
        forms.add(re.sub(r"(?<=[A-Za-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFD", text)))
    # Not names or short words, where an "s" makes another word: Williams, https, news.
    if re.search(r"(?:\b[a-z]{2}| )[a-z]{3,}\Z", text.removesuffix("s")) and not text.endswith("ss"):
        forms.add(text[:-1] if text.endswith("s") else f"{text}s")
    return set(map(fold, forms)) if MARK not in text else {text}


_reference = lru_cache(maxsize=4096)(_Reference)


class _Answer:
    def __init__(self, text: str, heed_negation: bool = True) -> None:
        self._heed_negation = heed_negation
        self._text = fold(text)
        self._lower = lower(self._text)

    def gives(self, text: str) -> bool:
        if self._text.strip() and fold(text) == self._text:  # word for word, which needs no reading
            return True
        reference = _reference(text)
        if not reference.words.tokens:  # punctuation alone
            return bool(reference.text) and reference.text in self._lower
        # Most short answers are settled here, before the costly split into words.
        if reference.text in (self._lower, self._lower.strip().removesuffix(".")):
            return True
        if reference.letters not in self._lower and reference.letters not in self._letters:
            return False
        if reference.is_letter or reference.is_number:
            # The markers of a list are no choice and no number, though a marker alone may be.
            unlisted, markers = re.subn(_LIST_MARKER, "", self._text)
            text = unlisted if markers > 1 else self._text
            text = re.sub(_LETTER_AS_WORD, "word", text) if reference.is_letter else text
            if text != self._text:
                return self._has(Words(lower(text)), reference.words, reference)
        if any(self._has(self._words, form, reference) for form in reference.forms):
            return True
        may_differ = reference.is_name or "(" in reference.dated.keys
        return may_differ and self._has(self._standard, reference.dated, reference)

    @cached_property
    def _letters(self) -> str:
        return "".join(filter(str.isalpha, self._lower))

    @cached_property
    def _words(self) -> Words:
        return Words(self._lower)

    @cached_property
    def _standard(self) -> Words:
        """A second reading, with dates in one form, no middle initials, and lost spaces back: "byAda"."""
        text = re.sub(r"\b([a-z]{2,}+)(?=[A-Z][a-z])", r"\1 ", re.sub(_INITIAL, "", self._text))
        text = dates.standard(lower(text))
        return self._words if text == self._lower else Words(text)

    def _has(self, words: Words, wanted: Words, reference: _Reference) -> bool:
        for first, last in _places(words, wanted):
            tokens, before, after = words.tokens[first : last + 1], words.before(first), words.after(last)
            if (
                _same_breaks(words, first, last, wanted)
                and not _is_part(before, tokens, after, reference)
                and not _is_other_number(before, tokens, after, reference)
                and not (self._heed_negation and _is_negated(before, tokens, after))
            ):
                return True
        return False


def _places(answer: Words, wanted: Words) -> Iterator[tuple[int, int]]:
    """The first and last token of each run that has the wanted keys."""
    at = -1
    while (at := answer.keys.find(wanted.keys, at + 1)) >= 0:
        end = at + len(wanted.keys)
        first, beyond = bisect_left(answer.starts, at), bisect_left(answer.starts, end)
        if answer.starts[first] == at and answer.starts[beyond] == end:
            yield first, beyond - 1


def _same_breaks(answer: Words, first: int, last: int, wanted: Words) -> bool:
    """Whether both break into the same words. "e-mail" is "email", but "not able" is not "notable"."""
    if (answer.tokens[first : last + 1], answer.gaps[first + 1 : last + 1]) == (
        wanted.tokens,
        wanted.gaps[1:-1],
    ):
        return True
    ours, theirs = _breaks(answer, first, last), _breaks(wanted, 0, len(wanted.tokens) - 1)
    for at in ours.keys() ^ theirs.keys():
        token, gap, following = ours.get(at) or theirs[at]
        is_initial = len(token) == 1 and gap.startswith(".")
        if not (gap in ("", "-", ".") or is_initial or (gap, following) == ("'", "s")):
            return False
    return not any(
        re.search(r"[.!?]\s", gap) and (len(token) > 4 or token.isdigit()) and not theirs[at][1].strip()
        for at, (token, gap, _) in ours.items()
        if len(gap) > 1 and at in theirs
    )


def _breaks(words: Words, first: int, last: int) -> dict[int, tuple[str, str, str]]:
    """Each gap within a run, between its two tokens, by its place in the run's keys."""
    return {
        words.starts[at] - words.starts[first]: (words.tokens[at - 1], words.gaps[at], words.tokens[at])
        for at in range(first + 1, last + 1)
    }


def _is_part(before: str, tokens: list[str], after: str, reference: _Reference) -> bool:
    """Whether the tokens are only a piece of a longer word, id or address."""
    left, right = before[-1:] + tokens[0][0], tokens[-1][-1] + after[:1]
    if re.match(_JOINED, left) and not re.search(r"\bv\Z", before):
        return True
    if re.match(_JOINED, right) and not (
        right[1] in _PARTICLES
        or re.match(rf"\d{_UNITS}", right[0] + after)
        or (reference.takes_footnote and re.match(_FOOTNOTE, right[0] + after))
    ):
        return True
    if re.match(r"\d\^\d", right + after[1:2]) and len(tokens[-1]) < 4:  # a power; after a year, a footnote
        return True
    joints = reference.joints + "-.'" * reference.is_letter
    inside = f"[{re.escape(joints)}]"
    return bool(joints and (re.search(rf"[a-z\d]{inside}\Z", before) or re.match(rf"{inside}[a-z\d]", after)))


def _is_negated(before: str, tokens: list[str], after: str) -> bool:
    before, after = before.replace(MARK, ""), after.replace(MARK, "")
    return bool(
        re.search(_NEGATED_BEFORE, before)
        or re.match(_NEGATED_AFTER, after)
        or (re.match(r" (?:not|never)\b(?! only)", after) and re.fullmatch(_AUXILIARY, tokens[-1]))
    )


def _is_other_number(before: str, tokens: list[str], after: str, reference: _Reference) -> bool:
    """Whether a number with the right value means something else here."""
    if reference.is_version or re.search(r"\bv(?:ersion )?\Z", before[-9:]):
        return "." in tokens[-1] and tokens[-1] != reference.words.tokens[-1]  # 3.10 is not 3.1
    if not reference.is_number:
        return False
    if before.endswith("^") or (re.search(r"[^\s:=\[,] ?\[\Z", before) and after.startswith("]")):
        return True  # a footnote
    if re.match(r" \d/\d\b|-(?:half|third|quarter)| and a half", after):
        return True  # 1½
    if tokens == reference.words.tokens:
        return False
    if tokens == ["one"]:
        return bool(
            re.search(r"\b(?:the|this|that|which|any|each|every) \Z", before) or after.startswith(" of ")
        )
    # A lone numeral is part of many Chinese words, such as 一般 and 十分. It counts before a measure word.
    is_numeral = len(tokens[0]) == 1 and bool(re.fullmatch(f"[{UNSPACED}]{{2}}", tokens[0] + after[:1]))
    return is_numeral and (after[0] not in _MEASURES or bool(re.match("分(?![钟鐘])", after)))
