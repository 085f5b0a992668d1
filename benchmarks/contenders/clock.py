"""Timing inside a contender."""

import gc
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import TypeVar

T = TypeVar("T")
Rounds = Iterator[float]  # each round's seconds for one unit of work


def timed(work: Callable[[], T]) -> tuple[float, T]:
    """The collector stays on, but starts clean, so that no round pays for the one before it."""
    gc.collect()
    started = perf_counter()
    result = work()
    return perf_counter() - started, result


def check(found: object, wanted: object) -> None:
    """A contender that gets it wrong has no time."""
    if found != wanted:
        raise AssertionError(f"expected {str(wanted)[:200]}, and got {str(found)[:200]}")
