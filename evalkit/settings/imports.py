"""Loads the user's code that a `module:attribute` setting names."""

import os
import sys
import traceback
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from types import FrameType
from typing import Any

from evalkit.core.errors import describe, suggest
from evalkit.core.files import shown
from evalkit.settings.checkout import INSTALLED_FOLDERS, put_first_on_path, refuse_stale_copies
from evalkit.settings.site import Site

_LIBRARIES = (Path(__file__).parents[1], Path(traceback.__file__).parent)  # evalkit, and Python's own
_LIBRARY_PREFIXES = tuple(f"{folder}{os.sep}" for folder in _LIBRARIES)
_INSTALLED = f"{os.sep}site-packages{os.sep}"


def module_of(spec: str) -> str:
    return spec.partition(":")[0].removesuffix(".py").removeprefix("./").replace("/", ".")


def import_named(spec: str, role: str, site: Site) -> Any:
    module_name, attributes = module_of(spec), spec.partition(":")[2]
    if not module_name or not attributes:
        raise site.error(f'the {role} "{spec}" is not module:attribute', 'Write it as in "agent:run".')
    if role == "metric":
        require_asserts(f'the metric "{spec}"', site)
    folders = put_first_on_path(site.root)
    try:
        found = import_module(module_name)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        cause = f'the {role} "{spec}" does not import ({describe(error).rstrip(".")}{raised_at(error)})'
        refuse_stale_copies(site, folders)
        places = ", ".join(["the project's root", *(f"{shown(folder)}/" for folder in folders[1:])])
        next_step = (
            f"Make `import {module_name}` work, and set any key it needs. "
            f"Modules are looked for in {places}, and then among the installed packages."
        )
        raise site.error(cause, next_step) from None
    refuse_stale_copies(site, folders)
    for attribute in attributes.split("."):
        if not hasattr(found, attribute):
            public = [name for name in dir(found) if not name.startswith("_")]
            raise site.error(f'the {role} "{spec}" does not exist', suggest(attribute, public))
        found = getattr(found, attribute)
    return found


def require_asserts(what: str, site: Site) -> None:
    """Raise where Python drops `assert` statements, since a check that rests on one could not fail."""
    if sys.flags.optimize:
        cause = f"Python is skipping every `assert`, so {what} could miss a failure"
        raise site.error(cause, "Unset PYTHONOPTIMIZE, and run Python without -O.")


def raised_at(error: BaseException) -> str:
    """The last line of the user's own code that the error passed through, as ", at file:line"."""
    return "".join(f", at {line}" for line in own_lines(traceback.walk_tb(error.__traceback__))[-1:])


def own_lines(frames: Iterable[tuple[FrameType, int]]) -> list[str]:
    """The frames that are the user's, each as file:line."""
    return [f"{name}:{line}" for frame, line in frames if (name := own_file(frame.f_code.co_filename))]


def own_file(filename: str) -> str | None:
    """The path to show for a file of the user's own code. None for any other."""
    if filename.startswith(_LIBRARY_PREFIXES) or _INSTALLED in filename:  # thousands, so no Path is made
        return None
    path = Path(filename)
    installed = not INSTALLED_FOLDERS.isdisjoint(path.parts)
    if not path.is_absolute() or installed or any(map(path.is_relative_to, _LIBRARIES)):
        return None
    return shown(path)
