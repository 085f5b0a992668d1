"""LangChain's tools and messages.

A tool has three ways in: `run`, which `invoke` calls; its `_run` method; and its `func`. Each has an async
twin. Whichever is entered first gives the run its span. A stand-in goes below `run`, so that the tool's
validation, callbacks and error handling meet its answer as a real one.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial, wraps
from importlib import import_module
from inspect import iscoroutinefunction
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage, convert_to_messages

from evalkit.core.plain import plain
from evalkit.core.trace import ExecutedTool, Observed, current_step, current_tool
from evalkit.integrations.base import Integration, subclasses
from evalkit.replay.player import current_player
from evalkit.tracing.definitions import define_tool, ever_defined, has_plain_name, loaded_modules
from evalkit.tracing.spans import (
    aintercept,
    arguments_by_name,
    declare,
    intercept,
    is_repeat,
    parameters_of,
    tool_span,
)

_MESSAGE_TYPES = ("human", "ai", "system", "tool", "remove", "AIMessageChunk")
_INCIDENTAL = {"id", "tool_call_id", "call_id", "tool_use_id", "response_metadata", "usage_metadata"}
_USERS_OWN = ("args", "input", "artifact")  # in these an `id` means something
# Importing LangChain defines its middleware's tools, which are the target's only if a graph holds them.
# A StructuredTool without a function only carries structured output.
_NOBODYS = ("langchain.agents.", "langchain_core.tools.structured")

# The tool that is running, with its span until the stand-ins have been asked, and with None after that.
_running: ContextVar[tuple[Any, ExecutedTool | None]] = ContextVar("evalkit_langchain", default=(None, None))


class LangChain(Integration):
    def install(self) -> None:
        base = import_module("langchain_core.tools.base").BaseTool
        base.run, base.arun = _spanning(base.run), _spanning(base.arun)
        build = base.__init__

        @wraps(build)
        def build_and_define(tool: Any, /, *arguments: Any, **named: Any) -> None:
            build(tool, *arguments, **named)
            _define(tool, base)

        base.__init__ = build_and_define
        for kind in (kinds := subclasses(base)):
            _patch_class(kind, base)
        # A caller of evalkit.score may have imported its agent already.
        modules = loaded_modules() if kinds else ()
        for value in (value for module in modules for value in list(vars(module).values())):
            if type(value) in kinds:
                _define(value, base)
        _silence_langsmith()


def _silence_langsmith() -> None:
    """LangSmith would upload every run: a connection that no replay may make, and no part of a case."""
    utils: Any = import_module("langsmith.utils")
    is_enabled = utils.tracing_is_enabled
    utils.tracing_is_enabled = lambda *given, **named: (
        not current_player.get() and is_enabled(*given, **named)
    )


def _define(tool: Any, base: Any) -> None:
    """A tool is observed unless its function can still be called by its own name, past the tool."""
    _patch_class(type(tool), base)
    for name in ("func", "coroutine"):
        held: Any = vars(tool).get(name)
        # Made from another tool's `func`, it would count as both.
        if hasattr(held, "evalkit_intercepts") and held.evalkit_intercepts is held.__wrapped__:
            vars(tool)[name] = held.__wrapped__
    function = vars(tool).get("func") or vars(tool).get("coroutine") or type(tool)
    ever_defined.add(tool.name)
    if not has_plain_name(function) and not str(getattr(function, "__module__", "")).startswith(_NOBODYS):
        define_tool(tool.name, function)


def _patch_class(kind: Any, base: Any) -> None:
    for name in ("_run", "_arun"):
        method = getattr(kind, name)
        # `arun` tests whether `_arun` is the base's own, which only hands over to `_run`.
        if method is not getattr(base, name) and not hasattr(method, "evalkit_intercepts"):
            setattr(kind, name, _intercepting(method))
    for name in {"func", "coroutine"}.intersection(kind.model_fields).difference(vars(kind)):
        setattr(kind, name, _Function(name))


class _Function:
    """Stands over a tool's `func` field, so that calling it directly is a run of the tool too."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, tool: Any, kind: type | None = None) -> Any:
        if tool is None or self._name not in vars(tool):  # pydantic would take this for the field's default
            raise AttributeError(self._name)
        function = vars(tool)[self._name]
        if function is None or _running.get()[0] is tool:
            return function
        return _intercepting(function, tool, is_async=self._name == "coroutine")

    def __set__(self, tool: Any, function: Any) -> None:
        vars(tool)[self._name] = function


