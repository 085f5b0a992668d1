"""Makes users' and models' text safe to print."""

import re

# Control characters could redraw the screen, and direction overrides could reorder it.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# CI runners obey lines that start like this.
_CI_COMMAND = re.compile(r"^(\s*:)(?=:)|(#)(?=#(?:vso|teamcity)?\[)", re.MULTILINE)


def printable(text: str) -> str:
    escaped = _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    return _CI_COMMAND.sub(r"\1\2 ", escaped)


def one_line(text: str) -> str:
    return printable(text.replace("\n", "\\n"))
