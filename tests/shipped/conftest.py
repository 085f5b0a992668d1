import pytest


@pytest.fixture
def copy(project):
    """A copy of the repository's own graphs, gold sets, cassettes and baselines."""
    return project.copy_shipped()
