"""The rules on what single cases show, whatever the means do, and their wrong turns and unstable trials."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import starmap
from math import comb, fsum

from evalkit.core.run import TOLERANCE, CaseResult, Kind, Run
from evalkit.core.trace import USER, Incident
from evalkit.gate.comparison import Comparison
from evalkit.gate.figures import number
from evalkit.gate.limits import Limits
from evalkit.gate.pairs import count, newly_forbidden, some
from evalkit.gate.verdict import Reason, Repeats, SuiteVerdict
from evalkit.settings.gate import GateSettings

_MOST_CAUSES = 5
_SUBJECTS = {None: "the target", "judge": "the judge", USER: "the simulated user"}
_NEXT_STEPS = {
    "miss": "Record {them} with:\n  evalkit record {goldset}",
    "failed": "Check the endpoint and the key, and run the command again. What was recorded is kept.",
    "refused": "",
    "damaged": "",
}

_MOST_POWERS = 10


def crashes(comparison: Comparison) -> Iterator[Reason]:
    """A case crashes that no baseline shows crashing."""
    faults = {
        result.id: [f"crashed with {result.error}"]
        for result, old in comparison.everything
        if result.error and not (old and old.error)
    }
    if faults:
        verb = "newly crashed" if comparison.baseline else "crashed"
        yield Reason("fail", f"{count(len(faults))} {verb}: {some(faults)}", faults=faults)


def forbidden_ran(comparison: Comparison) -> Iterator[Reason]:
    """A forbidden node or tool runs in a case where it did not. No gain, limit or mode excuses that."""
    everything, metric, cases = comparison.everything, "forbidden_avoided", dict[str, list[str]]()
    for result, old in everything.shared():
        if not result.forbidden or everything.was_rescored(metric, result, old):
            continue
        if old.forbidden is not None:
            names = newly_forbidden(result, old)
        else:
            names = [*result.forbidden] * (
                old.scores.get(metric, 0) - result.scores.get(metric, 1) > TOLERANCE
            )
        for name in names:
            cases.setdefault(name, []).append(result.id)
    figure = next((c.figure for c in comparison.checks if c.figure.metric == metric), None)
    for name, ids in sorted(cases.items()):
        faults = {case: [f'ran "{name}", which it forbids'] for case in ids}
        yield Reason(
            "fail", f'the forbidden "{name}" ran where it did not before: {some(ids)}', figure, faults
        )


def must_pass(comparison: Comparison) -> Iterator[Reason]:
    not_passed, not_scored = {}, {}
    for result in (result for result in comparison.run.cases if result.must_pass):
        if shortfall := _shortfall(result, comparison):
            not_passed[result.id] = [f"must pass, but {shortfall}"]
        elif not result.incidents and (why := _why_unchecked(result, comparison)):
            not_scored[result.id] = [f"must pass, but was not scored: {why}"]
    if not_passed:
        yield Reason("fail", f"must_pass did not hold for {some(not_passed)}", faults=not_passed)
    if not_scored:
        yield Reason("invalid", f"must_pass could not be checked for {some(not_scored)}", faults=not_scored)


def _shortfall(result: CaseResult, comparison: Comparison) -> str:
    if result.error:
        return "it crashed"
    failed = [f"{name} is {number(result.scores[name], 1.0)}" for name in _failed(result.scores, comparison)]
    return ", ".join(failed or [f'"{name}" ran, which it forbids' for name in result.forbidden or ()])


def _failed(scores: Mapping[str, float], comparison: Comparison) -> list[str]:
    return [name for name, value in scores.items() if not comparison.limits[name].passes(value)]


def _why_unchecked(result: CaseResult, comparison: Comparison) -> str:
    can_fail = {name for name, limits in comparison.limits.items() if limits.can_fail_a_case}
    if reasons := [reason for metric, reason in result.unscored.items() if metric in can_fail]:
        return some(reasons)
    return "" if comparison.run.narrowed or can_fail & result.scores.keys() else "no metric applies to it"


def incidents(comparison: Comparison) -> Iterator[Reason]:
    """A case did not run as recorded."""
    run = comparison.run
    faults = {
        result.id: [_incident_text(run, [result.id], incident) for incident in result.incidents]
        for result in run.cases
        if result.incidents
    }
    for at, text in enumerate(incident_texts(run)):
        yield Reason("invalid", text, faults={} if at else faults)


def incident_texts(run: Run) -> Iterator[str]:
    """One text for each cause. Only a case's first incident counts, since the rest follow from it."""
    cases: dict[Incident, list[str]] = {}
    for result in run.cases:
        if result.incidents:
            cases.setdefault(result.incidents[0], []).append(result.id)
    ranked = sorted(cases, key=lambda incident: -len(cases[incident]))
    yield from (_incident_text(run, cases[incident], incident) for incident in ranked[:_MOST_CAUSES])
    if rest := [case for incident in ranked[_MOST_CAUSES:] for case in cases[incident]]:
        yield f"{count(len(rest), 'more case')} did not run as recorded: {some(rest)}"


def _incident_text(run: Run, cases: list[str], incident: Incident) -> str:
    subject = _SUBJECTS.get(incident.node, f'node "{incident.node}"')
    what = incident.text if incident.kind == "damaged" else f"{subject} {incident.text}"
    others = (
        f"The same goes for {count(len(cases) - 1, 'other case')} ({some(cases[1:])}). " if cases[1:] else ""
    )
    next_step = _NEXT_STEPS[incident.kind].format(them="them" if others else "it", goldset=run.goldset)
    return f"{run.suite}/{cases[0]}: {what}\n{others}{next_step}".rstrip()


def wrong_cases(verdict: SuiteVerdict, gate: GateSettings) -> set[str]:
    """The cases that got worse, crashed, did not run as recorded, or did not pass every metric."""
    limits = {name: Limits(name, kind, gate) for name, kind in verdict.run.metrics.items()}
    wrong = {*verdict.case_faults, *(change.case for change in verdict.regressions)}
    is_enough = cache(lambda name, value: limits[name].passes(value))
    for result in verdict.run.cases:
        passes = all(starmap(is_enough, result.scores.items()))
        if result.error or result.incidents or result.forbidden or result.unscored or not passes:
            wrong.add(result.id)
    return wrong


def wrong_turns(comparison: Comparison) -> dict[str, int | None]:
    """Each conversation's first wrong turn, from 1."""
    found = {}
    for result in (each for each in comparison.run.cases if each.turns and not each.incidents):
        wrong = (at for at, scores in enumerate(result.turns, start=1) if _failed(scores, comparison))
        found[result.id] = next(wrong, len(result.turns) if result.error else None)
    return found


def repeats(comparison: Comparison) -> dict[str, Repeats]:
    if comparison.run.evidence.cached_trials:
        return {}
    repeated, found = [result for result in comparison.run.cases if result.trials], {}
    for metric, limits in comparison.limits.items():
        passed = {
            each.id: [*map(limits.passes, each.trials[metric])] for each in repeated if metric in each.trials
        }
        if passed and limits.kind is not Kind.BUDGET:
            found[metric] = Repeats(
                trials=max(map(len, passed.values())),
                pass_at_k=fsum(map(any, passed.values())) / len(passed),
                pass_all_k=fsum(map(all, passed.values())) / len(passed),
                unstable=[case for case, trials in passed.items() if any(trials) and not all(trials)],
                pass_all=[
                    fsum(comb(sum(each), k) / comb(len(each), k) for each in passed.values()) / len(passed)
                    for k in range(1, min(_MOST_POWERS, *map(len, passed.values())) + 1)
                ],
            )
    return found