def _spanning(run: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(run)
    def method(tool: Any, /, tool_input: Any, *more: Any, **named: Any) -> Any:
        if current_step.get() is None:
            return run(tool, tool_input, *more, **named)
        with _span(tool, tool_input, named.get("tool_call_id")) as call:
            return _note_result(call, run(tool, tool_input, *more, **named))

    @wraps(run)
    async def async_method(tool: Any, /, tool_input: Any, *more: Any, **named: Any) -> Any:
        if current_step.get() is None:
            return await run(tool, tool_input, *more, **named)
        with _span(tool, tool_input, named.get("tool_call_id")) as call:
            return _note_result(call, await run(tool, tool_input, *more, **named))

    return async_method if iscoroutinefunction(run) else method


def _intercepting(function: Any, owner: Any = None, is_async: bool = False) -> Callable[..., Any]:
    """Wrap a tool's method, or the function that `owner` holds."""

    @contextmanager
    def entered(arguments: tuple[Any, ...], named: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
        tool = arguments[0] if owner is None else owner
        running, call = _running.get()
        if current_step.get() is None:
            yield tool, None
        elif running is tool:
            with _set_running(tool, None):
                yield tool, call
        else:
            given = arguments_by_name(parameters_of(function), arguments, named)
            with _span(tool, given, None) as call, _set_running(tool, None):
                yield tool, call

    @wraps(function)
    def plain_function(*arguments: Any, **named: Any) -> Any:
        with entered(arguments, named) as (tool, call):
            body = partial(function, *arguments, **named)
            return body() if call is None else _note_result(call, _shaped(tool, intercept(call, body)))

    @wraps(function)
    async def async_function(*arguments: Any, **named: Any) -> Any:
        with entered(arguments, named) as (tool, call):
            body = partial(function, *arguments, **named)
            if call is None:
                return await body()
            return _note_result(call, _shaped(tool, await aintercept(call, body)))

    wrapper = async_function if is_async or iscoroutinefunction(function) else plain_function
    vars(wrapper)["evalkit_intercepts"] = function
    return wrapper


@contextmanager
def _set_running(tool: Any, call: ExecutedTool | None) -> Iterator[None]:
    token = _running.set((tool, call))
    try:
        yield
    finally:
        _running.reset(token)


@contextmanager
def _span(tool: Any, given: Any, call_id: str | None) -> Iterator[ExecutedTool | None]:
    """None where another framework has wrapped the tool, and entered this very run."""
    # Injected arguments, such as the graph's state, are not the model's.
    arguments = getattr(tool, "_filter_injected_args", dict)(given) if isinstance(given, dict) else str(given)
    call = ExecutedTool(tool.name, plain(arguments), id=call_id)
    outer = current_tool.get()
    if outer and _running.get()[0] is None and isinstance(call.arguments, dict) and is_repeat(call):
        outer.may_repeat = True  # its function may be an `@tool` too
        with _set_running(tool, None):
            yield None
        return
    declare(Observed("langchain"))
    try:
        with tool_span(call, may_repeat=True), _set_running(tool, call):
            yield call
    except Exception as error:
        if any(kind.__name__ == "GraphBubbleUp" for kind in type(error).__mro__):  # a pause, or a handoff
            call.error = None
        raise


def _note_result(call: ExecutedTool | None, output: Any) -> Any:
    if call is None:
        return output
    if not isinstance(output, ToolMessage):
        with suppress(Exception):  # a result that cannot be copied is still the agent's to use
            call.result = steady(output)
    elif output.status == "error":
        call.result, call.error = None, str(output.text)
    else:
        call.result = plain(output.content)
    return output


def _shaped(tool: Any, result: Any) -> Any:
    """A stand-in's empty answer, or one from `tool_results`, in the form that the tool promises."""
    player = current_player.get()
    is_given = result is None or (player and player.tools.gives(tool.name))
    return (result, None) if is_given and tool.response_format == "content_and_artifact" else result


def steady(value: Any) -> Any:
    """A plain copy without the ids of messages and tool calls, which differ from run to run."""
    return _without_ids(plain(value), False)


def _without_ids(data: Any, in_message: bool) -> Any:
    if isinstance(data, list):
        return [_without_ids(item, in_message) for item in data]
    if not isinstance(data, dict):
        return data
    is_message = "content" in data and ("role" in data or data.get("type") in _MESSAGE_TYPES)
    if not (in_message or is_message or data.get("type") == "tool_call"):
        return {key: _without_ids(item, False) for key, item in data.items()}
    kept = (key for key in data if key not in _INCIDENTAL)
    return {key: _without_ids(data[key], key not in _USERS_OWN) for key in kept}


def last_reply(state: Mapping[str, Any]) -> str | None:
    """The text of the last message. The user's own words are no reply, or they could pass for the answer."""
    messages = state.get("messages")
    if isinstance(messages, list) and messages:
        with suppress(ValueError, NotImplementedError):  # a list of something else
            (last,) = convert_to_messages(messages[-1:])
            return str(last.text) if isinstance(last, AIMessage | ToolMessage) else None
    return None
