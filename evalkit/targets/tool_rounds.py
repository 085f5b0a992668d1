"""Says which calls to tools a trace is scored on. The calls within one round have no order."""

from collections.abc import Collection
from dataclasses import dataclass

from evalkit.plain import objects_with, plain
from evalkit.trace import Call, Step, ToolCall, Trace


@dataclass(frozen=True)
class ToolReader:
    """A traced tool counts when it runs. Of any other, only the model's request can be seen."""

    traced: Collection[str] = ()
    is_graph: bool = False  # a function that runs no traced tool is scored on all that its model asks for

    def rounds(self, trace: Trace) -> list[list[ToolCall]]:
        ran, untraced = {call.name for call in trace.tools}, self.maybe_ran(trace)
        if ran:
            # A tool that the request forces is how several libraries ask for structured output.
            untraced &= {
                asked.name for call in trace.calls if not _is_forced(call) for asked in call.tool_calls
            }
        elif untraced and self.is_graph and _left_unanswered(trace):
            untraced = set()
        asked = [list(call.tool_calls) for call in trace.calls if call.tool_calls]
        if ran and not untraced:
            # A node may run one reply's calls side by side, so the reply says which of them belong together.
            together = [sorted(call.name for call in calls) for calls in asked if len(calls) > 1]
            return _rounds_in(trace.root, together)
        counted, unasked = ran | untraced, ran - {call.name for calls in asked for call in calls}
        kept = ([call for call in calls if call.hosted or call.name in counted] for calls in asked)
        return [*filter(None, kept), *([call] for call in trace.tools if call.name in unasked)]

    def maybe_ran(self, trace: Trace) -> set[str]:
        """The tools that the model asked for, and that could have run unseen."""
        ran = {call.name for call in trace.tools}
        asked = {asked.name for call in trace.calls for asked in call.tool_calls if not asked.hosted}
        return asked.difference(ran, self.traced) if ran or self.is_graph else asked


def _is_forced(call: Call) -> bool:
    choice = call.request.get("tool_choice") if isinstance(call.request, dict) else None
    return (choice.get("type") if isinstance(choice, dict) else choice) not in (None, "auto")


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
