"""Says which calls to tools a trace is scored on. The calls within one round have no order."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from evalkit.plain import objects_with, plain
from evalkit.topology import END
from evalkit.trace import Call, Step, ToolCall, Trace


@dataclass(frozen=True)
class ToolReader:
    """A traced tool counts when it runs. Of any other, only the model's request can be seen."""

    traced: Collection[str] = ()
    can_pause: bool = False  # a graph that is run to its end, and so may stop short of a tool on purpose

    def rounds(self, trace: Trace) -> list[list[ToolCall]]:
        untraced = self.maybe_ran(trace)
        if trace.tools:
            # A tool that the request forces is how several libraries ask for structured output.
            untraced &= {
                asked.name for call in trace.calls if not _is_forced(call) for asked in call.tool_calls
            }
        elif untraced and self.can_pause and _left_unanswered(trace):
            untraced = set()
        if untraced or not trace.tools:
            return _rounds_by_reply(trace, untraced)
        # A node may run one reply's calls side by side, so the reply says which of them belong together.
        batches = (call.tool_calls for call in trace.calls if len(call.tool_calls) > 1)
        return _rounds_in(trace.root, [sorted(call.name for call in calls) for calls in batches])

    def maybe_ran(self, trace: Trace) -> set[str]:
        """The tools that the model asked for, and that could have run unseen."""
        held_back = _held_back(trace) if self.can_pause else None
        return self._untraced([call for call in trace.calls if call is not held_back], trace)

    def waiting(self, trace: Trace, earlier: Collection[str]) -> Collection[str]:
        """The untraced tools that a paused graph may run in its next turn. `earlier` waited for this one."""
        if not (self.can_pause and _is_paused(trace)):
            return ()
        last = _last_reply(trace)
        return earlier if last is None else self._untraced([last], trace)

    def _untraced(self, calls: list[Call], trace: Trace) -> set[str]:
        asked = {asked.name for call in calls for asked in call.tool_calls if not asked.hosted}
        return asked.difference(self.traced, (call.name for call in trace.tools))


def _is_forced(call: Call) -> bool:
    """Whether the request left the model no choice of tool."""
    request = call.request if isinstance(call.request, dict) else {}
    choice, offered = request.get("tool_choice"), request.get("tools")
    kind = choice.get("type") if isinstance(choice, dict) else choice
    if kind in ("required", "any"):
        return isinstance(offered, list) and len(offered) == 1
    return kind in ("function", "tool")


def _last_reply(trace: Trace) -> Call | None:
    return next((call for call in reversed(trace.calls) if call.kind == "chat"), None)


def _is_paused(trace: Trace) -> bool:
    last_round = trace.root.rounds[-1] if trace.root.rounds else []
    return any(step.next is None or set(step.next) - {END} for step in last_round)


def _held_back(trace: Trace) -> Call | None:
    """The last reply, if a breakpoint stopped the graph straight after the node that got it."""
    last, steps = _last_reply(trace), trace.root.rounds[-1] if trace.root.rounds else []
    stopped = (step for step in steps if set(step.next or ()) - {END})
    is_held = any(call is last for step in stopped for call in step.calls)
    return last if is_held and _left_unanswered(Trace(Step(rounds=[steps]))) else None


def _left_unanswered(trace: Trace) -> bool:
    """Whether the graph wrote a message that asks for tools, and none that holds a tool's result."""
    messages = list(
        objects_with("content", [plain(each) for step in trace.steps for each in step.writes.values()])
    )
    answered = any("tool" in (message.get("role"), message.get("type")) for message in messages)
    return not answered and any(message.get("tool_calls") for message in messages)


def _rounds_by_reply(trace: Trace, untraced: Collection[str]) -> list[list[ToolCall]]:
    """Each reply is a round of its untraced requests, and of the traced calls that then served it."""
    rounds: list[list[ToolCall]] = []
    batch: list[ToolCall] = []
    due: Counter[str] = Counter()
    for event in _in_order(trace):
        if isinstance(event, Call):
            batch = [asked for asked in event.tool_calls if asked.hosted or asked.name in untraced]
            due = Counter(asked.name for asked in event.tool_calls)
            rounds.append(batch)
        elif due[event.name]:
            due[event.name] -= 1
            batch.append(event)
        else:
            rounds.append([event])
    return [calls for calls in rounds if calls]


def _in_order(trace: Trace) -> Iterator[Call | ToolCall]:
    """The replies that ask for tools, and the traced calls."""
    for step in trace.root.walk():
        done = 0
        for call in step.calls:
            if call.tool_calls:
                yield from step.tools[done : call.tools_before]
                done = max(done, call.tools_before)
                yield call
        yield from step.tools[done:]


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
