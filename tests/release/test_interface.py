"""The public interface, pinned in `pins/`. A release may add to those files, and never takes away."""

import dataclasses
import inspect
from importlib import import_module
from pathlib import Path

import pytest

from evalkit.cli import COMMANDS, group

PINS = Path(__file__).with_name("pins")
JSON_COMMANDS = [
    "score",
    "record --dry-run",
    "compare run.jsonl run.jsonl",
    "coverage desk",
    "calibrate labelled.jsonl",
    "pairwise labelled.jsonl labelled.jsonl --metric judge:accuracy",
    "stress desk --budget 5",
    "stress desk --inputs",
    "report",
]


def assert_pinned(name, lines, tmp_path):
    current = tmp_path / name
    current.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    pinned, found = (path.read_text(encoding="utf-8").splitlines() for path in (PINS / name, current))
    assert found == pinned, f"If this only adds, and on purpose, copy {current} to {PINS / name}"


def signature(function):
    """Names, kinds and order, and which have defaults."""
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self" and not each.name.startswith("_")
    ]
    return str(inspect.Signature(bare)).replace("Ellipsis", "...")


def described(name, value):
    if not inspect.isclass(value):
        yield name + (signature(value) if callable(value) else "")
        return
    own = [each for each in value.__mro__ if each.__module__.startswith("evalkit")]
    bases = f" < {', '.join(each.__name__ for each in value.__bases__)}"
    yield name + (bases if issubclass(value, Exception) else signature(value))
    fields = [each.name for each in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    for member in sorted({*fields, *(member for each in own for member in vars(each))}):
        if not member.startswith("_"):
            found = getattr(value, member, None)
            yield f"{name}.{member}" + (signature(found) if inspect.isfunction(found) else "")


def test_names(tmp_path):
    modules = map(import_module, ("evalkit", "evalkit.graph", "evalkit.strategies"))
    names = [(f"{each.__name__}.{name}", getattr(each, name)) for each in modules for name in each.__all__]
    assert_pinned("names.txt", [line for pair in names for line in described(*pair)], tmp_path)


def test_flags(tmp_path):
    lines = []
    for name in COMMANDS:
        flags = sorted(flag for each in group.get_command(None, name).params for flag in each.opts)
        lines.append(" ".join([name, *(flag for flag in flags if flag.startswith("-"))]))
    assert_pinned("flags.txt", lines, tmp_path)


def key_paths(data, path=""):
    if isinstance(data, list):
        for item in data:
            yield from key_paths(item, f"{path}[]")
    elif isinstance(data, dict) and data:
        yield f"{path or '.'}: {' '.join(sorted(data))}"
        for key, item in data.items():
            is_named_by_user = path.endswith((".metrics", ".usage", ".lang:zh"))
            yield from key_paths(item, f"{path}.{'*' if is_named_by_user else key}")


def test_json_keys(stored, tmp_path):
    stored.edit("agent.py", 'pay(pause("退款？"))', 'pay(pause("退款？") + "!")')
    stored.edit("agent.py", "except ModelError:", "except KeyError:")
    lines, scored = [], set(key_paths(stored.run("score", "--json").json))
    for command in JSON_COMMANDS:
        found = set(key_paths(stored.run(*command.split(), "--json").json))
        lines += [command, *(f"  {line}" for line in sorted(found if command == "score" else found - scored))]
    assert_pinned("json.txt", lines, tmp_path)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(project, name):
    assert f"Example: evalkit {name}" in project.run(name, "--help", code=0).out


def test_version(project):
    assert project.run("--version", code=0).out.startswith("evalkit, version 0.")
