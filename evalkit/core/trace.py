"""What one run of a target did, as a tree of spans.

A `Step` is the span of a node, a `Call` that of a model call or an HTTP request, and a `ToolCall` that of a
tool. A span's children are in the order of the program. Steps that ran side by side form a round, whose
order never depends on timing. `Trace` is the view that metrics and users read.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from evalkit.core.billing import Billing
from evalkit.core.topology import Topology

Source = Literal["replayed", "live", "missed", "failed"]
IncidentKind = Literal["miss", "refused", "damaged", "failed"]
USER = "(user)"  # stands for a node in a simulated user's calls


@dataclass(slots=True)
class ToolCall:
    """A tool's span as a model's reply shows it: requested, or hosted. Replies hand these to the agent."""

    name: str
    arguments: Any = None
    result: Any = None
    error: str | None = None
    id: str | None = None
    hosted: bool = False  # the provider ran it, so only the model's reply shows it


@dataclass(slots=True)
class ExecutedTool(ToolCall):
    """A tool's span where it was seen to run. Its `id` is that of the request which it served, if known."""

    children: "list[Child]" = field(default_factory=list, repr=False, compare=False)
    # A recorded tool has no children. These are the nodes and tools that ran in it as it was recorded.
    inside: Sequence[str] = field(default=(), repr=False, compare=False)


@dataclass(slots=True)
class ReportedTool(ExecutedTool):
    """A run that only an OpenTelemetry span told of, so nothing could have answered in the tool's place."""


class Document(NamedTuple):
    id: str
    text: str | None  # None where a span leaves content out


@dataclass(frozen=True, slots=True, eq=False)
class Retrieval:
    """What one retriever or reranker returned, best first."""

    documents: tuple[Document, ...]
    reranked: frozenset[str] = frozenset()  # the ids that a reranker was given
    position: tuple[Any, ...] = ()  # sorts those of one step into the order of the program


class AgentTool(ExecutedTool):
    """An agent that ran as another's tool."""


class Prompt(NamedTuple):
    """What a request to a model holds, whatever its wire format."""

    system: Sequence[Any] = ()
    last_message: Any = None
    tools: Sequence[str] = ()  # the names of those that it offers
    tool_choice: str = "auto"  # or "none"; "any" if a tool must be called; "named" if a certain one must


_NO_PROMPT, _NO_BILLING = Prompt(), Billing()


@dataclass
class Call:
    """One request to a model, or one HTTP request of a tool."""

    kind: Literal["chat", "embedding", "other", "utility", "http"]
    source: Source
    node: str | None = None
    judge: bool = False
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    latency: float | None = None  # seconds that the live call took, never a replay's look-up time
    sent: Any = None  # the request's body, which may share its tool schemas with other calls
    reply: Any = None
    request_digest: str = ""
    reply_digest: str = ""
    tool_calls: Sequence[ToolCall] = ()  # those that the reply asks for
    prompt: Prompt = _NO_PROMPT
    cached_tokens: int = 0  # these two are part of `input_tokens`
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0  # part of `output_tokens`
    billing: Billing = _NO_BILLING

    @cached_property
    def request(self) -> Any:
        """A copy of what was sent, which a metric is free to change."""
        import pickle

        return pickle.loads(pickle.dumps(self.sent))  # `deepcopy` takes longer than the replay did


class Incident(NamedTuple):
    """Something that kept a case from running as recorded. It is no crash, and it makes the run invalid."""

    kind: IncidentKind
    node: str | None
    text: str  # completes a sentence whose subject is the node


@dataclass(frozen=True, slots=True)
class Observed:
    """What an integration is able to see of an agent. Of the rest, an empty trace proves nothing."""

    integration: str = ""
    nodes: bool = False  # every node that runs gets a step
    tools: frozenset[str] | None = None  # those that get a span whenever they run; None if it sees no tools
    not_tools: frozenset[str] = frozenset()  # offered to the model as tools, such as handoffs
    topology: Topology | None = None
    other_tools: frozenset[str] = frozenset()  # of agents that it may call, which declare them as they run
    namesakes: frozenset[str] = frozenset()  # a plain function of such a name ran, maybe in its tool's place


