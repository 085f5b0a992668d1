"""Makes Python import the project's code from its checkout, and never from an installed copy."""

import filecmp
import os
import shlex
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalkit.core.files import shown
from evalkit.settings.site import Site

INSTALLED_FOLDERS = frozenset({"site-packages", "dist-packages"})
_NOT_THE_PROJECTS = {*sys.stdlib_module_names, "__main__", "conftest", "evalkit"}
# The keys under [tool] in pyproject.toml that name source folders.
_DECLARED = (
    "pytest.ini_options.pythonpath",
    "pytest.pythonpath",
    "setuptools.packages.find.where",
    "setuptools.package-dir.",
    "poetry.packages.from",
    "pdm.build.package-dir",
    "uv.build-backend.module-root",
    "maturin.python-source",
)


def put_first_on_path(root: Path) -> list[Path]:
    """Put the project's source folders at the front of `sys.path`, and return them."""
    folders = _source_folders(root)
    first = list(map(str, folders))
    sys.path[:] = [*first, *(entry for entry in sys.path if entry not in first)]
    return folders


def refuse_stale_copies(site: Site, folders: list[Path]) -> None:
    """Raise if one of the project's modules was imported from a copy that differs from the checkout."""
    names = {path.stem for folder in folders for path in folder.iterdir()}
    names -= _NOT_THE_PROJECTS
    compared: set[str] = set()
    for name in sorted(name for name in list(sys.modules) if name.partition(".")[0] in names):
        files = (
            folder / (name.replace(".", "/") + end) for folder in folders for end in ("/__init__.py", ".py")
        )
        own = [file for file in files if file.is_file()]
        if not own or not (loaded := getattr(sys.modules.get(name), "__file__", None)):
            continue
        if Path(loaded).resolve() in map(Path.resolve, own):
            continue
        # A package is compared whole, so its modules need no look of their own.
        if name.rpartition(".")[0] not in compared and _differs(Path(loaded), own[0]):
            raise site.error(
                f'"{name}" was imported from {shown(Path(loaded))}, which is not this checkout\'s '
                f"{shown(own[0])}, so other code would be scored",
                "Start a new Python process. If that is an installed copy, run `pip install -e .` first.",
            )
        compared.add(name)


def git_output(folder: Path, *arguments: str) -> bytes:
    """Empty where the command fails, as outside a repository, and without git."""
    import subprocess

    with suppress(OSError, subprocess.CalledProcessError):
        return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True).stdout
    return b""


def is_under_tests(folder: Path, root: Path) -> bool:
    parts = folder.relative_to(root).parts if folder.is_relative_to(root) else [folder.name]
    return folder.name not in INSTALLED_FOLDERS and ("test" in parts or "tests" in parts)


def _differs(copy: Path, own: Path) -> bool:
    """A package's data files count too, since prompts are often among them."""
    if not copy.is_file():
        return True
    pairs = [(copy, own)]
    if own.name == "__init__.py":
        inside = (path for path in own.parent.rglob("*") if path.suffix != ".pyc")
        pairs += [(copy.parent / path.relative_to(own.parent), path) for path in inside]
    return any(one.is_file() and not filecmp.cmp(one, other, shallow=False) for one, other in pairs)


def _source_folders(root: Path) -> list[Path]:
    """The root, the folders that the project declares, and `src`. Stubs among the tests are left out."""
    pyproject: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        pyproject = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))
    names = [name for key in _DECLARED for name in _texts(pyproject.get("tool"), key.split("."))]
    if files := [path for path in (root / "tox.ini", root / "pytest.ini") if path.exists()]:
        import configparser

        with suppress(configparser.Error, ValueError):
            ini = configparser.ConfigParser(interpolation=None)
            ini.read(files, encoding="utf-8")
            names = [*shlex.split(ini.get("pytest", "pythonpath")), *names]
    # Where `src` is itself the package, its modules could hide libraries of the same name.
    packages = [name.lower().replace("-", "_") for name in _texts(pyproject, ["project", "name"])]
    if not (root / "src/__init__.py").exists() or any((root / "src" / name).is_dir() for name in packages):
        names.append("src")
    folders = (Path(os.path.normpath(root / name)) for name in names)
    found = (folder for folder in folders if folder.is_dir() and not is_under_tests(folder, root))
    return list(dict.fromkeys([root, *found]))


def _texts(value: Any, keys: list[str]) -> Iterator[str]:
    """The strings at this path of keys, through any lists on the way."""
    if isinstance(value, list):
        for item in value:
            yield from _texts(item, keys)
    elif isinstance(value, dict) and keys:
        yield from _texts(value.get(keys[0]), keys[1:])
    elif isinstance(value, str) and not keys:
        yield value
