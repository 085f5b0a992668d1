"""Other people's labelled data, which is no part of this repository."""

import os
from pathlib import Path

import pytest


def public_data(name):
    """The path of a data set or of a file in one. Without it, the test is skipped."""
    folder = os.environ.get("EVALKIT_PUBLIC_DATA")
    if not folder or not Path(folder, name).exists():
        pytest.skip(f"{name} is not in the folder that EVALKIT_PUBLIC_DATA names")
    return Path(folder, name).resolve()
