"""Says which calls to tools a trace is scored on. The calls within one round have no order."""

from collections.abc import Collection

from evalkit.plain import objects_with, plain
from evalkit.trace import Step, ToolCall, Trace


def tool_rounds(trace: Trace, seen_when_run: Collection[str] | None) -> list[list[ToolCall]]:
    """The tools that ran, else those that the model asked for.

    `seen_when_run` names the traced tools of a graph that runs to its end. Asking is not enough for those.
    """
    asked = [list(call.tool_calls) for call in trace.calls if call.tool_calls]
    if trace.tools:
        # A node may run one reply's calls side by side, so the reply says which of them belong together.
        together = [sorted(call.name for call in calls) for calls in asked if len(calls) > 1]
        return _rounds_in(trace.root, together)
    if seen_when_run is None or not asked:
        return asked
    unanswered = _left_unanswered(trace)

    def may_have_run(call: ToolCall) -> bool:
        return call.hosted or not (unanswered or call.name in seen_when_run)

    return [kept for calls in asked if (kept := list(filter(may_have_run, calls)))]


def _left_unanswered(trace: Trace) -> bool:
    """Whether the graph wrote a message that asks for tools, and none that holds a tool's result."""
    messages = list(
        objects_with("content", [plain(each) for step in trace.steps for each in step.writes.values()])
    )
    answered = any("tool" in (message.get("role"), message.get("type")) for message in messages)
    return not answered and any(message.get("tool_calls") for message in messages)


def _rounds_in(step: Step, together: list[list[str]]) -> list[list[ToolCall]]:
    one_batch = sorted(call.name for call in step.tools) in together
    rounds = [[asked] for call in step.calls for asked in call.tool_calls if asked.hosted]
    rounds += [list(step.tools)] if one_batch else [[call] for call in step.tools]
    for steps in step.rounds:
        branches = [found for inner in steps if (found := _rounds_in(inner, together))]
        if len(branches) > 1:
            rounds.append([call for branch in branches for calls in branch for call in calls])
        elif branches:
            rounds += branches[0]
    return rounds