@dataclass(slots=True, eq=False, weakref_slot=True)
class Step:
    """One run of one node. A trace's root is a step with no name."""

    node: str = ""  # "rag/rerank" inside a subgraph
    writes: Mapping[str, Any] = field(default_factory=dict)
    next: list[str] | None = None  # where its edges led, by the names in its own graph; None until known
    chose: bool = False  # whether a conditional edge decided `next`
    error: str | None = None
    children: "list[Child]" = field(default_factory=list)
    observed: list[Observed] = field(default_factory=list)  # of each agent that ran directly inside it
    retrievals: list[Retrieval] = field(default_factory=list)

    @property
    def calls(self) -> list[Call]:
        """Its own calls and its tools', without those of the steps inside it. So too `tools` and `rounds`."""
        return [each for each in _through_tools(self.children) if isinstance(each, Call)]

    @property
    def tools(self) -> list[ExecutedTool]:
        return [each for each in _through_tools(self.children) if isinstance(each, ExecutedTool)]

    @property
    def rounds(self) -> "list[list[Step]]":
        if not self.children:
            return []
        return [each for each in _through_tools(self.children) if isinstance(each, list)]

    def open_children(self) -> "list[Child]":
        """Where a span that starts now belongs: under the tool that this step is running, if there is one."""
        running = current_tool.get()
        return running.call.children if running and running.step is self else self.children

    def add_call(self, call: Call) -> None:
        self.open_children().append(call)

    def inner(self, node: str) -> "Step":
        return Step(f"{self.node}/{node}" if self.node else node)

    def begin_round(self, nodes: Sequence[str]) -> "list[Step]":
        """Add a superstep, with one step for each node that runs in it."""
        steps = [self.inner(node) for node in nodes]
        self.open_children().append(steps)
        return steps

    def walk(self) -> "Iterator[Step]":
        """This step and all inside it, parents first."""
        yield self
        for steps in self.rounds:
            for step in steps:
                yield from step.walk()


Child = Call | ExecutedTool | list[Step]


def _through_tools(children: Sequence[Child]) -> list[Child]:
    found = []
    for child in children:
        found.append(child)
        if isinstance(child, ExecutedTool):
            found += _through_tools(child.children)
    return found


@dataclass(slots=True)
class Trace:
    """The spans of one turn, listed by kind."""

    root: Step = field(default_factory=Step)

    @staticmethod
    def joined(turns: "Sequence[Trace]") -> "Trace":
        """Several turns as one."""
        children = [child for turn in turns for child in turn.root.children]
        return Trace(
            Step(children=children, observed=[each for turn in turns for each in turn.root.observed])
        )

    @property
    def steps(self) -> list[Step]:
        return list(self.root.walk())[1:]

    @property
    def path(self) -> list[str]:
        return [step.node for step in self.steps]

    @property
    def calls(self) -> list[Call]:
        return [call for step in self.root.walk() for call in step.calls] if self.root.children else []

    @property
    def tools(self) -> list[ExecutedTool]:
        return [tool for step in self.root.walk() for tool in step.tools] if self.root.children else []

    @property
    def inside_recorded_tools(self) -> list[str]:
        """The nodes and tools that ran there, each under the node that called the recorded tool."""
        if not self.root.children:
            return []
        steps = self.root.walk()
        return [step.inner(name).node for step in steps for tool in step.tools for name in tool.inside]

    @property
    def documents(self) -> list[Document] | None:
        """What was retrieved, each once, or None if no retriever was seen to run."""
        steps = [step for step in self.root.walk() if step.retrievals]
        found: list[Document] = []
        for each in (each for step in steps for each in sorted(step.retrievals, key=lambda it: it.position)):
            found = [old for old in found if old.id not in each.reranked] if each.reranked else found
            found += each.documents
        return list(dict.fromkeys(found)) if steps else None

    @property
    def observed(self) -> list[Observed]:
        """What was declared of the target, and then of each agent that ran."""
        if not self.root.children:
            return [*self.root.observed]
        return [each for step in self.root.walk() for each in step.observed]


class RunningTool(Struct):
    step: Step | None
    call: ExecutedTool
    may_repeat: bool  # a framework reported it, so an `@tool` inside it may report the same run
    owner: Any = None  # a method's `self`


# The step that new spans are entered under. Whoever runs a node sets it.
current_step: ContextVar[Step | None] = ContextVar("evalkit_step", default=None)
current_tool: ContextVar[RunningTool | None] = ContextVar("evalkit_tool", default=None)
