"""What can be known of a LangGraph without running it."""

from collections.abc import Iterator
from contextlib import suppress
from inspect import iscoroutinefunction, unwrap
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.runnables import Runnable
from langgraph.pregel import Pregel

from evalkit.core.topology import START, Edge, Topology
from evalkit.core.trace import Observed
from evalkit.tracing.definitions import modules_of

Graph = Pregel[Any, Any, Any, Any]

# The makers of prebuilt agents. They keep what they were given in their nodes' closures, and nowhere else.
_MAKERS = ("langgraph.prebuilt.chat_agent_executor", "langchain.agents.factory")
# Each way to run a part, with its async twin: first the functions that it is given, then its methods.
_FUNCTIONS = (
    ("func", "afunc"),
    ("func", "coroutine"),
    ("_wrap_tool_call", "_awrap_tool_call"),
    ("_transform", "_atransform"),
)
_METHODS = (
    ("invoke", "ainvoke"),
    ("_run", "_arun"),
    ("_generate", "_agenerate"),
    ("_get_relevant_documents", "_aget_relevant_documents"),
)

_needs_loop: WeakKeyDictionary[Graph, bool] = WeakKeyDictionary()
_modules: WeakKeyDictionary[Graph, frozenset[ModuleType]] = WeakKeyDictionary()
_observed: WeakKeyDictionary[Graph, Observed] = WeakKeyDictionary()


def observe(graph: Graph, original: Graph | None = None) -> Observed:
    """Its nodes, and the tools that its ToolNodes hold. A copy has those of its `original`."""
    if original is not None:
        _observed[graph] = observe(original)
    elif graph not in _observed:
        tools = frozenset[str]().union(*map(tools_of, _all_parts(graph)))
        not_tools = frozenset(
            name
            for part in _all_parts(graph)
            for name in dict(_enclosed(part)).get("structured_output_tools", ())
        )
        _observed[graph] = Observed("langgraph", True, tools, not_tools, topology_of(graph))
    return _observed[graph]


def modules(graph: Graph) -> frozenset[ModuleType]:
    """Those that its nodes' code is in."""
    if graph not in _modules:
        _modules[graph] = modules_of(_all_parts(graph))
    return _modules[graph]


def topology_of(graph: Graph, enclosing: tuple[Graph, ...] = ()) -> Topology:
    """Read from the builder, as LangGraph's own drawing shows an unknown edge as one to the end."""
    nodes = tuple(name for name in graph.nodes if name != START)
    inner = _subgraphs(graph, enclosing)
    subgraphs = {name: topology_of(found, (*enclosing, graph)) for name, found in inner.items()}
    builder = getattr(graph, "builder", None)
    if builder is None:
        return Topology(nodes, (), subgraphs, frozenset([START, *nodes]))
    edges = {Edge(source, target) for source, target in builder.edges}
    edges |= {Edge(source, target) for sources, target in builder.waiting_edges for source in sources}
    unknown = set()
    for source, branches in builder.branches.items():
        for branch in branches.values():
            edges |= {Edge(source, target, True) for target in (branch.ends or {}).values()}
            if not branch.ends:
                unknown.add(source)
    sources = {edge.source for edge in edges}
    for name, spec in builder.nodes.items():
        edges |= {Edge(name, target, True) for target in spec.ends or ()}
        may_jump = not spec.ends and name not in sources
        if may_jump or getattr(spec, "error_handler_node", None):
            unknown.add(name)
    position = {name: at for at, name in enumerate((START, *nodes))}
    ordered = sorted(edges, key=lambda edge: (position[edge.source], edge))
    return Topology(nodes, tuple(ordered), subgraphs, frozenset(unknown))


def input_keys(graph: Graph) -> frozenset[str] | None:
    """None where the graph has no state with keys."""
    builder = getattr(graph, "builder", None)
    keys = frozenset(builder.schemas[builder.input_schema]) if builder else None
    return None if keys and "__root__" in keys else keys


def tools_of(runnable: object) -> dict[str, Any]:
    """The tools of a ToolNode, by name."""
    return getattr(runnable, "tools_by_name", {})


