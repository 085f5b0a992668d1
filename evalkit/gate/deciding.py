"""Reaches one suite's verdict."""

from collections import Counter
from collections.abc import Iterator

from evalkit.gate.blame import causes
from evalkit.gate.cases import judge_cases
from evalkit.gate.coverage import coverage_reasons
from evalkit.gate.figures import comparable, figure_for, loss
from evalkit.gate.limits import Check, allowed_loss, allowed_unscored, is_gated
from evalkit.gate.pairing import Group, count, moved_yardsticks, pair, slices, some
from evalkit.gate.verdict import Change, Reason, SuiteVerdict
from evalkit.run import TOLERANCE, Run, is_budget
from evalkit.settings.gate import GateSettings


def decide(
    run: Run,
    baseline: Run | None,
    gate: GateSettings,
    *,
    need_baseline: bool = False,
    hidden_model: bool = False,
) -> SuiteVerdict:
    """`hidden_model` says that the target may have called a live model that could not be seen."""
    verdict = SuiteVerdict(run, notes=[*run.warnings], has_baseline=baseline is not None)
    verdict.inconclusive_fails = gate.on_inconclusive == "fail"
    everything, verdict.new_cases, changed, gone = pair(run, baseline)
    groups = [everything, *slices(everything, gate)]
    _list_changes(verdict, everything, gate)
    _judge_figures(verdict, groups, gate, hidden_model)
    judge_cases(verdict, everything, gate)
    worse = list(dict.fromkeys(change.case for change in verdict.regressions))
    if gate.max_worse is not None and len(worse) > gate.max_worse:
        text = f"{count(len(worse))} got worse, and max_worse is {gate.max_worse}: {some(worse)}"
        verdict.reasons.append(Reason("fail", text))
    verdict.reasons += coverage_reasons(run, gate.min_coverage)
    doubts = [*run.problems, *_empty(verdict, groups, gate)]
    verdict.notes += _unmeasured(verdict)
    accept = _accept_command(run)
    if baseline is not None:
        gated = [name for name in run.metrics if is_gated(name, gate)]
        moved = {"the baseline has cases that are gone": gone, "the input or a label changed": changed}
        moved |= moved_yardsticks(everything, run, gate, gated)
        for what, ids in _uncompared(run, baseline, everything, gate):
            moved.setdefault(what, []).extend(ids)
        doubts += [
            f"{what}: {some(ids)}. If that is meant, run {accept}" for what, ids in moved.items() if ids
        ]
    elif need_baseline:
        doubts.append(f"there is no baseline, so no regression can be seen. Run {accept} and commit the file")
    else:
        verdict.notes.append(
            f"No baseline yet, so only min, max and must_pass apply. Make one with {accept}."
        )
    verdict.reasons += [Reason("invalid", text) for text in doubts]
    if run.narrowed:
        verdict.notes.append(f"Narrowed by --metric to {', '.join(run.metrics)}: the rest was not checked.")
    return verdict


def behind(run: Run, baseline: Run, gate: GateSettings) -> Iterator[Reason]:
    """For `require_current`: gains and new cases that the baseline does not protect yet."""
    everything, new, _, _ = pair(run, baseline)
    mended = [result.id for result, old in everything.shared() if old.error and not result.error]
    gains = [change.case for change in _changes(run, everything, gate) if not _is_loss(change)]
    scored = [case for metric in run.metrics for case in _newly_scored(metric, everything, gate)]
    if ahead := sorted({*gains, *mended, *scored, *new}):
        text = f"the baseline is behind: {some(ahead)} got better or are new"
        yield Reason("invalid", f"{text}. Protect them with {_accept_command(run)}")


def _newly_scored(metric: str, everything: Group, gate: GateSettings) -> list[str]:
    pairs = everything.shared() if allowed_loss(metric, gate) is not None else ()
    return [result.id for result, old in pairs if metric in old.unscored and metric in result.scores]


def _uncompared(
    run: Run, baseline: Run, everything: Group, gate: GateSettings
) -> Iterator[tuple[str, list[str]]]:
    """What the baseline left unscored cannot get worse, so max_unscored limits that too."""
    for metric in run.metrics:
        if ids := _newly_scored(metric, everything, gate):
            total = sum(metric in old.scores or metric in old.unscored for old in baseline.cases)
            if len(ids) > allowed_unscored(metric, gate) * total + TOLERANCE:
                yield f"{metric} is not in the baseline", ids


def _accept_command(run: Run) -> str:
    return f"`evalkit accept {run.goldset or run.suite}`"


