"""The scored cases of one suite. A baseline is a saved Run."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from sys import intern
from types import MappingProxyType
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from evalkit.core.case import Case
from evalkit.core.outcome import Outcome
from evalkit.core.topology import Topology, joined
from evalkit.core.trace import Call, Incident

MACRO_F1 = "routing_macro_f1"
RUBRIC = "rubric"
# With a simulated user: its metric, and the keys that the last turn's labels and output gain.
GOAL, USER_LABEL, ENDING = "goal_met", "user", "ending"
GOAL_MET, OUT_OF_TURNS = "goal met", "out of turns"  # how a conversation with a simulated user ends
BUDGETS = ("tokens", "cost", "model_calls", "steps", "latency")
# In a case's scorers: how the target gave each name that the gold set spells in several ways.
SPELLING, AS_LABELLED, RESPELLED, NEITHER = "spelling", "same", "other", "-"
# Beside the kinds of a Call: one that the agent's own cache answered, and one whose kind was not stored.
CACHED_CALL, ANY_CALL = "cached", "any"
# Scores closer than this are equal: the last digits of a logarithm differ between machines.
TOLERANCE = 1e-9
_SUM_PLACES = 10
KEY_LENGTH = 8  # of a request's key in a baseline: enough to find it among one case's recordings

NOTHING: Mapping[str, Any] = MappingProxyType({})


class Kind(StrEnum):
    """What a metric measures. A custom metric's name may look like a budget's, so this goes with the name."""

    QUALITY = "quality"
    JUDGED = "judged"
    BUDGET = "budget"
    PENALTY = "penalty"  # a custom metric of which less is better. Unlike a budget, it is always gated.

    @property
    def less_is_better(self) -> bool:
        return self in (Kind.BUDGET, Kind.PENALTY)

    def loss(self, before: float, after: float) -> float:
        """How much worse `after` is. Negative for a gain."""
        return after - before if self.less_is_better else before - after


@lru_cache(maxsize=1024)
def kind_of(name: str) -> Kind:
    """The kind of the built-in metric that has this name."""
    family = name.partition(":")[0]
    is_judged = family == "judge" or name == RUBRIC
    return Kind.BUDGET if family in BUDGETS else Kind.JUDGED if is_judged else Kind.QUALITY


def error_type(error: str) -> str:
    return error.partition(":")[0].partition(",")[0]


class Score(NamedTuple):
    """A finite number, or None. An absent score always has a reason, and a judge's has one too."""

    value: float | None
    reason: str | None = None


CALLED = "()"


class StepDigest(NamedTuple):
    """Enough of a step to tell where two runs of a case part ways."""

    node: str
    next: tuple[str, ...] | None  # what a conditional edge chose
    requests: str | None
    replies: str | None
    writes: Mapping[str, str | None]  # None for a key that differs from one replay to the next
    crashed: bool = False

    def tools(self) -> dict[str, tuple[str, str]]:
        """The digests of each tool's arguments and results. `writes` holds them, under "name()"."""
        found = ((key, (value or "").partition(" ")) for key, value in self.writes.items())
        return {key.removesuffix(CALLED): (given, gave) for key, (given, _, gave) in found if gave}


class Trial(Struct):
    """One trial of one case, in full: an outcome and its scores for each turn that ran."""

    outcomes: list[Outcome] = []
    scores: list[dict[str, Score]] = []
    judge_calls: list[Call] = []
    judged_by: dict[str, list[Call]] = {}  # the same calls, by metric
    # By turn: the question and the output that judges were shown, where those are not the turn's own.
    judged: Mapping[int, tuple[Any, Mapping[str, Any]]] | None = None
    forbidden: set[str] = set()  # the names that ran in a turn which forbids them
    # With a simulated user: its side of each turn, its calls, and how it ended unless it was cut short.
    said: Sequence[Any] = ()
    user_calls: Sequence[Call] = ()
    ending: str | None = None


class Detail(NamedTuple):
    case: Case
    trials: Sequence[Trial]


