"""The header that says which case a call belongs to."""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

CASE_HEADER = "X-Evalkit-Case"
_WITH_TRIAL = re.compile(r"(.*);trial=([1-9][0-9]{0,3})", re.DOTALL)


class Label(NamedTuple):
    case: str
    trial: int = 0

    def header(self) -> str:
        """Percent-encoded, since many HTTP libraries refuse a header that is not ASCII."""
        encoded = quote(self.case, safe="", errors="backslashreplace")
        return f"{encoded};trial={self.trial + 1}" if self.trial else encoded


def read_label(header: str) -> Label:
    """`header` is as http.server gives it, a character for each byte. Bare UTF-8 is understood too."""
    found = _WITH_TRIAL.fullmatch(header)
    encoded = unquote_to_bytes((found[1] if found else header).encode("latin-1"))
    return Label(encoded.decode(errors="replace"), int(found[2]) - 1 if found else 0)
