import gc
import os
import signal
import ssl
import sys

import pytest

from tests import forking
from tests.fake_model import FakeModel
from tests.project import Project, fork_servers, servers_for

# A job started in the background ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# The gate is stricter where CI is set. The tests that mean that set it themselves.
os.environ.pop("CI", None)
# Without bytecode, each worker would rewrite every test file, and each new process would compile evalkit.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
pytest.register_assert_rewrite("tests.sdks.desk")
# Each HTTP client would parse a whole file of certificates. A folder of them is read only as needed.
if "SSL_CERT_DIR" in os.environ or "SSL_CERT_FILE" not in os.environ:
    os.environ.pop("SSL_CERT_FILE", None)
    os.environ.setdefault("SSL_CERT_DIR", ssl.get_default_verify_paths().openssl_capath)


# These take longest, so they start first, and no worker is left alone with one at the end.
_SLOWEST = ("truth/", "stress/test_planted", "scale/test_ray", "observed_tools", "plugin/", "robustness/")


def pytest_configure(config):
    config.addinivalue_line("markers", "in_process(is_so=True): `project.run` uses this process, not a fork")
    if hasattr(os, "fork"):
        fork_servers()  # before the workers start, which then share them


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported here lives to the end, and the garbage collector need not keep searching it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not any(each in item.nodeid for each in _SLOWEST))


@pytest.hookimpl(optionalhook=True, wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since many tests wait for a timeout or a server."""
    return (yield) + 1


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Keep a file's tests on one worker, so that what they share is built once."""
    from xdist.scheduler import LoadFileScheduling

    config.option.loadscopereorder = False  # it would start with the files that have most tests
    return LoadFileScheduling(config, log)


@pytest.fixture
def project(tmp_path, request):
    """An empty folder in which to build a user's project and run commands."""
    mark = request.node.get_closest_marker("in_process")
    if is_in_process := mark is not None and mark.args != (False,):
        request.getfixturevalue("forked_helpers")
    return Project(tmp_path / "project", is_in_process)


@pytest.fixture
def forked_helpers(monkeypatch):
    """For commands that run in this process: those that evalkit starts for itself are forks."""
    from evalkit.runner import isolation

    monkeypatch.setattr(isolation, "_START", forking.helper_code(servers_for("")[1], isolation._START))


@pytest.fixture
def model(project):
    """An OpenAI-compatible server on loopback, which the project's commands are pointed at."""
    with FakeModel() as server:
        project.env |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": server.key}
        yield server
