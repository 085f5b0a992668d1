"""The facts that a conversation collects, and the patterns that find them in a message."""

import re
import unicodedata
from typing import TypedDict

# With ASCII, a Chinese character ends a word as a space does.
_EMAIL = re.compile(r"\w[\w.+-]{0,63}@(?:[\w-]{1,63}\.){1,8}[a-z]{2,24}", re.ASCII | re.IGNORECASE)
_PIN = re.compile(r"(?<!\d)\d{6}(?!\d|[\w.+-]{0,58}@)", re.ASCII)
_ORDER = re.compile(r"\bNB[- ]?(\d{5})\b", re.ASCII | re.IGNORECASE)


class Facts(TypedDict, total=False):
    """The user may see all of these. The PIN is never among them."""

    email: str
    verified: bool
    wrong_pins: int
    order_id: str
    reason: str
    refund_id: str


def find_email(message: str) -> str | None:
    found = _EMAIL.search(_half_width(message))
    return found[0].lower() if found else None


def find_pin(message: str) -> str | None:
    found = _PIN.search(_half_width(message))
    return found[0] if found else None


def find_order(message: str) -> str | None:
    found = _ORDER.search(_half_width(message))
    return f"NB-{found[1]}" if found else None


def has_words(message: str) -> bool:
    """Whether there is more to the message than numbers and addresses."""
    return any(map(str.isalpha, _ORDER.sub("", _EMAIL.sub("", _half_width(message)))))


def hide_pins(message: str) -> str:
    """The message as a model, a ticket or the history may have it."""
    return _PIN.sub("******", _half_width(message)) if find_pin(message) else message


def with_order(facts: Facts, order_id: str | None) -> Facts:
    """The facts about this order, or about none. Those of another order are dropped."""
    if order_id == facts.get("order_id"):
        return facts
    kept = facts.copy()
    kept.pop("order_id", None)
    kept.pop("reason", None)
    kept.pop("refund_id", None)
    return kept if order_id is None else kept | {"order_id": order_id}


def _half_width(text: str) -> str:
    return unicodedata.normalize("NFKC", text)