def needs_loop(graph: Graph) -> bool:
    """Whether some node, router, tool, prompt, model or middleware has only an async version."""
    if graph not in _needs_loop:
        parts: dict[int, object] = {}
        waiting: list[object] = [graph]
        while waiting:
            if id(part := waiting.pop()) not in parts:
                parts[id(part)] = part
                waiting += _held_by(part)
        _needs_loop[graph] = any(map(_is_async_alone, parts.values()))
    return _needs_loop[graph]


def parts_of(runnable: object) -> Iterator[object]:
    """A runnable, and whatever it wraps, chains or may call as a tool."""
    yield runnable
    steps = getattr(runnable, "steps", None)
    wrapped = [getattr(runnable, name, None) for name in ("bound", "runnable")]
    for part in (*wrapped, *(steps if isinstance(steps, list) else ()), *tools_of(runnable).values()):
        if isinstance(part, Runnable):
            yield from parts_of(part)


def _held_by(part: object) -> Iterator[object]:
    """What `invoke` may reach through it: chains, branches, fallbacks, and a prebuilt agent's arguments."""
    if isinstance(part, Pregel):
        yield from _all_parts(part)
    elif isinstance(part, list | tuple | dict):
        values = part.values() if isinstance(part, dict) else part
        yield from (each for each in values if isinstance(each, Runnable | list | tuple))
    elif isinstance(part, Runnable):
        enclosed = _enclosed(part)  # of the async functions there, it calls only these two
        yield from (
            each for name, each in enclosed if name in ("prompt", "model") or not iscoroutinefunction(each)
        )
        if type(part).__module__.startswith("langchain_core.runnables."):
            yield from (each for each in vars(part).values() if isinstance(each, Runnable | list | dict))


def _enclosed(part: object) -> Iterator[tuple[str, Any]]:
    """The variables that the sync side of a prebuilt agent's node uses, by name. Never the user's own."""
    functions = [getattr(part, "func", None)]
    if wrapper := getattr(part, "_wrap_tool_call", None):
        functions.append(unwrap(wrapper))
        yield "", functions[-1]
    for function in functions:
        if isinstance(function, FunctionType) and function.__globals__.get("__name__") in _MAKERS:
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
                with suppress(ValueError):  # the cell is empty
                    value = cell.cell_contents
                    if isinstance(value, FunctionType) and unwrap(value) not in functions:
                        functions.append(unwrap(value))
                    yield name, value


def _is_async_alone(part: Any) -> bool:
    if not isinstance(part, Runnable):  # a function that the sync side of a prebuilt agent would call
        return iscoroutinefunction(part) or _is_stub(part)
    if any(
        getattr(part, awaited, None) and not getattr(part, called, None) for called, awaited in _FUNCTIONS
    ):
        return True
    # These are abstract, so a class that is async alone has a stub for one. LangChain's twins call that.
    kind = type(part)
    twins = (
        getattr(kind, awaited, None) for called, awaited in _METHODS if _is_stub(getattr(kind, called, None))
    )
    return any(twin and not twin.__module__.startswith("langchain_core.") for twin in twins)


def _is_stub(function: Any) -> bool:
    code = getattr(unwrap(function), "__code__", None)
    return code is not None and code.co_names == ("NotImplementedError",)


def _subgraphs(graph: Graph, enclosing: tuple[Graph, ...]) -> dict[str, Graph]:
    """Those that are a node, and those that a node's function refers to."""
    found: dict[str, Graph] = {}
    for name, node in graph.nodes.items():
        for part in (*parts_of(node.bound), *node.subgraphs):
            if isinstance(part, Pregel) and all(part is not outer for outer in (*enclosing, graph)):
                found.setdefault(name, part)
    return found


def _all_parts(graph: Graph, enclosing: tuple[Graph, ...] = ()) -> Iterator[object]:
    for node in graph.nodes.values():
        yield from parts_of(node.bound)
    for branches in getattr(getattr(graph, "builder", None), "branches", {}).values():
        yield from (branch.path for branch in branches.values())
    for inner in _subgraphs(graph, enclosing).values():
        yield from _all_parts(inner, (*enclosing, graph))
