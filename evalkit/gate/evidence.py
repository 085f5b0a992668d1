"""The rules that make a run invalid when it has seen too little: what was not seen is unknown, never zero."""

from collections import Counter
from collections.abc import Iterable, Iterator

from evalkit.core.errors import suggest
from evalkit.core.run import ANY_CALL, CACHED_CALL, CaseResult, Kind, Run
from evalkit.gate.comparison import Comparison
from evalkit.gate.pairs import count, some
from evalkit.gate.verdict import Reason
from evalkit.metrics.paths import beyond
from evalkit.metrics.trajectory import names_of


def unscored_cases(comparison: Comparison) -> Iterator[Reason]:
    """More cases are unscored than max_unscored allows."""
    for check in comparison.checks:
        if check.limits.is_gated and not check.is_whole:
            check.figure.verdict = "invalid"
    for metric, limits in comparison.limits.items():
        own, total, allowed = comparison.unscored(metric)
        if not own:
            continue
        why = Counter(result.unscored[metric] for result in own).most_common(1)[0][0]
        text = (
            f"{metric} left {len(own)} of {count(total)} unscored ({some([each.id for each in own])}): {why}"
        )
        if allowed or not limits.is_gated:
            yield Reason("pass", text)
        elif not any(problem.startswith(why) for problem in comparison.run.problems):
            limit = "" if limits.kind is Kind.BUDGET else f". max_unscored is {limits.allowed_unscored:g}"
            yield Reason("invalid", text + limit)


def problems(comparison: Comparison) -> Iterator[Reason]:
    """What the runner found wrong."""
    return (Reason("invalid", text) for text in comparison.run.problems)


def nothing_scored(comparison: Comparison) -> Iterator[Reason]:
    """The suite, a metric or a gated slice has no case."""
    run, figures = comparison.run, [check.figure for check in comparison.checks]
    if run.narrowed:
        yield Reason("pass", f"Narrowed by --metric to {', '.join(run.metrics)}: the rest was not checked.")
    if run.partial:
        yield Reason("invalid", "only a part of the cases ran. Gate the whole suite, or merge its shards")
        return
    if not run.cases:
        yield Reason("invalid", "there are no cases")
    for figure in (figure for figure in figures if not figure.total):
        yield Reason("invalid", f"{figure.metric} applies to no case. Label some, or take the metric out")
    # A slice that the gate names must have a score, unless the run is invalid for the lack of one already.
    named = list(comparison.gate.slices)
    measured = {f.slice for f in figures if f.scored or f.verdict == "invalid" or f.slice not in named}
    for group in comparison.slices:
        if not group.cases or not (group.name in measured or run.narrowed):
            text = f'the slice "{group.name}" has no scored case. Tag some, or take it out of gate.slices'
            yield Reason("invalid", text)


def narrowed(comparison: Comparison) -> Iterator[Reason]:
    """Says that only some cases ran, and refuses a pass that rests on no score or on no call."""
    run = comparison.run
    text = f"Narrowed to {len(run.cases):,} of {count(run.chosen_from or 0)}"
    text += ", each held to its baseline" * all(comparison.everything.before)
    yield Reason("pass", f"{text}. The suite as a whole was not gated.")
    if not any(result.scores or result.unscored or result.error for result in run.cases):
        yield Reason("invalid", "no metric applies to the chosen cases. Label them, or choose others")
    if any(result.incidents or result.error for result in run.cases):
        return
    olds = (old for _, old in comparison.everything.shared())
    before, now = ({node for node, _ in _callers(each, "http", CACHED_CALL)} for each in (olds, run.cases))
    # A node that these cases no longer reach has no call to make.
    silent = (
        (before - now) & ({step.node for result in run.cases for step in result.steps} - {""})
        if now
        else before
    )
    silent |= {node for node, kind in _callers(run.cases) if kind == CACHED_CALL} - now
    if silent:
        text = f"{_subject(silent)} used to call a model in these cases, and makes no call now. If a cache"
        yield Reason(
            "invalid", f"{text} answers in the model's place, turn it off. Or else score the whole suite"
        )


def unread_cases(comparison: Comparison) -> Iterator[Reason]:
    """Says which cases a pass does not cover, though it may seem to."""
    run = comparison.run
    quality = {name for name, kind in run.metrics.items() if kind is not Kind.BUDGET}
    unread = [
        each.id for each in run.cases if quality.isdisjoint(each.scores) and quality.isdisjoint(each.unscored)
    ]
    if quality and unread and not run.narrowed:
        yield Reason(
            "pass", f"No metric applies to {count(len(unread))} ({some(unread)}): only a crash would show."
        )


