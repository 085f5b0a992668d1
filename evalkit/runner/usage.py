"""Adds up what each node did and spent."""

from collections.abc import Mapping
from typing import TypeVar

from evalkit.metrics.prices import cost_of, tokens_of
from evalkit.run import JUDGE, NO_NODE, Attempt, Usage
from evalkit.settings.suite import Price
from evalkit.trace import Call

_Number = TypeVar("_Number", int, float)


def add_usage(usage: dict[str, Usage], attempt: Attempt, prices: Mapping[str, Price] | None) -> None:
    """Without `prices` the cost is left unknown, which saves loading the price list."""
    for step in (step for outcome in attempt.outcomes for step in outcome.trace.root.walk()):
        if step.node:
            node = usage.setdefault(step.node, Usage())
            node.visits += 1
            node.errors += step.error is not None
            node.next.update(step.next or ())
        for first in step.rounds[0] if step.rounds else ():
            usage.setdefault(first.node, Usage()).entries += 1
        for call in step.calls:
            _add_call(usage, step.node or NO_NODE, call, prices)
    for call in attempt.judge_calls:
        _add_call(usage, JUDGE, call, prices)


def _add_call(usage: dict[str, Usage], node: str, call: Call, prices: Mapping[str, Price] | None) -> None:
    if call.kind == "http" or call.source not in ("replayed", "live"):
        return
    total = usage.setdefault(node, Usage())
    input_tokens, output_tokens = tokens_of(call) or (None, None)
    total.calls += 1
    total.input_tokens = _sum(total.input_tokens, input_tokens)
    total.output_tokens = _sum(total.output_tokens, output_tokens)
    total.latency = _sum(total.latency, call.latency)
    total.cost = _sum(total.cost, None if prices is None else cost_of(call, prices))


def _sum(total: _Number | None, amount: _Number | None) -> _Number | None:
    return None if total is None or amount is None else total + amount
