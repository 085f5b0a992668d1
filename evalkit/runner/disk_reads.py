"""Watches which data files a target reads, since any of them may be a cache that spares it a call."""

import os
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalkit.settings.checkout import INSTALLED_FOLDERS, git_output

_CODE_AND_SETTINGS = (".py", ".pyc", ".toml", ".ini", ".env")
_SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/usr", "/System", sys.prefix, sys.base_prefix)


def watch_reads(root: Path, known: Collection[Path]) -> set[Path]:
    """Return a set that gathers the data files which are read from now on, and were there before.

    It leaves out the `known` files and folders. The watch cannot be removed, so it is for a process that
    ends with the run.
    """
    found: set[Path] = set()
    seen: set[str] = set()
    started, real_stat = time.time(), os.stat
    ignored = [folder for folder in map(Path, _SYSTEM) if not root.is_relative_to(folder)]
    ignored += [Path(__file__).parents[1], *known]

    def note(name: Any) -> None:
        with suppress(OSError, TypeError, ValueError):  # a descriptor, or no such file
            text = os.path.normpath(Path.cwd() / os.fsdecode(name).removeprefix("file:").partition("?")[0])
            if text not in seen and _is_data(path := Path(text), ignored):
                seen.add(text)
                if path.is_file() and real_stat(path).st_mtime < started:
                    found.add(path)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "sqlite3.connect" or (event == "open" and not arguments[2] & os.O_WRONLY):
            note(arguments[0])

    def stat(path: Any, *arguments: Any, **named: Any) -> os.stat_result:
        note(path)  # native code opens its files unseen, but Python often asks first whether they exist
        return real_stat(path, *arguments, **named)

    for supporting in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if real_stat in supporting:
            supporting.add(stat)
    sys.addaudithook(audit)
    os.stat = stat
    return found


def untracked(paths: Collection[Path], root: Path) -> list[Path]:
    """The files that a fresh checkout would lack. Outside a git repository, that is all of them."""
    listed = git_output(root, "ls-files", "-z", ":/") if paths else b""
    tracked = {os.path.normpath(root / os.fsdecode(name)) for name in listed.split(b"\0")}
    return sorted(path for path in paths if str(path) not in tracked)


def _is_data(path: Path, ignored: list[Path]) -> bool:
    return not (
        path.name.endswith(_CODE_AND_SETTINGS)
        or path.name.startswith(".env")
        or path.parent.suffix in (".egg-info", ".dist-info")
        or not INSTALLED_FOLDERS.isdisjoint(path.parts)
        or any(map(path.is_relative_to, ignored))
    )