def unseen_calls(comparison: Comparison) -> Iterator[Reason]:
    """A budget counts model calls, and the run shows none."""
    if comparison.terms.hidden_model:
        yield Reason("pass", "The service ran live, and its model calls cannot be seen without proxy_port.")
    spent = [c for c in comparison.checks if c.limits.kind is Kind.BUDGET and c.group.name is None]
    spent = [check for check in spent if check.figure.metric.partition(":")[0] != "steps"]
    if not spent or not comparison.run.is_complete or _callers(comparison.run.cases, "http", CACHED_CALL):
        return
    for check in spent:
        metric = check.figure.metric
        if check.limits.is_gated or check.limits.can_fail_a_case:
            text = (
                f"{metric} has a limit, but no model call was seen, so it could not have failed. Have the "
                "agent call its model through a recorded library, with no cache, or take the limit out"
            )
            yield Reason("invalid", text, check.figure)
        else:
            yield Reason("pass", f"No model call was seen, so {metric} is 0.")


def vanished_calls(comparison: Comparison) -> Iterator[Reason]:
    """A node that used to call a model makes no call in any case, so its prompt is no longer tested."""
    if not comparison.run.is_complete:
        return
    cases = comparison.run.cases
    now = _callers(cases, CACHED_CALL)
    cached = {node for node, kind in _callers(cases) if kind == CACHED_CALL and (node, "chat") not in now}
    if cached:
        text = (
            f"{_subject(cached)} answered from a cache of its own, so no edit to its prompt would be seen. "
            "Turn that cache off while evalkit runs. If it no longer calls a model, delete its cassettes"
        )
        yield Reason("invalid", text, stops_accept=False)
    before = _callers(
        (old for result, old in comparison.everything.shared() if not result.error), "http", CACHED_CALL
    )
    # An earlier release may have put down to the target the calls of nodes that it did not see.
    calling = {name for node, _ in now for name in (node, "")}
    gone = {
        node
        for node, kind in before
        if not (node in calling if kind == ANY_CALL else (node, kind) in now or (node, ANY_CALL) in now)
    }
    if gone := gone - cached:
        text = (
            f"{_subject(gone)} made model calls in the baseline, and makes none now. If a cache answers "
            "in the model's place, turn it off while evalkit runs. "
            f"If that is meant, run {comparison.accept_command}"
        )
        yield Reason("invalid", text)


def _callers(cases: Iterable[CaseResult], *left_out: str) -> set[tuple[str, str]]:
    """Each node that made a call, with the kind of call."""
    return {each for calls in {result.calls for result in cases} for each in calls if each[1] not in left_out}


def _subject(nodes: set[str]) -> str:
    return some([f'node "{node}"' if node else "the target" for node in sorted(nodes)])


def cached_trials(comparison: Comparison) -> Iterator[Reason]:
    """Trials count as separate samples of a model, so no two may rest on one call."""
    if ids := sorted(comparison.run.evidence.cached_trials):
        text = (
            f"the trials of {some(ids)} came from one call: one asked the model, and others did not. "
            "Turn off the agent's cache while evalkit runs, or leave out repeat"
        )
        yield Reason("invalid", text)


def _known_names(run: Run) -> set[str]:
    nodes = {*run.usage, *run.evidence.nodes, *(run.topology.paths() if run.topology else ())}
    return run.evidence.tools.union(*map(names_of, nodes)) - {""}


def unknown_forbidden(comparison: Comparison) -> Iterator[Reason]:
    """A forbidden name could never be seen to run, as after a rename."""
    run, stop_after = comparison.run, comparison.terms.stop_after
    if "forbidden_avoided" not in run.metrics:
        return
    tools, forbidden, known = run.evidence.tools, run.evidence.forbidden, _known_names(run)
    for name in sorted(forbidden - known) if run.is_complete and not run.problems else ():
        cause = (
            f'the forbidden name "{name}" is no node or tool of the {"graph" if run.topology else "target"}'
        )
        to_see = "If it is one, put it in @tool, offer it to the model, or add a case in which it runs."
        yield Reason("invalid", f"{cause}. {to_see} {suggest(name, known) if known else ''}".rstrip())
    if stop_after is not None and run.topology is not None:
        cut = beyond(stop_after, run.topology) - run.usage.keys()
        possible = tools.union(*map(names_of, {*run.topology.paths()} - cut))
        for name in sorted({name for node in cut for name in names_of(node)} & forbidden - possible):
            cause = f'the forbidden node "{name}" could only run after stop_after = "{stop_after}"'
            yield Reason("invalid", f"{cause}, so nothing checks it. Take one of the two out")


def untested_tools(run: Run) -> Iterator[str]:
    """Notes on what the run could not show about tools."""
    found = run.evidence
    if found.recorded_tools:
        yield f"These tools are recorded, and so are not tested: {', '.join(sorted(found.recorded_tools))}."
    # No more than a note: any node may run a graph or offer a tool that only another case shows.
    for name in sorted(found.forbidden - _known_names(run)) if run.partial and run.chosen_from else ():
        yield f'The forbidden name "{name}" is no node or tool that these cases show. A whole run checks it.'
    forbidden = found.forbidden & found.unobserved_tools
    for name in sorted(forbidden | found.counted_unobserved):
        yield (
            f'The {"forbidden " * (name in forbidden)}tool "{name}" counts as run wherever the model asks '
            "for it, so a guard on it could break unseen, or it could run twice. Put the tool in @tool, "
            "import it at the top of a file, and give no other function that name. Or name it in "
            "recorded_tools as module:function, or have a function return its own `tools`."
        )
