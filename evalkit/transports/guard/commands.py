"""Child processes in replay: started under the kernel's guard, or else only if in `allow_commands`."""

import os
import re
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from fnmatch import fnmatchcase
from functools import partial, wraps
from pathlib import PureWindowsPath
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakSet

from evalkit.replay.context import find_player
from evalkit.replay.player import Player
from evalkit.transports.guard import cases, kernel
from evalkit.transports.guard.hooks import before, on_audit
from evalkit.transports.guard.refusals import Refusal
from evalkit.transports.imports import when_imported
from evalkit.transports.redirect import redirect

# Each audit event, and where its arguments hold the program and the command line.
_EVENTS = {
    "subprocess.Popen": (0, 1),
    "os.posix_spawn": (0, 1),
    "os.exec": (0, 1),
    "os.spawn": (1, 2),
    "os.startfile": (0, 0),
}
# Libraries run these, and the functions below run others, to learn what system they are on.
_HARMLESS = ("uname", "sysctl", "sw_vers", "lsb_release", "lscpu", "nproc", "getconf")
_PROBES = {
    "platform": ("architecture", "win32_ver", "uname"),
    "uuid": ("getnode",),
    "ctypes.util": ("find_library",),
}
_SHELLS = ("sh", "bash", "dash", "zsh", "cmd")
_FIRST_WORD = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|(\S*))(.*)""", re.DOTALL)
_STARTS_ANOTHER = re.compile(r"[;|`\n(]|(?<![<>])&")

_is_probing = ContextVar("evalkit_probing", default=False)
_workers: "WeakSet[Any]" = WeakSet()  # of multiprocessing, started in a replay


def install() -> None:
    on_audit([*_EVENTS, "os.system"], _audit)
    os.system = _sealed(os.system)
    for module in _PROBES:
        when_imported(module, _patch_probes)
    when_imported("subprocess", _patch_popen)
    when_imported("multiprocessing.context", _patch_workers)
    when_imported("multiprocessing.pool", _patch_pool)
    when_imported("concurrent.futures.process", _patch_executor)


def check(program: Any, arguments: Any = ()) -> None:
    """Raise unless the program may start from this thread."""
    player = find_player()
    if player is None or not cases.is_confined(player) or cases.is_watched_by_kernel():
        return
    name = _name(program, arguments)
    if not _is_allowed(name, player) and not _is_probing.get():
        raise PermissionError(cases.refuse(player, Refusal(None, name)))


def check_shell(line: Any) -> None:
    check("sh", ["sh", "-c", line])


def _is_allowed(name: str, player: Player) -> bool:
    return name in _HARMLESS or any(fnmatchcase(name, _base_name(each)) for each in player.network.commands)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS:
        check(*(arguments[at] for at in _EVENTS[event]))
    else:
        check_shell(arguments[0])


def _name(program: Any, arguments: Any) -> str:
    """The program's name. A shell that is given one plain command goes by that command's."""
    if isinstance(arguments, str):  # on Windows, the whole line
        first, rest = _split(arguments)
        program, arguments = program or first, [first, *(each.strip('"') for each in rest.split(None, 1))]
    name = _base_name(program)
    if name in _SHELLS and len(arguments) == 3 and arguments[1] in ("-c", "/c"):
        line = os.fsdecode(arguments[2])
        first = _split(line)[0]
        return name if _STARTS_ANOTHER.search(line) or "=" in first else _base_name(first)
    return name


def _split(line: str) -> tuple[str, str]:
    found = _FIRST_WORD.match(line)
    assert found is not None
    return found[1] or found[2] or found[3] or "", found[4]


def _base_name(program: Any) -> str:
    """Without its folder, `.exe`, or Python's version, so that one setting serves every machine."""
    name = re.sub(r"(?i)\.exe$", "", PureWindowsPath(os.fsdecode(program)).name)
    return re.sub(r"^python[\d.]*t?$", "python", name)


def _patch_probes(module: ModuleType) -> None:
    for name in _PROBES[module.__name__]:
        if isinstance(function := getattr(module, name, None), FunctionType):
            redirect(function, _probe)  # a library may have imported it by name already


def _probe(original: FunctionType, args: Any, kwargs: Any) -> Any:
    token = _is_probing.set(True)
    try:
        return original(*args, **kwargs)
    finally:
        _is_probing.reset(token)


def _sealed(start: Callable[..., Any]) -> Callable[..., Any]:
    """Start the child from a sealed thread, so that it inherits a filter that this thread may not have."""

    @wraps(start)
    def sealed_start(*arguments: Any, **named: Any) -> Any:
        job = partial(start, *arguments, **named)
        return kernel.run_sealed(job) if cases.is_confined(find_player()) else job()

    return sealed_start


def _patch_popen(module: ModuleType) -> None:
    start = _sealed(module.Popen.__init__)

    @wraps(start)
    def __init__(child: Any, *arguments: Any, **named: Any) -> None:
        start(child, *arguments, **named)
        if (player := find_player()) is not None and cases.is_confined(player):
            cases.note_child(player, child.pid)

    module.Popen.__init__ = __init__


def _patch_workers(module: ModuleType) -> None:
    """A spawned worker is a new Python with none of these checks. A forked one keeps them."""
    spawn = module.SpawnProcess._Popen

    def checked_spawn(process: Any) -> Any:
        check("python")
        return spawn(process)

    def patch(kind: Any, in_replay: Callable[[Any], Any]) -> None:
        original = kind._Popen

        def start(process: Any) -> Any:
            if not cases.is_confined(find_player()):
                return original(process)
            _workers.add(process)
            return in_replay(process)

        kind._Popen = staticmethod(start)

    patch(module.SpawnProcess, _sealed(checked_spawn))
    if hasattr(module, "ForkProcess"):
        patch(module.ForkProcess, module.ForkProcess._Popen)
        # A fork server outlives the run, and may be older than it.
        patch(module.ForkServerProcess, _sealed(checked_spawn))


def _patch_pool(module: ModuleType) -> None:
    before(module.Pool, "_check_running", lambda pool: _check_workers(pool._pool))


def _patch_executor(module: ModuleType) -> None:
    def check_workers(executor: Any, /, *_: Any, **__: Any) -> None:
        _check_workers(dict(executor._processes or {}).values())

    before(module.ProcessPoolExecutor, "submit", check_workers)


def _check_workers(workers: Iterable[Any]) -> None:
    """Nothing watches a worker that evalkit's caller started, or an earlier `record` in its process."""
    player = find_player()
    if player is None or not cases.is_only_replaying() or _is_allowed("python", player):
        return
    if any(
        hasattr(each, "pid") and each not in _workers for each in list(workers)
    ):  # a ThreadPool's have none
        raise PermissionError(cases.refuse(player, Refusal(None, "python", is_older=True)))
