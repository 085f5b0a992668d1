"""What the released docs promise, pinned in `pins/`. Add to those files at a release, and never take away."""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

from evalkit.cli import COMMANDS, group
from evalkit.graph import START, MemoryCheckpoints, StateGraph, pause

PINS = Path(__file__).with_name("pins")


def pinned(name):
    return (PINS / name).read_text(encoding="utf-8").splitlines()


@pytest.fixture(scope="module")
def unnamed():
    """The objects whose members the docs show, but not their classes."""
    builder = StateGraph(dict).add_node("ask", lambda state: pause("?")).add_edge(START, "ask")
    compiled = builder.compile(MemoryCheckpoints())
    return {"compiled": compiled, "question": compiled.run({}, thread="t").questions[0]}


@pytest.mark.parametrize("line", pinned("names.txt"))
def test_names(line, unnamed):
    """A line gives a name with its parameters, its members or its base class."""
    name, mark, rest = re.fullmatch(r"([\w.]+) ?([(:<]) ?(.*?)\)?", line).groups()
    first, _, member = name.partition(".")
    value = getattr(unnamed[first], member, None) if member and first in unnamed else unnamed.get(name)
    value, words = value or resolve_name(name), rest.split(", ")
    if mark == "(":
        assert [each for each in inspect.signature(value).parameters if each in words] == words
    elif mark == ":":
        assert set(words) <= {*dir(value), *getattr(value, "__dataclass_fields__", ())}
    else:
        assert issubclass(value, resolve_name(rest))


@pytest.mark.parametrize("line", pinned("flags.txt"))
def test_flags(line):
    name, *flags = line.split()
    assert set(flags) <= {flag for each in group.get_command(None, name).params for flag in each.opts}


def key_paths(data, path=""):
    if isinstance(data, list):
        for item in data:
            yield from key_paths(item, f"{path}[]")
    elif isinstance(data, dict):
        for key, item in data.items():
            yield path or ".", key
            is_named_by_user = path.endswith((".metrics", ".usage", ".lang:zh"))
            yield from key_paths(item, f"{path}.{'*' if is_named_by_user else key}")


def test_json_keys(stored):
    """A line is a command, or under it a place in its output with the keys there."""
    stored.edit("agent.py", 'pay(pause("退款？"))', 'pay(pause("退款？") + "!")')
    stored.edit("agent.py", "except ModelError:", "except KeyError:")
    for line in pinned("json.txt"):
        if not line.startswith(" "):
            command, found = line, set(key_paths(stored.run(*line.split(), "--json").json))
            continue
        path, _, keys = line.strip().partition(": ")
        assert {(path, key) for key in keys.split()} <= found, command


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(project, name):
    assert f"Example: evalkit {name}" in project.run(name, "--help", code=0).out


def test_version(project):
    assert project.run("--version", code=0).out.startswith("evalkit, version 0.")
