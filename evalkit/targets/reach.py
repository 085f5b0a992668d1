"""What a function can get at, read from its code and without running any."""

import inspect
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from types import FunctionType, MethodType, ModuleType
from typing import Any

from evalkit.targets.own_tools import is_library

_MOST_ITEMS = 1000  # in one list; a longer one is the agent's data
_MOST_VALUES = 100_000


class Reach:
    """It follows the project's helpers, and the attributes that they name, but never goes into a library."""

    def __init__(self, function: object) -> None:
        self.values: dict[int, Any] = {id(function): function}  # by identity
        self.words: set[str] = set()  # the attributes and texts that the code spells out
        self._home = getattr(function, "__module__", None)
        self._names = {"__call__", "__wrapped__"}
        self._unnamed: defaultdict[str, list[Any]] = defaultdict(list)  # attributes that later code may name
        queue = [function]
        for value in islice(queue, _MOST_VALUES):
            for found in (item for each in self._next_to(value) for item in _items(each)):
                if id(found) not in self.values:
                    self.values[id(found)] = found
                    queue.append(found)

    def _next_to(self, value: Any) -> Iterator[Any]:
        kind = type(value)  # never isinstance, which a lazy proxy would answer by loading
        if kind is MethodType:
            yield from (value.__func__, value.__self__)
        elif kind is partial:
            yield from (value.func, *value.args, *value.keywords.values())
        elif kind in (staticmethod, classmethod):
            yield value.__func__
        elif kind is property:
            yield value.fget
        elif kind is FunctionType:
            yield vars(value).get("__wrapped__")
            if self._is_own(value.__globals__.get("__name__")):
                yield from self._used_by(value)
        else:
            for attributes in self._attributes_of(value):
                for name, found in attributes.items():
                    if name in self._names:
                        yield found
                    else:
                        self._unnamed[name].append(found)

    def _used_by(self, function: FunctionType) -> Iterator[Any]:
        yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it is not set yet
                yield cell.cell_contents
        codes = [function.__code__]
        for code in codes:
            codes += filter(inspect.iscode, code.co_consts)
            texts = [each for each in code.co_consts if type(each) is str]
            self.words.update(texts, (name for name in code.co_names if name not in function.__globals__))
            yield from (function.__globals__[name] for name in code.co_names if name in function.__globals__)
            for name in code.co_names:
                self._names.add(name)
                yield from self._unnamed.pop(name, ())

    def _attributes_of(self, value: Any) -> Iterator[Mapping[str, Any]]:
        kind = type(value)
        if kind is ModuleType:
            if self._is_own(vars(value).get("__name__")):
                yield vars(value)
            return
        is_class = issubclass(kind, type)
        own = [each for each in (value if is_class else kind).__mro__ if self._is_own(each.__module__)]
        yield from map(vars, own)
        if own and not is_class:
            with suppress(AttributeError):  # it has slots
                yield object.__getattribute__(value, "__dict__")

    def _is_own(self, module: object) -> bool:
        return isinstance(module, str) and (module == self._home or not is_library(module.partition(".")[0]))


def _items(value: Any) -> Iterator[Any]:
    kind = type(value)
    items = dict.values(value) if issubclass(kind, dict) else value if kind in (list, tuple) else [value]
    return islice(items, _MOST_ITEMS)
