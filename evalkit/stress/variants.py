"""Changes to an input that should change nothing."""

import re
from collections.abc import Callable

# Case, spacing and punctuation do matter in these.
_VERBATIM = re.compile(r"(```.*?(?:```|\Z)|`[^`\n]*`|\w{1,20}://\S+)", re.DOTALL)
_WIDE = str.maketrans("?!,:;().", "？！，：；（）。")
_NARROW = {wide: chr(narrow) for narrow, wide in _WIDE.items()}
# Not inside a number or a name, such as 3.5, 10:30 or main.py.
_PUNCTUATION = re.compile(r"[?!()]|[,:;.](?![0-9A-Za-z])")
_CHINESE = re.compile("[\u4e00-\u9fff]")


def _in_prose(change: Callable[[str], str]) -> Callable[[str], str]:
    return lambda text: "".join(
        part if at % 2 else change(part) for at, part in enumerate(_VERBATIM.split(text))
    )


VARIANTS: dict[str, Callable[[str], str]] = {
    "lower_case": _in_prose(str.lower),
    "upper_case": _in_prose(str.upper),
    "padded": lambda text: f" {text} \n",
    "double_spaces": _in_prose(lambda text: re.sub(r"(?<=\S) (?=\S)", "  ", text)),
    "full_width": _in_prose(lambda text: _PUNCTUATION.sub(lambda mark: mark[0].translate(_WIDE), text)),
    "half_width": _in_prose(lambda text: text.translate(_NARROW)),
    "greeting": lambda text: ("你好，" if _CHINESE.search(text) else "Hello, ") + text,
}
