"""Finds the project's root. Kept light, since every pytest run asks."""

import re
from pathlib import Path

_SECTION = re.compile(rb"^\s*(?:\[+\s*)?tool\s*\.\s*[\"']?evalkit\b", re.MULTILINE)


def settings_files(folder: Path) -> list[Path]:
    own, shared = folder / "evalkit.toml", folder / "pyproject.toml"
    found = [own] if own.is_file() else []
    # Searched as text, so that a pyproject.toml with a slip in it is reported and not passed over.
    if shared.is_file() and _SECTION.search(shared.read_bytes().removeprefix(b"\xef\xbb\xbf")):
        found.append(shared)
    return found


def find_root(start: Path) -> Path | None:
    """The nearest folder at or above `start` that holds settings."""
    return next((folder for folder in (start, *start.parents) if settings_files(folder)), None)
