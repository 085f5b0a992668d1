"""Puts spans in the order of the program, where a framework does not say what ran side by side.

When a span starts depends on how long calls take, which differs in replay. The order in which a piece of
code starts its threads and tasks does not. So a span's position is that of each fork that led to it.
"""

import sys
import threading
from collections.abc import Callable
from functools import cache, wraps
from itertools import count
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from msgspec import Struct

from evalkit.core.trace import Child, ExecutedTool, Step, current_step


class _Fork(NamedTuple):
    tick: int
    step: Step
    is_task: bool


Position = tuple[tuple[int, bool], ...]  # each fork's tick and whether it made a task, then the span's own

tick = count().__next__
_thread = threading.local()
_tasks: WeakKeyDictionary[Any, tuple[_Fork, ...]] = WeakKeyDictionary()
_forked: WeakKeyDictionary[Step, dict[int, Position]] = WeakKeyDictionary()  # by each child's `id()`
_lock = threading.Lock()


def forking(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap work that is being handed to another thread."""
    forks = _with_fork(is_task=False)

    def forked(*arguments: Any, **named: Any) -> Any:
        _thread.forks = forks
        try:
            return function(*arguments, **named)
        finally:
            _thread.forks = ()

    return forked


@cache
def follow_tasks() -> None:
    from asyncio import BaseEventLoop

    original = BaseEventLoop.create_task

    @wraps(original)
    def create_task(*arguments: Any, **named: Any) -> Any:
        task = original(*arguments, **named)
        if forks := _with_fork(is_task=True):
            _tasks[task] = forks
        return task

    BaseEventLoop.create_task = create_task  # type: ignore[method-assign]


def position_in(step: Step) -> Position:
    return (*((fork.tick, fork.is_task) for fork in _forks() if fork.step is step), (tick(), False))


def add_in_order(step: Step, child: Child, after: Child | None = None) -> None:
    """Add a span, ahead of those from threads that got their work later, or else straight `after` one."""
    children, position = step.open_children(), position_in(step)
    with _lock:
        at, known = len(children), _forked.get(step, {})
        if after is not None:
            at = next((place + 1 for place in reversed(range(at)) if children[place] is after), at)
            position = known.get(id(after), ())
        else:
            while at and _was_forked_later(known.get(id(children[at - 1]), ()), position):
                at -= 1
        children.insert(at, child)
        if len(position) > 1:
            _forked.setdefault(step, known)[id(child)] = position


def _was_forked_later(one: Position, other: Position) -> bool:
    """What the forking code did itself is never passed, since a worker may have waited for it."""
    return next((its > mine for its, mine in zip(one[:-1], other[:-1], strict=False) if its != mine), False)


def _forks() -> tuple[_Fork, ...]:
    try:
        task = sys.modules["asyncio"].current_task()
    except (KeyError, AttributeError, RuntimeError):  # no event loop is running
        task = None
    return _tasks[task] if task is not None and task in _tasks else getattr(_thread, "forks", ())


def _with_fork(is_task: bool) -> tuple[_Fork, ...]:
    step = current_step.get()
    if step is None:
        return ()
    return (*(fork for fork in _forks() if fork.step is step), _Fork(tick(), step, is_task))


class Sibling(Struct, eq=False):
    span: Step | ExecutedTool
    position: Position
    ended: int | None = None  # the tick

    def runs_beside(self, later: "Sibling") -> bool:
        """Whether both are nodes in tasks, and the later task was made before this node was over.

        Threads never count, since one may be over before the next is started.
        """
        if not (isinstance(self.span, Step) and isinstance(later.span, Step)):
            return False
        mine, its = next(
            pair for pair in zip(self.position, later.position, strict=False) if pair[0] != pair[1]
        )
        return mine[1] and its[1] and (self.ended is None or self.ended > its[0])


class Siblings:
    """The spans that were added to one list of children. They keep their order among themselves."""

    def __init__(self, children: list[Child]) -> None:
        self._children = children
        self._members: list[Sibling] = []
        self._placed: list[Child] = []

    def add(self, new: Sibling) -> None:
        with _lock:
            last = self._members[-1] if self._members else None
            self._members.append(new)
            self._placed.append([new.span] if isinstance(new.span, Step) else new.span)
            self._children.append(self._placed[-1])
            if last and (new.position < last.position or last.runs_beside(new)):
                self._arrange()

    def remove(self, old: Sibling) -> None:
        with _lock:
            self._members.remove(old)
            self._arrange()

    def _arrange(self) -> None:
        self._members.sort(key=lambda member: member.position)
        rounds: list[list[Any]] = []
        for member in self._members:
            if rounds and all(each.runs_beside(member) for each in rounds[-1]):
                rounds[-1].append(member)
            else:
                rounds.append([member])
        own = set(map(id, self._placed))
        slots = [at for at, child in enumerate(self._children) if id(child) in own]
        self._placed = [
            [each.span for each in members] if isinstance(members[0].span, Step) else members[0].span
            for members in rounds
        ]
        for at, child in zip(slots, self._placed, strict=False):
            self._children[at] = child
        self._children.extend(self._placed[len(slots) :])
        for at in reversed(slots[len(self._placed) :]):
            del self._children[at]