def _changes(run: Run, everything: Group, gate: GateSettings) -> Iterator[Change]:
    for metric in run.metrics:
        for result, old in comparable(metric, everything) if allowed_loss(metric, gate) is not None else ():
            before = old.scores[metric]
            after = result.scores.get(metric, before)
            if abs(after - before) > TOLERANCE:
                yield Change(result.id, metric, before, after)


def _is_loss(change: Change) -> bool:
    return loss(change.metric, change.before, change.after) > 0


def _list_changes(verdict: SuiteVerdict, everything: Group, gate: GateSettings) -> None:
    changes = list(_changes(verdict.run, everything, gate))
    losses = list(filter(_is_loss, changes))
    blamed = causes(everything, {change.case for change in losses})
    verdict.regressions = [change._replace(cause=blamed[change.case]) for change in losses]
    verdict.gains = [change for change in changes if not _is_loss(change)]


def _judge_figures(
    verdict: SuiteVerdict, groups: list[Group], gate: GateSettings, hidden_model: bool
) -> None:
    excused = {metric: _excuse_unscored(verdict, metric, gate) for metric in verdict.run.metrics}
    every = (
        Check(figure_for(metric, group), group, gate, excused[metric])
        for group in groups
        for metric in excused
    )
    checks = [check for check in every if check.figure.total or check.group.name is None]
    verdict.figures = [check.figure for check in checks]
    found = [(check, Reason("fail", text)) for check in checks for text in check.broken_bounds()]
    if gate.mode == "strict":
        moved = (check for check in checks if check.figure.moved)
        found[:0] = [
            (check, Reason("fail", text)) for check in moved for text in check.strict_loss(check.pairs())
        ]
    else:
        from evalkit.gate.statistical import judge_statistically

        found[:0] = judge_statistically(checks, hidden_model)
    for check in checks:
        if (
            not check.excused
            and check.figure.scored < check.figure.total
            and is_gated(check.figure.metric, gate)
        ):
            check.figure.verdict = "invalid"
    for check, reason in found:
        verdict.reasons.append(reason)
        if check.figure.verdict == "pass" or reason.verdict == "fail":
            check.figure.verdict = reason.verdict


def _excuse_unscored(verdict: SuiteVerdict, metric: str, gate: GateSettings) -> bool:
    """Whether the metric's unscored cases are within max_unscored. A miss never is."""
    cases = verdict.run.cases
    unscored = [result for result in cases if metric in result.unscored]
    own = [result for result in unscored if not result.incidents]
    if not own:
        return not unscored
    total = len(unscored) + sum(metric in result.scores for result in cases)
    within = len(own) <= allowed_unscored(metric, gate) * total + TOLERANCE and len(own) < total
    reason = Counter(result.unscored[metric] for result in own).most_common(1)[0][0]
    text = (
        f"{metric} left {len(own)} of {count(total)} unscored ({some([each.id for each in own])}): {reason}"
    )
    if within or not is_gated(metric, gate):
        verdict.notes.append(text)
    elif not any(problem.startswith(reason) for problem in verdict.run.problems):
        limit = "" if is_budget(metric) else f". max_unscored is {gate.max_unscored:g}"
        verdict.reasons.append(Reason("invalid", text + limit))
    return within and len(own) == len(unscored)


def _empty(verdict: SuiteVerdict, groups: list[Group], gate: GateSettings) -> Iterator[str]:
    if verdict.run.partial:
        yield "only a part of the cases ran. Gate the whole suite, or merge its shards"
        return
    if not verdict.run.cases:
        yield "there are no cases"
    for name, figure in verdict.metrics.items():
        if not figure.total:
            yield f"{name} applies to no case. Label some, or take the metric out"
    # A slice that the gate names must have a score, unless the run is invalid for the lack of one already.
    measured = {
        figure.slice
        for figure in verdict.figures
        if figure.scored or figure.verdict == "invalid" or figure.slice not in list(gate.slices)
    }
    for group in groups[1:]:
        if not group.cases or not (group.name in measured or verdict.run.narrowed):
            yield f'the slice "{group.name}" has no scored case. Tag some, or take it out of gate.slices'


def _unmeasured(verdict: SuiteVerdict) -> Iterator[str]:
    """What a pass does not cover, though it may seem to."""
    run = verdict.run
    quality = {name for name in run.metrics if not is_budget(name)}
    unread = [
        result.id
        for result in run.cases
        if quality.isdisjoint(result.scores) and quality.isdisjoint(result.unscored)
    ]
    if quality and unread and not run.narrowed:
        yield f"No metric applies to {count(len(unread))} ({some(unread)}): only a crash would show."
    if not any(usage.calls for usage in run.usage.values()):
        spent = (name for name in run.metrics if is_budget(name) and not name.startswith("steps"))
        yield from (
            f"No model call was seen, so {name} is 0." for name in spent if verdict.metrics[name].value == 0
        )
