"""Finds how an existing project is laid out, and how CI should install it."""

import re
import shlex
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalkit.core.errors import bad_input
from evalkit.core.files import read_text, shown
from evalkit.providers.fields import pick
from evalkit.settings.checkout import git_output

_SIGNS = ("pyproject.toml", "setup.cfg", "requirements*", "Pipfile", "package.json", "*.py", "src", "*/*.py")
_REQUIREMENTS = (
    "requirements.txt",
    "requirements/base.txt",
    "requirements/prod.txt",
    "requirements/main.txt",
)
_EVALKIT = re.compile(r"^[^#\n]*graph[-_.]evalkit", re.IGNORECASE | re.MULTILINE)
_LOWEST_PYTHON = re.compile(r"(?:^|[>~^]=?|==|cpython[-@])\s*3\.(\d{1,2})", re.MULTILINE)
_OLDEST, _USUAL = 11, 12


@dataclass(frozen=True)
class Layout:
    repository: Path  # where .github belongs
    subfolder: str = ""  # the project's path from there
    branch: str = "main"
    python: str = f"3.{_USUAL}"
    install: tuple[str, ...] = ()  # commands
    runner: str = ""  # what precedes a command, to run it in the project's environment
    pip: str = "pip"  # what installs a package there
    has_evalkit: bool = False  # among its own requirements


def is_project(folder: Path) -> bool:
    """The starter's own agent does not count, so that an interrupted `init` can be repeated."""
    found = (path for sign in _SIGNS for path in folder.glob(sign))
    return any(path != folder / "starter_agent.py" for path in found)


def find_layout(folder: Path) -> Layout:
    here = folder.resolve()
    top = Path(_git(here, "rev-parse", "--show-toplevel") or here).resolve()
    upwards = [each for each in (here, *here.parents) if each.is_relative_to(top)] or [here]
    pyproject = _pyproject(here)
    return Layout(
        upwards[-1] if len(upwards) > 1 else folder,
        "/".join(here.relative_to(upwards[-1]).parts),
        default_branch(here),
        _python(upwards, pyproject),
        **_installer(upwards, pyproject),
    )


def default_branch(folder: Path) -> str:
    if remote := _git(folder, "symbolic-ref", "--short", "refs/remotes/origin/HEAD"):
        return remote.removeprefix("origin/")
    names = _git(folder, "for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes").split()
    usual = (name for name in ("main", "master", "trunk") if name in names or f"origin/{name}" in names)
    return next(usual, None) or _git(folder, "symbolic-ref", "--short", "HEAD") or "main"


def _git(folder: Path, *arguments: str) -> str:
    return git_output(folder, *arguments).decode(errors="replace").rstrip("\r\n")


def _pyproject(folder: Path) -> dict[str, Any]:
    path = folder / "pyproject.toml"
    try:
        return tomllib.loads(read_text(path, "Save it as UTF-8.")) if path.is_file() else {}
    except (ValueError, RecursionError) as error:
        raise bad_input(shown(path), f"not valid TOML ({error})", "Correct that line.") from None


def _ascii(path: Path) -> str:
    """Enough to search a file in any encoding, such as the UTF-16 that PowerShell saves `pip freeze` in."""
    return path.read_bytes().replace(b"\0", b"").decode("ascii", "ignore") if path.is_file() else ""


def _python(upwards: list[Path], pyproject: dict[str, Any]) -> str:
    """The pinned version, or else the lowest allowed, but none that is too old for evalkit."""
    texts = [
        *(_ascii(folder / ".python-version") for folder in upwards),
        pick(pyproject, str, "project", "requires-python"),
        pick(pyproject, str, "tool", "poetry", "dependencies", "python"),
    ]
    found = next(filter(None, (_LOWEST_PYTHON.search(text or "") for text in texts)), None)
    return f"3.{max(int(found[1]), _OLDEST) if found else _USUAL}"


def _installer(upwards: list[Path], pyproject: dict[str, Any]) -> dict[str, Any]:
    folder = upwards[0]

    def naming_evalkit(*keys: str) -> list[str]:
        tables = pick(pyproject, dict, *keys) or {}
        return [shlex.quote(name) for name in tables if _EVALKIT.search(str(tables[name]))][:1]

    extra, group = naming_evalkit("project", "optional-dependencies"), naming_evalkit("dependency-groups")
    poetry = pick(pyproject, dict, "tool", "poetry") or {}
    own = [pick(pyproject, list, "project", "dependencies"), poetry.get("dependencies")]
    has_evalkit = bool(extra or group or _EVALKIT.search(str(own)))
    chosen = "".join([*(f" --extra {name}" for name in extra), *(f" --group {name}" for name in group)])
    workspaces = (
        each for each in upwards if each == folder or "tool.uv.workspace" in _ascii(each / "pyproject.toml")
    )
    is_locked = any((each / "uv.lock").is_file() for each in workspaces)
    is_poetry = (folder / "poetry.lock").is_file() or bool(poetry)
    if pyproject and (is_locked or (pick(pyproject, dict, "tool", "uv") is not None and not is_poetry)):
        install = ["pip install uv", f"uv sync{' --locked' * is_locked}{chosen}"]
        return {
            "install": tuple(install),
            "runner": "uv run --no-sync ",
            "pip": "uv pip",
            "has_evalkit": has_evalkit,
        }
    if is_poetry:
        group += naming_evalkit("tool", "poetry", "group")
        chosen = "".join([*(f" --extras {name}" for name in extra), *(f" --with {name}" for name in group)])
        name = re.sub(
            r"[-.]", "_", str(poetry.get("name") or pick(pyproject, str, "project", "name")).lower()
        )
        is_package = "packages" in poetry or (folder / name).is_dir() or (folder / "src" / name).is_dir()
        install = [
            "pipx install poetry",
            "poetry env use python",
            f"poetry install{' --no-root' * (not is_package)}{chosen}",
        ]
        has_evalkit = has_evalkit or bool(group)
        return {
            "install": tuple(install),
            "runner": "poetry run ",
            "pip": "poetry run pip",
            "has_evalkit": has_evalkit,
        }
    every = sorted([*folder.glob("requirements*.txt"), *folder.glob("requirements/*.txt")])
    with_evalkit = [path for path in every if _EVALKIT.search(_ascii(path))][:1]
    usual = [folder / name for name in _REQUIREMENTS if folder / name in every]
    files = dict.fromkeys([*(usual or every[:1]), *with_evalkit])
    install = [f"pip install -r {shlex.quote(path.relative_to(folder).as_posix())}" for path in files]
    if (folder / "setup.py").is_file() or ("project" in pyproject and "build-system" in pyproject):
        install += [f'pip install -e ".[{extra[0]}]"' if extra else "pip install -e ."]
        install += ["pip install --upgrade pip", f"pip install --group {group[0]}"] if group else []
    elif "project" in pyproject:
        # It is no package, and setuptools would refuse to build one beside goldsets/ and cassettes/.
        install += ["pip install uv", f"uv pip install --system -r pyproject.toml{chosen}"]
    else:
        has_evalkit = False
    return {"install": tuple(install), "has_evalkit": has_evalkit or bool(with_evalkit)}
