"""Other people's labelled data, which is no part of this repository."""

import os
from pathlib import Path

import pytest

FOLDER = Path(
    os.environ.get("EVALKIT_PUBLIC_DATA") or Path(__file__).parents[2] / "shared" / "data"
).resolve()


def public_data(name):
    """The path of a data set or of a file in one. Without it, the test is skipped."""
    if not (FOLDER / name).exists():
        pytest.skip(f"{name} is not in the folder that EVALKIT_PUBLIC_DATA names")
    return FOLDER / name
