"""The three alarms. One that could not be checked says so, and is never shown as clear."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from evalkit.core.outcome import NEXT
from evalkit.core.run import TOLERANCE, Run
from evalkit.gate.pairs import count
from evalkit.gate.verdict import SuiteVerdict
from evalkit.report.spend import is_cut_short, spend_of, tokens_text, usage_under
from evalkit.report.weekly.history import Week
from evalkit.settings.alarms import AlarmSettings

State = Literal["raised", "not checked", "partly checked", "clear", "off"]
_NAMES = {
    "node_failure_rate": "Failing nodes",
    "routing_seconds": "Slow routing",
    "token_rise": "Rising tokens",
}


class Reading(NamedTuple):
    suite: str
    value: float | None  # None where it could not be taken, and then `text` says why
    text: str


class Alarm(NamedTuple):
    name: str  # its setting
    rule: str
    limit: float | None
    readings: list[Reading]

    @property
    def raised(self) -> list[Reading]:
        limit = self.limit
        return [r for r in self._highest_first() if limit is not None and (r.value or 0) > limit + TOLERANCE]

    @property
    def state(self) -> State:
        if self.limit is None:
            return "off"
        if self.raised:
            return "raised"
        taken = len(self._highest_first())
        return "not checked" if not taken else "clear" if taken == len(self.readings) else "partly checked"

    @property
    def lines(self) -> list[str]:
        """What is over the limit, else what comes nearest to it, and then what could not be checked."""
        lines = [f"{each.suite}: {each.text}." for each in self.raised]
        for top in [] if lines else self._highest_first()[:1]:
            nothing_failed = self.name == "node_failure_rate" and not top.value
            lines.append(
                "No node failed." if nothing_failed else f"The highest is in {top.suite}: {top.text}."
            )
        unchecked: dict[str, list[str]] = {}
        for each in self.readings:
            if each.value is None:
                unchecked.setdefault(each.text, []).append(each.suite)
        everywhere = len(unchecked) == 1 and not lines
        for why, suites in unchecked.items():
            named = ", ".join(dict.fromkeys(filter(None, suites)))
            lines.append(f"Not checked{'' if everywhere or not named else f' for {named}'}: {why}.")
        return lines

    def _highest_first(self) -> list[Reading]:
        taken = (each for each in self.readings if each.value is not None)
        return sorted(taken, key=lambda each: -(each.value or 0))


def check_alarms(
    verdicts: Sequence[SuiteVerdict],
    outputs: Mapping[str, Mapping[str, str]],
    before: Week | None,
    limits: AlarmSettings,
) -> list[Alarm]:
    """`outputs` has each suite's setting of that name, which may say where its route is chosen."""
    runs = [verdict.run for verdict in verdicts]

    def alarm(name: str, rule: str, read: Callable[[Run], Iterable[Reading]], *more: Reading) -> Alarm:
        limit = getattr(limits, name)
        if limit is None:
            return Alarm(name, _NAMES[name], None, [])
        readings = [reading for run in runs for reading in _why_unreadable(run) or read(run)]
        nothing = [Reading("", None, "no suite has anything that it applies to")]
        rule = rule.format(percent=f"{100 * limit:g}%", limit=f"{limit:g}")
        return Alarm(name, rule, limit, [*readings, *more] or nothing)

    visited = {node for run in runs for node in run.usage}
    strays = [node for node in limits.routing_nodes or () if node not in visited]
    return [
        alarm("node_failure_rate", "A node fails on more than {percent} of calls", _failure_rates),
        alarm(
            "routing_seconds",
            "Routing takes over {limit} s on average",
            lambda run: _routing_times(run, outputs[run.suite], limits),
            *(Reading("", None, f'routing_nodes names "{node}", which no case visits') for node in strays),
        ),
        alarm(
            "token_rise",
            "Tokens per conversation rise more than {percent}",
            lambda run: _token_rise(run, before),
        ),
    ]


def _why_unreadable(run: Run) -> list[Reading]:
    if not run.cases:
        return [Reading(run.suite, None, "the suite did not run")]
    return [Reading(run.suite, None, "some calls were missed or got no reply")] if is_cut_short(run) else []


def _target_runs(run: Run) -> tuple[int, int]:
    """How often the target crashed, and how often it ran."""
    return sum(result.runs[0] for result in run.cases), sum(result.runs[1] for result in run.cases)


def _failure_rates(run: Run) -> Iterator[Reading]:
    counts = {f'node "{node}"': (use.errors, use.visits) for node, use in run.usage.items() if use.visits}
    crashes, runs = _target_runs(run)
    # A timeout, or a target that is no graph, crashes without any node having failed.
    if not counts or crashes > sum(errors for errors, _ in counts.values()):
        counts["the target"] = (crashes, runs)
    for who, (errors, visits) in counts.items():
        text = f"{who} failed on {errors:,} of {count(visits, 'call')} ({errors / visits:.1%})"
        yield Reading(run.suite, errors / visits, text)


def _routing_times(run: Run, outputs: Mapping[str, str], limits: AlarmSettings) -> Iterator[Reading]:
    for node in _routing_nodes(run, outputs, limits):
        spent, who = usage_under(run, node), f'node "{node}"' if node else "the target"
        visits = run.usage[node].visits if node else _target_runs(run)[1]
        if not spent.calls:
            yield Reading(run.suite, None, f"{who} made no model call, and only those are timed")
        elif spent.latency is None:
            yield Reading(run.suite, None, f"the recordings of {who} hold no times")
        else:
            seconds = spent.latency / visits
            when = " when recorded" if run.count_calls("replayed") else ""
            yield Reading(run.suite, seconds, f"{who} took {seconds:.2f} s on average{when}")


def _routing_nodes(run: Run, outputs: Mapping[str, str], limits: AlarmSettings) -> list[str]:
    """Those that are named, or else those whose choice is scored. "" is a target that has no nodes."""
    visited = [node for node, use in run.usage.items() if use.visits]
    sources = [outputs.get(key, "") for key in ("route", "routes")]
    named = limits.routing_nodes or [each.removeprefix(NEXT) for each in sources if each.startswith(NEXT)]
    if named:
        return [node for node in dict.fromkeys(named) if node in visited]
    if not any(name.startswith(("routing_", "routes_")) for name in run.metrics):
        return []
    choosers = {edge.source for edge in run.topology.edges if edge.conditional} if run.topology else set()
    # Usage is in the order of first visits, and later choices are the workers' own.
    return [next((node for node in visited if node in choosers), "")]


def _token_rise(run: Run, before: Week | None) -> Iterator[Reading]:
    then, now = before.suites.get(run.suite) if before else None, spend_of(run).tokens
    if not usage_under(run, "").calls and not (then and then.tokens):
        return
    if before is None:
        yield Reading(run.suite, None, "there is no earlier week")
    elif then is None or not then.trusted:
        yield Reading(run.suite, None, f"{before.week} has no trusted run to compare with")
    elif now is None or not then.tokens:
        yield Reading(
            run.suite, None, f"no tokens were counted {'this week' if then.tokens else f'in {before.week}'}"
        )
    else:
        rise = now / then.tokens - 1
        text = f"{tokens_text(then.tokens)} → {tokens_text(now)} tokens since {before.week} ({rise:+.0%})"
        yield Reading(run.suite, rise, text)
