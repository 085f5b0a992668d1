"""The code that is scored is the checkout's own, whatever copy of it is installed."""

import pytest

from tests.agents import ASKING, configure, routed

GOOD, WORSE = (f"def run(text): return {route!r}" for route in "ab")


def installed_then_broken(project, folder="src", target="shop.agent:run"):
    """The installed copy is the accepted code, and the checkout has got worse since."""
    for place in (folder, "../site-packages"):
        project.write(f"{place}/shop/__init__.py", "")
        project.write(f"{place}/shop/agent.py", GOOD)
    project.write("app.py", "from shop.agent import run")
    project.env["PYTHONPATH"] = str(project.root.parent / "site-packages")
    project.goldset("routing", [routed("one")])
    configure(project, target=target)
    project.run("accept", code=0)
    project.write(f"{folder}/shop/agent.py", WORSE)


@pytest.mark.parametrize("target", ["shop.agent:run", "app:run"])
def test_a_src_layout_needs_no_setting(project, target):
    installed_then_broken(project, target=target)
    project.run("score", code=1)
    assert "FAILED goldsets/routing.jsonl::verdict" in project.pytest().out


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pyproject.toml", "[tool.pytest.ini_options]\npythonpath = ['tests', 'lib']"),
        ("pyproject.toml", "[tool.setuptools.packages.find]\nwhere = ['lib']"),
        ("pyproject.toml", "[tool.setuptools]\npackage-dir = {'' = 'lib'}"),
        ("pyproject.toml", "[tool.poetry]\npackages = [{include = 'shop', from = 'lib'}]"),
        ("pytest.ini", "[pytest]\npythonpath = tests lib"),
    ],
)
def test_a_declared_folder_comes_before_a_stub_and_an_installed_copy(project, file, text):
    installed_then_broken(project, "lib")
    project.write("tests/shop.py", "")
    project.write(file, text)
    project.run("score", code=1)


def test_prune_and_record_replay_the_checkout(project, model):
    installed_then_broken(project)
    project.write("src/shop/agent.py", ASKING)
    project.run("record")
    assert len(model.requests) == 1
    assert "Nothing to prune" in project.run("prune", code=0).out


def test_a_src_that_is_the_package_hides_no_library(project):
    project.write("src/__init__.py", "")
    project.write("src/openai.py", "raise ImportError('the library was meant')")
    project.write(
        "src/agent.py", "from importlib.util import find_spec\nrun = lambda _: find_spec('openai').parent"
    )
    project.goldset("routing", [routed("one", "openai")])
    configure(project, gate="min = { routing_accuracy = 1 }", target="src.agent:run")
    project.run("accept", code=0)
    project.run("score", code=0)


@pytest.mark.parametrize("target", ["None", "shop.agent.run"])
def test_a_copy_that_is_already_imported_is_scored_only_if_it_is_the_same(project, target):
    installed_then_broken(project)
    script = (
        f"import evalkit, shop.agent; v = evalkit.score(target={target}).to_json(); print(v['verdict'], v)"
    )
    out = project.forked("-c", script).out
    assert (out.split()[0], "src/shop" in out) == ("invalid", True)
    project.write("src/shop/agent.py", GOOD)
    assert project.forked("-c", script).out.split()[0] == "pass"
    project.write("src/shop/prompt.txt", "new")
    project.write("../site-packages/shop/prompt.txt", "old")
    assert project.forked("-c", script).out.split()[0] == "invalid"


def test_an_import_error_says_where_it_looked(project):
    project.write("src/shop.py", GOOD)
    project.goldset("routing", [routed("one")])
    configure(project, target="shpo:run")
    assert "looked for in the project's root, src/, and then" in project.run("score", code=2).text
