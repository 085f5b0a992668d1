"""The lines and words in which two texts differ, found in bounded time."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

# Past this many pairs of differing words or lines, all that lies between the common ends is one change.
MOST_PAIRS = 25_000_000

# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese have no spaces, so each letter counts as a word.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# Accents, vowel signs and the parts of an emoji stay with their letter.
_ATTACHED = (
    "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0e31\u0e34-\u0e3a\u0e47-\u0e4e\u0eb1\u0eb4-\u0ebc\u0ec8-\u0ecd"
    "\u0f71-\u0fbc\u102b-\u103e\u17b4-\u17d3\u3099\u309a\ufe00-\ufe0f\U0001f3fb-\U0001f3ff"
)
_INDIC = "\u0900-\u0963\u0966-\u0dff"
_WORD = (
    rf"\s*+(?:[^\W{_UNSPACED}]|[{_INDIC}])(?:[^\W{_UNSPACED}]|[{_INDIC}{_ATTACHED}]|(?<=\d)[.,](?=\d))*+"
    rf"|\s*+\S(?:[{_ATTACHED}]|\u200d\S)*+|\s+"
)

Stretch = tuple[str, str]  # of the old text and the new one: equal, or changed


@lru_cache(maxsize=256)
def word_diff(old: str, new: str) -> Sequence[Stretch]:
    """Both texts in stretches that are equal or changed. Joined, they give the texts back."""
    found: list[Stretch] = []
    for removed, added in stretches(re.findall(_WORD, old), re.findall(_WORD, new)):
        was, now = "".join(removed), "".join(added)
        if was != now and was[:1] == now[:1] and was[0].isspace():
            found.append((was[0], was[0]))
            was, now = was[1:], now[1:]
        # A word that opened a line has another space before it once words are put in front.
        is_pushed = min(len(removed), len(added)) == 1 and len(removed) != len(added)
        if is_pushed and (word := removed[-1].lstrip()) and word == added[-1].lstrip():
            found += [(was.removesuffix(word), now.removesuffix(word)), (word, word)]
        else:
            found.append((was, now))
    return tuple(found)


def stretches(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[Sequence[str], Sequence[str]]]:
    """Two lists in stretches that are equal or changed, by a longest common subsequence."""
    start, end = 0, 0
    while start < min(len(old), len(new)) and old[start] == new[start]:
        start += 1
    while start + end < min(len(old), len(new)) and old[-1 - end] == new[-1 - end]:
        end += 1
    middle = _common(old[start : len(old) - end], new[start : len(new) - end])
    runs = [[0, 0, start]]
    for at, to, size in [
        *((start + i, start + j, 1) for i, j in middle),
        (len(old) - end, len(new) - end, end),
    ]:
        if (runs[-1][0] + runs[-1][2], runs[-1][1] + runs[-1][2]) == (at, to):
            runs[-1][2] += size
        else:
            runs.append([at, to, size])
    done = (0, 0)
    for at, to, size in runs:
        if done != (at, to):
            yield old[done[0] : at], new[done[1] : to]
        if size:
            yield old[at : at + size], new[to : to + size]
        done = (at + size, to + size)


def _common(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The places of the items that both keep.

    Each row of the usual table is one integer, with a zero bit wherever the common length grows. difflib
    would take cubic time on text that repeats itself, as a model's sometimes does.
    """
    if not new or max(len(old), len(new)) * len(old) > MOST_PAIRS:
        return []
    places: dict[str, int] = {}
    for at, item in enumerate(old):
        places[item] = places.get(item, 0) | 1 << at
    rows = [ones := (1 << len(old)) - 1]
    for item in new:
        matched = rows[-1] & places.get(item, 0)
        rows.append((rows[-1] + matched | rows[-1] - matched) & ones)
    found, at, to = [], len(old), len(new)
    while at and to:
        if old[at - 1] == new[to - 1]:
            at, to = at - 1, to - 1
            found.append((at, to))
        elif rows[to] >> (at - 1) & 1:
            at -= 1
        else:
            to -= 1
    return found[::-1]
