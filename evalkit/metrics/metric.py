"""The two records that describe scoring: a Metric, and a Label that cases carry for metrics to read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from evalkit.core.case import Case
from evalkit.core.outcome import Outcome
from evalkit.core.plain import to_json
from evalkit.core.run import Kind, Score
from evalkit.core.topology import Topology
from evalkit.metrics.values import Schema, text_cell

if TYPE_CHECKING:
    from evalkit.judges.rubrics import Rubric
    from evalkit.settings.site import Site
    from evalkit.settings.suite import SuiteSettings

PASSED = Score(1.0)
_MOST_LISTED = 10


@dataclass(frozen=True)
class Metric:
    """In a conversation `score` is called for each turn, with that turn's input and labels as the case."""

    name: str
    score: Callable[[Case, Outcome], Score | None]  # None where the metric does not apply
    label: str | None = None  # the key under `expected` without which it does not apply
    reads: tuple[str, ...] = ()  # output keys, of which some case must output one
    also_reads: tuple[str, ...] = ()  # output keys that it can do without
    # Whether a run that a miss cut short had already gone wrong for good.
    already_wrong: Callable[[Case, Outcome, Topology | None], bool] | None = None
    scorer: str | None = None  # a digest of its rubric and judge, which may not change without `accept`
    kind: Kind = Kind.QUALITY
    rubric: "Rubric | None" = None  # a judge's, unless each case has its own

    def applies_to(self, case: Case) -> bool:
        return self.label is None or self.label in case.expected


class Label(Struct, frozen=True):
    """One key under `expected`, with all that gold sets and the runner know about it."""

    key: str
    read: Callable[[Any, str], Any]  # checks a JSON value, and gives the one form that `Case.expected` holds
    schema: Schema  # the JSON values that `read` accepts
    metrics: Sequence[Metric] = ()
    defaults: Sequence[str] | None = None  # the metrics that score it unless a suite names others
    cell: Callable[[str, str], Any] = text_cell  # turns a table's cell into the JSON value
    headings: Sequence[str] = ()  # further names for its column
    # Metrics that are built from their name and the suite's settings. "@K" in a name stands for a cut-off.
    builders: Mapping[str, Callable[[str, "SuiteSettings", "Site"], Metric]] = {}
    names: Callable[[Any], Iterable[str]] | None = None  # the routes, nodes, tools or documents in its value

    @property
    def default_metrics(self) -> Sequence[str]:
        return [self.key] if self.defaults is None else self.defaults


def comparing(
    name: str,
    label: str,
    shape: Callable[[Any], Any],
    compare: Callable[[Any, Any], float | Score],
    output: str | None = None,
) -> Metric:
    """A metric that scores `compare(shape(output), label)`. The output's key is the label's unless given."""
    key = output or label

    def score(case: Case, outcome: Outcome) -> Score:
        # A case that calls no tool need not say so. Any other missing output is a wrong one.
        if key not in outcome.output and key != "tools":
            return Score(0.0, f'the target gave no "{key}"')
        found = compare(shape(outcome.output.get(key)), case.expected[label])
        return found if isinstance(found, Score) else Score(float(found))

    def took_wrong_route(case: Case, outcome: Outcome, topology: Topology | None) -> bool:
        return key in outcome.output and score(case, outcome).value == 0

    return Metric(
        name, score, label, (key,), already_wrong=took_wrong_route if key in ("route", "routes") else None
    )


def listed(values: Sequence[str]) -> str:
    """Values in quotes, for a reason. Each is whole, since half a credential could not be hidden."""
    more = f" and {len(values) - _MOST_LISTED} more" if len(values) > _MOST_LISTED else ""
    return ", ".join(map(to_json, values[:_MOST_LISTED])) + more
