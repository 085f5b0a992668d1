"""Search terms for English, Chinese and codes such as E4012."""

import re
import unicodedata
from functools import lru_cache

from graphs.language import HAN

_RUN = re.compile(rf"([{HAN}]+)|([^\W_{HAN}]+)")
_STOP_WORDS = frozenset(
    """a about am an and are as at be been but by can could did do does for from had has have how i if in into
    is it its me my no not of on or our s should so such t than that the their then there these they this to
    us was we were what when where which who why will with would you your""".split()  # noqa: SIM905
)


def tokenize(text: str) -> list[str]:
    """Words are stemmed. Chinese has no spaces, so each pair of neighbouring characters is a term."""
    terms: list[str] = []
    for han, word in _RUN.findall(unicodedata.normalize("NFKC", text).casefold()):
        if han:
            terms += [han[at : at + 2] for at in range(max(len(han) - 1, 1))]
        elif word not in _STOP_WORDS:
            terms.append(_stem(word))
    return terms


@lru_cache(maxsize=200_000)
def _stem(word: str) -> str:
    import snowballstemmer

    # A stemmer holds the word that it is working on, so threads cannot share one.
    return str(snowballstemmer.stemmer("english").stemWord(word))