class Spent(NamedTuple):
    """What a target's model calls took in one conversation. An amount that is not known is None."""

    tokens: float | None = None
    cost: float | None = None  # in dollars
    seconds: float | None = None

    @classmethod
    def of(cls, usage: "Usage", conversations: int) -> "Spent | None":
        if not usage.calls:
            return None
        counts = (usage.input_tokens, usage.output_tokens)
        amounts = (None if None in counts else sum(filter(None, counts)), usage.cost, usage.latency)
        return cls(*(each and round(each / conversations, _SUM_PLACES) for each in amounts))


class SentPrompt(NamedTuple):
    """A request to a model as lines of text, whatever its wire format."""

    node: str
    key: str
    lines: tuple[str, ...]

    @classmethod
    def of(cls, node: str | None, key: str, body: Any) -> "SentPrompt":
        return cls(node or "", key[:KEY_LENGTH], tuple(map(intern, _lines(body, ""))))


def _lines(value: Any, name: str) -> Iterator[str]:
    if isinstance(value, dict | list):
        for key, item in sorted(value.items()) if isinstance(value, dict) else ((name, v) for v in value):
            yield from _lines(item, key)
    elif name != "role":
        yield from (str(value) if name in ("content", "text") else f"{name}: {value}").split("\n")


class CaseResult(Struct):
    """Kept small, since a run holds one for each case. Its mappings may be shared: replace, never change."""

    id: str
    fingerprint: str
    scores: Mapping[str, float]  # the mean over trials
    tags: tuple[str, ...] = ()
    must_pass: bool = False
    unscored: Mapping[str, str] = NOTHING  # the reason, by metric
    error: str | None = None
    forbidden: tuple[str, ...] | None = ()  # the forbidden names that ran; None if that is not known
    only_asked: tuple[str, ...] = ()  # those of them that a model asked for, and that were not seen to run
    routes: tuple[tuple[str, str | None], ...] = ()  # expected and taken, for each turn and trial
    repeat: int | None = None  # when above 1; a custom metric may apply to fewer trials
    trials: Mapping[str, tuple[float, ...]] = NOTHING  # when repeated
    turns: tuple[Mapping[str, float], ...] = ()  # each turn's worst scores, in a conversation
    calls: tuple[tuple[str, str], ...] = ()  # each node that made calls, or "" for none, with each kind
    replies: str | None = None  # a digest of each model reply that the target got, with spaces between
    verdicts: Mapping[str, str] = NOTHING  # the same, of each metric's judge
    user: str | None = None  # the same, of each message that a simulated user sent
    ending: str | None = None  # GOAL_MET if it was in every trial, or OUT_OF_TURNS
    steps: tuple[StepDigest, ...] = ()
    scorers: Mapping[str, str] = NOTHING  # rubric and judge, by metric
    revised: tuple[str, ...] = ()  # the metrics that an earlier release might have scored differently
    incidents: tuple[Incident, ...] = ()
    output: Any = None  # cut short, and kept only to be stored or shown; a list in a conversation
    output_digests: str | None = None  # which outlast it; None in a baseline of format 1
    varies: tuple[str, ...] = ()  # the keys left out of `output`, since two replays differed in them
    requests: str | None = None  # the key of each request to a chat model, with spaces between
    prompts: tuple[SentPrompt, ...] = ()  # of those requests, the ones that no cassette held
    spent: Spent | None = None  # None without a model call
    preview: str = ""  # the start of its input
    runs: tuple[int, int] = (0, 0)  # how often the target crashed, and how often it ran
    detail: Detail | None = None


class Usage(Struct):
    """What one node did over a whole run. A sum is None when a part of it is unknown."""

    visits: int = 0
    entries: int = 0  # visits straight from its graph's start
    errors: int = 0
    calls: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    latency: float | None = 0.0
    cost: float | None = 0.0
    next: Counter[str] = msgspec.field(default_factory=Counter)  # how often each edge was taken
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0

    def add(self, other: "Usage") -> None:
        for name, own, added in zip(self.__struct_fields__, astuple(self), astuple(other), strict=True):
            if own is None or added is None:
                setattr(self, name, None)
            elif added and isinstance(own, float):  # rounded, so that the order does not show
                setattr(self, name, round(own + round(added, _SUM_PLACES), _SUM_PLACES))
            elif added:
                setattr(self, name, own + added)


