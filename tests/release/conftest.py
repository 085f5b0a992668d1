import shutil
from pathlib import Path

import pytest


@pytest.fixture
def stored(project):
    """A copy of a project that holds a sample of every file in format 1. The samples are never remade."""
    shutil.copytree(Path(__file__).with_name("stored") / "format-1", project.root, dirs_exist_ok=True)
    return project
