"""Tells which scores an earlier release might have given differently for the same output.

If such a score has moved since a baseline of that release, the agent may not be the cause. The gate then
asks for the baseline to be accepted again. Any other score that has moved is judged as usual.
"""

import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

from evalkit.core.case import Case
from evalkit.core.outcome import Outcome
from evalkit.core.plain import canonical
from evalkit.core.run import Kind
from evalkit.core.trace import Call, Trace
from evalkit.metrics.metric import Metric
from evalkit.metrics.outputs import as_content, as_text
from evalkit.tracing.definitions import ever_defined
from evalkit.tracing.tools import unobserved_requests


def is_revised(metric: Metric, case: Case, outcome: Outcome, value: float, is_later_turn: bool) -> bool:
    if metric.kind is Kind.JUDGED:  # a judge used to see the blocks that a user does not, and no earlier turn
        answer = outcome.output.get("answer", "")
        return is_later_turn or as_text(answer) != as_content(answer)
    if _is_traced_differently(metric, outcome.trace) or _is_read_differently(metric, outcome.trace):
        return True
    revised = _BY_LABEL.get(metric.label or "")
    return revised is not None and revised(case, outcome.output.get(metric.label or ""), value)


def _is_traced_differently(metric: Metric, trace: Trace) -> bool:
    reads_tools = metric.label in ("tools", "forbidden")
    is_custom = metric.label is None and metric.kind is not Kind.BUDGET
    if not (reads_tools or is_custom or "path" in metric.reads) or not trace.root.observed:
        return False
    target, *others = (each.integration for each in trace.observed)
    if not {"opentelemetry", "smolagents"}.isdisjoint(others):
        return True  # nothing was seen of them but their models' requests
    if target != "langgraph" and not {"langgraph", "langchain"}.isdisjoint(others):
        return True  # they were seen only where the target was a LangGraph
    has_agents = not {"openai-agents", "pydantic-ai", "google-adk"}.isdisjoint(others)
    if has_agents or (reads_tools and any(each.not_tools for each in trace.observed)):
        return True  # agents were no nodes, and handoffs and structured output were tools
    if not reads_tools:
        return False
    if "langchain" in others and not all(call.id for call in trace.tools):
        return True  # it may have been run through its `func`
    if metric.name.endswith(":ordered") and any(len(call.tool_calls) > 1 for call in trace.calls):
        return True  # one reply's calls were not always one round
    if target:  # a graph's messages were searched to decide whether a request counted
        return bool(unobserved_requests(trace))
    unobserved = unobserved_requests(trace)
    if any(asked.name in ever_defined for asked in unobserved):
        return True  # the source was read to tell whose a tool was
    # A function that ran no observed tool was scored on its requests for them.
    return len(unobserved) < len(unobserved_requests(trace, stops_early=True))


def _is_read_differently(metric: Metric, trace: Trace) -> bool:
    measure = metric.name.partition(":")[0]
    if measure == "cost":  # a price used to know no cache, service or date
        return True
    if measure not in ("tokens", "model_calls", "latency") and metric.label not in ("tools", "forbidden"):
        return False
    calls = trace.calls
    if measure == "tokens" and any(call.reasoning_tokens for call in calls):
        return True
    if metric.label == "tools" and any(tool.hosted for call in calls for tool in call.tool_calls):
        return True  # the arguments of some were lost
    return any(map(_was_misread, calls))


def _was_misread(call: Call) -> bool:
    """Only OpenAI's and Anthropic's calls were known, and only if their body named the model."""
    if call.kind in ("http", "other", "utility"):
        return call.kind != "http"
    names_model = isinstance(call.sent, dict) and isinstance(call.sent.get("model"), str)
    return call.billing.vendor not in ("openai", "anthropic") or not names_model


def _holds_characters(output: Any, references: Iterable[str]) -> bool:
    """Text used to match by its characters, so without them it was wrong then as it is now."""
    text = _squeezed(output if isinstance(output, str) else canonical(output).replace("\\n", ""))
    return any(_squeezed(reference) in text for reference in references)


def _squeezed(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def _lists_an_object(label: Any) -> bool:
    """Such an object used to allow no further keys."""
    if isinstance(label, list):
        return any(isinstance(item, dict) or _lists_an_object(item) for item in label)
    return isinstance(label, dict) and any(map(_lists_an_object, label.values()))


_BY_LABEL: dict[str, Callable[[Case, Any, float], bool]] = {
    "answer": lambda case, output, value: value > 0 or _holds_characters(output, case.expected["answer"]),
    "subtasks": lambda case, output, value: (
        value > 0
        or all(
            _holds_characters(output, [word])
            for words in case.expected["subtasks"].values()
            for word in words
        )
    ),
    "state": lambda case, output, value: value > 0 and _lists_an_object(case.expected["state"]),
    "tools": lambda case, output, value: value > 0 and any(map(_lists_an_object, case.expected["tools"])),
    # A conversation's own label used to cover its last turn alone.
    "forbidden": lambda case, output, value: bool(case.forbidden),
}
