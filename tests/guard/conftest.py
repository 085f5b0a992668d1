import pytest

from tests import fork_supervisors
from tests.guard.kit import Listener


@pytest.fixture
def project(project):
    project.env[fork_supervisors.REAL] = "1"
    return project


@pytest.fixture
def listener():
    with Listener() as server:
        yield server
