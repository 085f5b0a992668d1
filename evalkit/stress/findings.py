"""What a stress run of one suite found."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evalkit.core.files import shown
from evalkit.core.run import Run
from evalkit.gate.verdict import Reason, SuiteVerdict
from evalkit.stress.faults import ALWAYS, Fault
from evalkit.stress.rules import Weakness

# "Every attempt" is simpler than a count, which one more retry would get past without fixing anything.
_WEIGHTS = {1: 1, ALWAYS: 2}


@dataclass(frozen=True)
class Trigger:
    """All that it takes to show a weakness again: a case, and any faults or variant."""

    case: str
    faults: tuple[Fault, ...] = ()
    variant: str | None = None  # of the input

    def in_words(self) -> str:
        if self.variant:
            return f"with its input varied ({self.variant})"
        return (
            "after " + " and ".join(map(Fault.in_words, self.faults)) if self.faults else "without any fault"
        )

    def command(self, goldset: Path, options: Sequence[str]) -> str:
        words = ["evalkit", "stress", shown(goldset), *options, "--case", self.case]
        if self.variant:
            words += ["--inputs", "--variant", self.variant]
        words += [word for fault in self.faults for word in ("--fault", str(fault))]
        return shlex.join(words if self.faults or self.variant else [*words, "--fault", "none"])


@dataclass
class Finding:
    weakness: Weakness
    trigger: Trigger
    unrecorded: int = 0  # requests that the faults led to, which got a 503
    live: bool = False
    kinds: set[str] = field(default_factory=set)  # of all the single faults that show it
    cases: set[str] = field(default_factory=set)  # all that showed it

    @property
    def node(self) -> str:
        return self.weakness.node or "".join(fault.call.node for fault in self.trigger.faults[:1])

    @property
    def size(self) -> tuple[int, bool, int]:
        faults = self.trigger.faults
        return len(faults), bool(self.unrecorded), sum(_WEIGHTS.get(f.times, f.times + 1) for f in faults)

    def in_words(self) -> str:
        return f'case "{self.trigger.case}" {self.trigger.in_words()}: {self.weakness.in_words()}'


@dataclass
class Report:
    suite: str
    goldset: Path
    findings: dict[Weakness, Finding] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # why it cannot be trusted
    notes: list[str] = field(default_factory=list)
    cases: int = 0
    runs: int = 0
    combined: int = 0  # the runs with several faults
    unrecorded: int = 0
    not_tried: int = 0
    live_calls: int = 0
    # Runs with one fault, by node and kind; or with one variant, by its name.
    tried: Counter[tuple[str, str]] = field(default_factory=Counter)
    survived: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add(self, found: Finding) -> None:
        """Each weakness is kept once, with the smallest trigger that has shown it."""
        known = self.findings.setdefault(found.weakness, found)
        known.cases.add(found.trigger.case)
        if len(found.trigger.faults) == 1:
            known.kinds.add(found.trigger.faults[0].kind)
        if found.size < known.size:
            found.kinds, found.cases = known.kinds, known.cases
            self.findings[found.weakness] = found

    def tally(self, node: str, kind: str, survived: bool) -> None:
        self.tried[node, kind] += 1
        self.survived[node, kind] += survived

    @property
    def verdict(self) -> SuiteVerdict:
        reasons = [Reason("fail", finding.in_words()) for finding in self.findings.values()]
        return SuiteVerdict(Run(self.suite), reasons + [Reason("invalid", text) for text in self.problems])
