"""Which `@tool`s are a target's own, so that one is known to be observed in a case where it never runs.

Suites share a process, so a tool belongs to its module, and a target has the tools of the modules that it
uses. Those follow from the modules' variables and imports, and from the code that a case is seen to run,
never from which suite imported a module first. Any other tool counts when the model asks for it.
"""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextvars import ContextVar
from functools import cache, cached_property, partial
from importlib.machinery import SourceFileLoader
from inspect import unwrap
from itertools import accumulate, islice, repeat
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from evalkit.core.trace import Observed, current_step
from evalkit.settings.imports import own_file
from evalkit.tracing.spans import declare

_DEPTH, _WIDTH = 3, 500  # how far tables of functions are read

ever_defined: set[str] = set()  # in this process. A tool that is not among them cannot be held.
_by_module: WeakKeyDictionary[ModuleType, set[str]] = WeakKeyDictionary()
_bodies: WeakSet[CodeType] = WeakSet()  # of the tools
_own_file = cache(own_file)


class OwnTools:
    """The tools of one target. `is_agent` says whether a value is a framework's agent."""

    def __init__(self, is_agent: Callable[[object], bool]) -> None:
        self.made: set[str] = set()  # in its cases, or listed to it by an MCP server
        self.held: set[str] = set()  # the functions that `recorded_tools` names
        self.watch: Callable[[Collection[str]], None] = lambda names: None  # told of each before it counts
        self._is_agent = is_agent
        self._target: object = None
        self._package = ""
        self._tools: dict[frozenset[ModuleType], frozenset[str]] = {}

    def settle(self, target: object, module: str | None) -> None:
        """Call it once the target is imported, with the name of its module if a setting gave one."""
        self._target, self._package = _module(module) or target, (module or "").partition(".")[0]
        if home := _module(module):  # a second suite with this target will not import it again
            _by_module.setdefault(home, set()).update(self.made)

    @cached_property
    def _roots(self) -> frozenset[ModuleType]:
        return modules_of([self._target], self._is_agent)

    @cached_property
    def modules(self) -> list[ModuleType]:
        """Those that the target uses."""
        return self._used_by(self._roots)

    def names(self) -> frozenset[str]:
        if made := frozenset(self.made):
            self.watch(made)
        return made.union(self.held, self.tools_in(frozenset()) if ever_defined else ())

    def tools_in(self, roots: frozenset[ModuleType]) -> frozenset[str]:
        """The tools of these modules and the target's, and of those that they use."""
        if roots not in self._tools:
            modules = self._used_by(roots | self._roots)
            names = frozenset[str]().union(*(_by_module.get(each, ()) for each in modules))
            held = (value for each in filter(self.is_own, modules) for _, value in variables(each))
            functions = [each for each in held if type(each) is FunctionType]
            # After `traced = tool(refund)`, the tool is in no module but the one that holds it.
            names |= {vars(each)["evalkit_tool"] for each in functions if "evalkit_tool" in vars(each)}
            # A plain function inside another cannot be watched, so its name is never sure to mean the tool.
            codes = (getattr(unwrap(each), "__code__", None) for each in functions)
            names -= {name for code in codes if code and _own_file(code.co_filename) for name in _inner(code)}
            self.watch(names)
            self._tools[roots] = names
        return self._tools[roots]

    def is_own(self, module: ModuleType) -> bool:
        """Whether it is the project's, or in the target's package, which may be installed."""
        return _is_projects(module) or str(vars(module).get("__name__")).partition(".")[0] == self._package

    def _used_by(self, roots: frozenset[ModuleType]) -> list[ModuleType]:
        used = list(roots)
        for module in used:
            if self.is_own(module):
                # A package is given each submodule that anyone imports, so only an import statement tells.
                inside = f"{vars(module).get('__name__')}."
                values = (
                    value for name, value in _named(module) if value is not sys.modules.get(inside + name)
                )
                used += modules_of(values, self._is_agent).union(_submodules(module)).difference(used)
        return used


current_tools: ContextVar[OwnTools | None] = ContextVar("evalkit_own_tools", default=None)


def define_tool(name: str, function: Any) -> None:
    """Note a tool that gets a span whenever it runs. An MCP server's has no `function`."""
    ever_defined.add(name)
    if isinstance(body := unwrap(function), FunctionType):
        _bodies.add(body.__code__)
    own, module = current_tools.get(), _module(getattr(function, "__module__", None))
    is_bare = module is None or has_plain_name(function)  # those who import it may call it past the tool
    is_passing = is_bare or "<locals>" in getattr(function, "__qualname__", "")
    if own and (function is None or (is_passing and current_step.get() is not None)):
        own.watch([name])
        own.made.add(name)
        declare(Observed(tools=frozenset([name])))
    elif module and not is_bare:
        _by_module.setdefault(module, set()).add(name)


