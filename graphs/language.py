"""The graphs serve English and Chinese, and their fixed replies follow the user's language."""

import re

HAN = "\u3400-\u4dbf\u4e00-\u9fff"


def in_language_of(message: str, english: str, chinese: str) -> str:
    return chinese if re.search(f"[{HAN}]", message) else english