class Evidence(Struct):
    """What the metrics and labels ask about, and what the target showed."""

    reads: dict[str, tuple[str, ...]] = {}  # output keys, by metric
    forbidden: set[str] = set()
    outputs: set[str] = set()
    tools: set[str] = set()  # known, called or offered to a model
    named_tools: set[str] = set()  # by `recorded_tools` or a case's `tool_results`
    unobserved_tools: set[str] = set()  # asked for or offered, and never seen to run
    counted_unobserved: set[str] = set()  # those of them that a `tools` label counted
    recorded_tools: set[str] = set()  # those that were called
    nodes: set[str] = set()  # those in a path that the target gave
    cached_trials: set[str] = set()  # the cases whose trials shared a model call
    # Of names that the gold set spells in several ways, with their labels' keys: those that the target gave,
    # and those labels that were scored in its spelling.
    spellings: set[tuple[str, str]] = set()
    respelled: set[tuple[str, str]] = set()

    def update(self, other: "Evidence") -> None:
        for name in self.__struct_fields__:
            getattr(self, name).update(getattr(other, name))


class Origin(NamedTuple):
    """What a run was made from."""

    goldset: str  # its path from the project's root
    ad_hoc: bool  # no settings name that gold set
    settings: Mapping[str, Any]  # those that decide what is scored, where they are not the defaults


class Shard(NamedTuple):
    number: int  # from 1
    total: int
    identity: str  # a digest of the gold set, the commit and the edits since
    options: str  # a digest of the settings that it ran with


NO_NODE = "(no node)"
JUDGE = "(judge)"


@dataclass
class Run:
    suite: str
    cases: list[CaseResult] = field(default_factory=list)  # sorted by id
    metrics: dict[str, Kind] = field(default_factory=dict)
    goldset: str = ""  # as it is named to a command
    origins: list[Origin] = field(default_factory=list)  # a merged baseline may have several, an old one none
    outdated: set[str] = field(default_factory=set)  # the cases that an earlier release scored
    calls: Counter[tuple[str, str | None]] = field(default_factory=Counter)  # by source and model
    usage: dict[str, Usage] = field(default_factory=dict)  # by node, NO_NODE, JUDGE or USER
    recordings: Counter[str] = field(default_factory=Counter)  # "used" and "unused" in replay, and "files"
    topology: Topology | None = None
    problems: list[str] = field(
        default_factory=list
    )  # why it cannot be trusted, besides its cases' incidents
    warnings: list[str] = field(default_factory=list)
    evidence: Evidence = field(default_factory=Evidence)
    shard: Shard | None = None
    narrowed: bool = False  # some of the suite's metrics were left out
    partial: bool = False  # some of the suite's cases were left out
    chosen_from: int | None = None  # the size of the suite, where the user chose these cases of it
    # A baseline's outputs stay in its file. This reads those of the given cases.
    read_outputs: Callable[[Collection[str]], Mapping[str, Any]] | None = None

    @property
    def is_complete(self) -> bool:
        """Whether every case ran as recorded, so that what none of them did is known not to happen."""
        return not self.partial and not any(result.incidents for result in self.cases)

    @property
    def shows_spend(self) -> bool:
        """Whether the terminal lists what each node spent."""
        return any(kind in (Kind.JUDGED, Kind.BUDGET) for kind in self.metrics.values())

    def add(self, part: "Run") -> None:
        """Take in a run of other cases of the suite, from a shard or a worker. The cases are not sorted."""
        self.cases += part.cases
        self.metrics |= part.metrics
        self.topology = joined(self.topology, part.topology)
        self.outdated |= part.outdated
        self.calls.update(part.calls)
        self.recordings.update(part.recordings)
        self.evidence.update(part.evidence)
        for node, usage in part.usage.items():
            self.usage.setdefault(node, Usage()).add(usage)
        self.problems = list(dict.fromkeys(self.problems + part.problems))
        self.warnings = list(dict.fromkeys(self.warnings + part.warnings))

    def count_calls(self, source: str) -> int:
        return sum(count for (each, _), count in self.calls.items() if each == source)
