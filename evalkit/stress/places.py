"""Where in the user's own code something happened."""

import traceback
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import FrameType

from evalkit.files import shown

_LIBRARIES = (Path(__file__).parent.parent, Path(traceback.__file__).parent)


def lines_in(frames: Iterable[tuple[FrameType, int]]) -> list[str]:
    """The frames that are the user's, each as file:line."""
    return [f"{name}:{line}" for frame, line in frames if (name := _own(frame.f_code.co_filename))]


def callers_of(frame: FrameType | None) -> list[str]:
    """Innermost first."""
    return lines_in(traceback.walk_stack(frame)) if frame else []


@cache
def _own(filename: str) -> str | None:
    path = Path(filename)
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    if not path.is_absolute() or installed or any(map(path.is_relative_to, _LIBRARIES)):
        return None
    return shown(path)
