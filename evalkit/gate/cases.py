"""What single cases show: incidents, crashes, `must_pass`, wrong turns and unstable trials."""

from collections.abc import Iterator
from math import fsum

from evalkit.gate.figures import number
from evalkit.gate.limits import passes
from evalkit.gate.pairing import Group, count, some
from evalkit.gate.verdict import Reason, Repeats, SuiteVerdict
from evalkit.run import CaseResult, Run, is_budget
from evalkit.settings.gate import GateSettings
from evalkit.trace import Incident

_MOST_CAUSES = 5
_NEXT_STEPS = {
    "miss": "Record {them} with:\n  evalkit record {goldset}",
    "failed": "Check the endpoint and the key, and run the command again. What was recorded is kept.",
    "refused": "",
    "damaged": "",
}


def judge_cases(verdict: SuiteVerdict, everything: Group, gate: GateSettings) -> None:
    run = verdict.run
    crashed, not_passed, not_scored = [], [], []
    for result, old in everything:
        faults = [_incident_text(run, [result.id], incident) for incident in result.incidents]
        if result.error and verdict.has_baseline and not (old and old.error):
            crashed.append(result.id)
            faults.append(f"crashed with {result.error}")
        if result.must_pass and (shortfall := _shortfall(result, gate)):
            not_passed.append(result.id)
            faults.append(f"must pass, but {shortfall}")
        elif result.must_pass and not result.incidents and (why := _why_unchecked(result, run, gate)):
            not_scored.append(result.id)
            faults.append(f"must pass, but was not scored: {why}")
        if faults:
            verdict.case_faults[result.id] = faults
        if result.turns and not result.incidents:
            verdict.wrong_turns[result.id] = _first_wrong_turn(result, gate)
    if crashed:
        verdict.reasons.append(Reason("fail", f"{count(len(crashed))} newly crashed: {some(crashed)}"))
    if not_passed:
        verdict.reasons.append(Reason("fail", f"must_pass did not hold for {some(not_passed)}"))
    if not_scored:
        verdict.reasons.append(Reason("invalid", f"must_pass could not be checked for {some(not_scored)}"))
    verdict.reasons += [Reason("invalid", text) for text in incident_texts(run)]
    verdict.repeats = {name: found for name in run.metrics if (found := _repeats(name, run, gate))}


def _shortfall(result: CaseResult, gate: GateSettings) -> str:
    if result.error:
        return "it crashed"
    failed = {name: value for name, value in result.scores.items() if not passes(name, value, gate)}
    return ", ".join(f"{name} is {number(value, 1.0)}" for name, value in failed.items())


def _why_unchecked(result: CaseResult, run: Run, gate: GateSettings) -> str:
    def can_fail(metric: str) -> bool:
        return not is_budget(metric) or metric in gate.pass_at

    if reasons := [reason for metric, reason in result.unscored.items() if can_fail(metric)]:
        return some(reasons)
    return "" if run.narrowed or any(map(can_fail, result.scores)) else "no metric applies to it"


def _first_wrong_turn(result: CaseResult, gate: GateSettings) -> int | None:
    for at, scores in enumerate(result.turns, start=1):
        if not all(passes(name, value, gate) for name, value in scores.items()):
            return at
    return len(result.turns) if result.error else None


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
    subject = {None: "the target", "judge": "the judge"}.get(incident.node, f'node "{incident.node}"')
    what = incident.text if incident.kind == "damaged" else f"{subject} {incident.text}"
    others = (
        f"The same goes for {count(len(cases) - 1, 'other case')} ({some(cases[1:])}). " if cases[1:] else ""
    )
    next_step = _NEXT_STEPS[incident.kind].format(them="them" if others else "it", goldset=run.goldset)
    return f"{run.suite}/{cases[0]}: {what}\n{others}{next_step}".rstrip()


def _repeats(metric: str, run: Run, gate: GateSettings) -> Repeats | None:
    if is_budget(metric) or not any(result.trials for result in run.cases):
        return None
    passed = {
        result.id: [passes(metric, value, gate) for value in result.trials[metric]]
        for result in run.cases
        if metric in result.trials
    }
    if not passed:
        return None
    return Repeats(
        trials=max(map(len, passed.values())),
        pass_at_k=fsum(map(any, passed.values())) / len(passed),
        pass_all_k=fsum(map(all, passed.values())) / len(passed),
        unstable=[case for case, trials in passed.items() if any(trials) and not all(trials)],
    )