def declare_modules(modules: Callable[[], frozenset[ModuleType]]) -> None:
    """Say that the case is running these modules' code, which makes their tools the target's too."""
    own = current_tools.get()
    if own and ever_defined and current_step.get() is not None and (names := own.tools_in(modules())):
        declare(Observed(tools=names))


def has_plain_name(function: Any) -> bool:
    """Whether its module holds the bare function under its own name, which a decorator would have taken."""
    module = _module(getattr(function, "__module__", None))
    name = getattr(function, "__name__", "")
    return module is not None and not isinstance(function, type) and vars(module).get(name) is function


def modules_of(
    values: Iterable[Any], is_agent: Callable[[object], bool] = lambda value: False
) -> frozenset[ModuleType]:
    """The modules that these values came from, with those of the functions in them."""
    found: set[ModuleType | None] = set()
    projects = cache(lambda: list(filter(_is_projects, loaded_modules())))
    for _, value in _with_contents(enumerate(values)):
        if issubclass(kind := type(value), ModuleType):
            found.add(value)
        elif issubclass(kind, FunctionType | type):
            found.add(_module(getattr(value, "__module__", None)))
        else:
            found.add((is_agent(value) and _first_holder(value, projects())) or _module(kind.__module__))
    return frozenset(filter(None, found))


def variables(module: ModuleType) -> Iterator[tuple[object, Any]]:
    """Its variables by name, and what its tables, classes and objects hold, by key."""
    return _with_contents(_named(module))


def loaded_modules() -> list[ModuleType]:
    """In the order in which their imports ended, which is last for `__main__`."""
    return list(filter(None, map(_module, sorted(sys.modules.copy(), key="__main__".__eq__))))


def _named(module: ModuleType) -> list[tuple[str, Any]]:
    return [(name, value) for name, value in list(vars(module).items()) if not name.startswith("__")]


def _with_contents(items: Iterable[tuple[object, Any]], depth: int = _DEPTH) -> Iterator[tuple[object, Any]]:
    for key, value in items:
        if type(value) not in (str, int, float, bool) and value is not None:
            yield key, value
            yield from _with_contents(list(islice(_contents(key, value), _WIDTH)), depth - 1) if depth else ()


def _contents(key: object, value: Any) -> Iterable[tuple[object, Any]]:
    """It goes by `type`, and calls no method of the value's, so that no lazy object is woken."""
    kind = type(value)
    if issubclass(kind, dict):
        return dict.items(value)
    if kind in (list, tuple, set, frozenset):
        return zip(repeat(key), value)
    if kind in (partial, MethodType, staticmethod, classmethod):
        return [(key, value.func if kind is partial else value.__func__)]
    try:
        fields = object.__getattribute__(value, "__dict__")
    except Exception:  # it has none, or is a proxy for something that is not there yet
        return ()
    if _is_projects(_module((value if issubclass(kind, type) else kind).__module__)):
        return fields.items()  # type: ignore[no-any-return]
    return [(None, fields.get(name)) for name in ("func", "afunc", "coroutine")]  # as LangChain wraps them


def _submodules(module: ModuleType) -> Iterator[ModuleType]:
    """Those that it imported with no variable to show for it: `import shop.tools`, or a package's own."""
    names = dict(vars(module))
    packages = {name for name, value in names.items() if value is _module(name) and _is_package(value)}
    if not (packages or _is_package(module)) or not isinstance(file := names.get("__file__"), str):
        return
    for name in _top_level_names(file):
        first, *rest = name.split(".")
        path = [first, *rest] if first in packages else [str(names.get("__name__")), first, *rest]
        yield from filter(None, map(_module, accumulate(path, "{}.{}".format)))


@cache
def _top_level_names(file: str) -> tuple[str, ...]:
    """Python keeps no record of who imported a module, and drops a module's code once it has run."""
    try:
        code = SourceFileLoader(file, file).get_code(file)
    except (OSError, SyntaxError, ValueError):  # it has no source, or was edited since
        return ()
    return code.co_names if code else ()


def _is_package(module: ModuleType | None) -> bool:
    return module is not None and "__path__" in vars(module)


def _inner(code: CodeType) -> Iterator[str]:
    """The names of the plain functions that are defined inside it."""
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _inner(each) if each in _bodies else (each.co_name, *_inner(each))


def _first_holder(agent: object, modules: list[ModuleType]) -> ModuleType | None:
    """The module that built it, since an import ends before that of its importer."""
    return next((each for each in modules if id(agent) in map(id, vars(each).values())), None)


def _module(name: object) -> ModuleType | None:
    module = sys.modules.get(name) if isinstance(name, str) else None
    return module if issubclass(type(module), ModuleType) else None


def _is_projects(module: ModuleType | None) -> bool:
    names = vars(module) if module else {}
    file = names.get("__file__")
    return bool(_own_file(file)) if isinstance(file, str) else names.get("__name__") == "__main__"
