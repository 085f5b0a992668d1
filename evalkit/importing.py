"""Loads the user's code that a `module:attribute` setting names."""

import sys
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any

from evalkit.errors import describe, suggest
from evalkit.files import shown
from evalkit.settings.suite import Suite

INSTALLED_FOLDERS = frozenset({"site-packages", "dist-packages"})
_LIBRARIES = (Path(__file__).parent, Path(traceback.__file__).parent)  # evalkit, and Python's own


def module_of(spec: str) -> str:
    return spec.partition(":")[0].removesuffix(".py").removeprefix("./").replace("/", ".")


def import_named(spec: str, role: str, suite: Suite) -> Any:
    module_name, attributes = module_of(spec), spec.partition(":")[2]
    if not module_name or not attributes:
        raise suite.error(f'the {role} "{spec}" is not module:attribute', 'Write it as in "agent:run".')
    sys.path[:] = [str(suite.root), *(entry for entry in sys.path if entry != str(suite.root))]
    try:
        found = import_module(module_name)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        cause = f'the {role} "{spec}" does not import ({describe(error).rstrip(".")}{raised_at(error)})'
        next_step = f"Make `import {module_name}` work from the project's root, and set any key it needs."
        raise suite.error(cause, next_step) from None
    for attribute in attributes.split("."):
        if not hasattr(found, attribute):
            public = [name for name in dir(found) if not name.startswith("_")]
            raise suite.error(f'the {role} "{spec}" does not exist', suggest(attribute, public))
        found = getattr(found, attribute)
    return found


def raised_at(error: BaseException) -> str:
    """The last line of the user's own code that the error passed through, as ", at file:line"."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if name := own_file(frame.f_code.co_filename):
            return f", at {name}:{line}"
    return ""


def own_file(filename: str) -> str | None:
    """The path to show for a file of the user's own code. None for any other."""
    path = Path(filename)
    installed = not INSTALLED_FOLDERS.isdisjoint(path.parts)
    if not path.is_absolute() or installed or any(map(path.is_relative_to, _LIBRARIES)):
        return None
    return shown(path)
