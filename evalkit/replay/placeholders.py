"""Stand-in keys, since SDKs refuse to work without one even when nothing is sent."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PLACEHOLDER = "evalkit-replay-needs-no-key-0"
_ADDRESS = re.compile(rb'"base_url": "[^"]*",\s*"path": "[^"]*"')
# An agent may choose its provider by the keys that are set, so these need a recording that points to them.
_SIGNS = {
    "ANTHROPIC_API_KEY": b'"path": "/messages',
    "AZURE_OPENAI_API_KEY": b"api-version=",
    "DEEPSEEK_API_KEY": b"api.deepseek.com",
    "GROQ_API_KEY": b"api.groq.com",
    "MISTRAL_API_KEY": b"api.mistral.ai",
    "OPENROUTER_API_KEY": b"openrouter.ai",
}


@contextmanager
def placeholder_keys(cassettes: Path) -> Iterator[None]:
    addresses = b"\n".join(_recorded_addresses(cassettes))
    wanted = ["OPENAI_API_KEY", *(name for name, sign in _SIGNS.items() if sign in addresses)]
    # CI sets a secret that it withholds, as from a fork, to empty text.
    absent = {name: os.environ.get(name) for name in wanted if not os.environ.get(name)}
    os.environ.update(dict.fromkeys(absent, PLACEHOLDER))
    try:
        yield
    finally:
        for name, before in absent.items():
            if os.environ.get(name) != PLACEHOLDER:
                continue
            if before is None:
                del os.environ[name]
            else:
                os.environ[name] = before


def _recorded_addresses(cassettes: Path) -> set[bytes]:
    found: set[bytes] = set()
    for path in cassettes.glob("*.json"):
        with suppress(OSError), path.open("rb") as file:  # whoever plays it reports what is wrong with it
            while block := file.read(1 << 24):
                found.update(_ADDRESS.findall(block))
    return found
