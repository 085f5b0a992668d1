"""Reads from a node's code which LangChain tools it runs where a callback will see them.

A wrong guess either way can hide a regression, so it looks no further than the node's own module.
"""

import inspect
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from langchain_core.tools import BaseTool

_MOST_TOOLS = 1000  # in one list; a longer one is the agent's data
_ANSWERS_REQUESTS = re.compile(r"\b(ToolMessage|tool_call_id)\b")
_CALLS_INSIDE = re.compile(r"(?<!\bself)\.(func|coroutine)\(")
# Finding a class parses its whole module, and many nodes have the same one.
_source = lru_cache(maxsize=128)(inspect.getsource)


def run_by_hand(nodes: Sequence[Any], known: Collection[str]) -> set[str]:
    """The tools that the nodes' functions refer to, unless they are run as plain functions."""
    reaches = [(node, list(_within_reach(node))) for node in nodes]
    values = (value for _, reached in reaches for value in reached)
    tools = [value for value in values if issubclass(type(value), BaseTool) and value.name not in known]
    return {tool.name for tool in tools}.difference(_bypassed(tools, reaches) if tools else ())


def _bypassed(tools: list[BaseTool], reaches: list[tuple[Any, list[Any]]]) -> Iterator[str]:
    """Where the nodes that answer requests call `.func`, or have the function but not its tool."""
    held: set[int] = set()
    calls_inside = False
    for node, reached in reaches:
        if _ANSWERS_REQUESTS.search(source := _source_of(node, reached)):
            held.update(id(value) for value in reached if value is not None)
            calls_inside |= bool(_CALLS_INSIDE.search(source))
    for tool in tools:
        functions = (getattr(tool, name, None) for name in ("func", "coroutine"))
        has_tool, has_function = id(tool) in held, any(id(each) in held for each in functions)
        if (has_tool and calls_inside) or (has_function and not has_tool):
            yield tool.name


def _source_of(node: Any, reached: list[Any]) -> str:
    """With its helpers, or with the rest of its class."""
    if inspect.isfunction(node):
        parts = [node, *(value for value in reached if _is_helper(value, node))]
    else:
        parts = [type(getattr(node, "__self__", node))]
    texts = []
    for part in parts:
        with suppress(OSError, TypeError):  # it has no source
            texts.append(_source(part))
    return "\n".join(texts)


def _within_reach(function: Any) -> Iterator[Any]:
    """What it and its module's helpers refer to, with the items of each list and dict."""
    functions = [function]
    for each in functions:
        for value in _referred_to(each):
            if _is_helper(value, each) and value not in functions:
                functions.append(value)
            items = (
                value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
            )
            yield from islice(items, _MOST_TOOLS)


def _is_helper(value: Any, function: Any) -> bool:
    return inspect.isfunction(value) and value.__module__ == function.__module__


def _referred_to(function: Any) -> Iterator[Any]:
    yield from getattr(getattr(function, "__self__", function), "__dict__", {}).values()
    if not inspect.isfunction(function):
        return
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is not set yet
            yield cell.cell_contents
    codes = [function.__code__]
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
        yield from (function.__globals__[name] for name in code.co_names if name in function.__globals__)
