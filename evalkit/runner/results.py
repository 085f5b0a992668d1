"""Boils a case's trials down to the result that the gate compares."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from math import fsum
from typing import Any

from evalkit.core.baseline import output_digests, shared, shared_scores
from evalkit.core.case import Case
from evalkit.core.outcome import Outcome
from evalkit.core.plain import canonical, digest, plain, to_json
from evalkit.core.run import (
    CALLED,
    GOAL,
    GOAL_MET,
    KEY_LENGTH,
    OUT_OF_TURNS,
    CaseResult,
    Detail,
    Kind,
    Score,
    SentPrompt,
    StepDigest,
    Trial,
)
from evalkit.core.scrubber import scrub, shortened
from evalkit.core.trace import USER, Call, Step
from evalkit.metrics.metric import Metric
from evalkit.metrics.outputs import as_label, as_text
from evalkit.metrics.revisions import is_revised
from evalkit.metrics.trajectory import only_asked
from evalkit.runner.suite import OUTPUT_KEYS, LoadedSuite
from evalkit.runner.trial import INTERRUPTED, TrialRunner

MAX_OUTPUT = 2000  # characters of each value that a baseline shows
_PREVIEW = 60
_PLACES = 12
_SHORT = 4


def case_result(case: Case, runners: Sequence[TrialRunner], loaded: LoadedSuite) -> CaseResult:
    trials, metrics = [runner.result for runner in runners], loaded.harness.metrics
    result = CaseResult(case.id, case.fingerprint(), {}, case.tags, case.must_pass, preview=_preview(case))
    result.repeat = len(runners) if len(runners) > 1 else None
    _enter_scores(result, trials, metrics)
    routes: list[tuple[str, str | None]] = []
    made_calls, crashes, turns_run = False, 0, 0
    for runner in runners:
        routes += _routes(runner)
        made_calls = made_calls or bool(runner.player.counts) or _logs_calls(runner, loaded)
        result.error = result.error or runner.result.outcomes[-1].error or None
        if incidents := runner.player.incidents:
            result.incidents = tuple(dict.fromkeys([*result.incidents, *incidents]))
        if runner.result.forbidden:
            result.forbidden = tuple(sorted(runner.result.forbidden.union(result.forbidden or ())))
        for outcome in runner.result.outcomes:
            crashes, turns_run = crashes + (outcome.error is not None), turns_run + 1
    result.only_asked = _only_asked(result.forbidden, runners) if result.forbidden else ()
    result.runs, result.routes = shared((crashes, turns_run)), shared(tuple(routes))
    if revised := _revised(runners, metrics):
        result.revised = shared(tuple(dict.fromkeys(revised)))
    if made_calls:
        _enter_replies(result, trials)
    # Blame looks at the trial that did worst, which is the one with something to explain.
    shown = min(runners, key=lambda each: _quality(each.result, metrics)) if len(runners) > 1 else runners[0]
    worst = shown.result
    result.steps = _step_digests(worst.outcomes)
    if case.turns or worst.said:
        result.turns = _turn_scores(trials, metrics, crashed=bool(result.error))
        result.output = [
            _shown(t, o.output, loaded) for t, o in zip(shown.turns, worst.outcomes, strict=False)
        ]
    else:
        result.output = _shown(shown.turns[0], worst.outcomes[0].output, loaded) or None
    if worst.said:
        _enter_user(result, trials, worst, loaded)
    result.output_digests = output_digests(result.output)
    if loaded.detailed:
        result.detail = Detail(case, trials)
    return result


def _enter_user(result: CaseResult, trials: Sequence[Trial], shown: Trial, loaded: LoadedSuite) -> None:
    """What a simulated user said, and how it ended. Its calls stay apart from the target's."""
    assert loaded.harness.user is not None
    result.scorers = {**result.scorers, USER: loaded.harness.user.scorer}
    said = [scrub(trial.said) for trial in trials]
    marks = (digest([at, *each], _SHORT) for at, own in enumerate(said) for each in [*enumerate(own)][1:])
    result.user = " ".join(sorted(marks)) or None
    verdicts = _marks(trial.user_calls for trial in trials)
    if verdicts and any(metric.name == GOAL for metric in loaded.harness.metrics):
        result.verdicts = {**result.verdicts, GOAL: verdicts}
    endings = {trial.ending for trial in trials}
    result.ending = OUT_OF_TURNS if OUT_OF_TURNS in endings else GOAL_MET if endings == {GOAL_MET} else None
    messages = loaded.session.store.secrets.clean([*shown.said])
    result.output = [
        {"user": _cut(text), **turn} for text, turn in zip(messages, result.output, strict=False)
    ]


def _logs_calls(runner: TrialRunner, loaded: LoadedSuite) -> bool:
    return loaded.suite.is_logged and any(each.trace.root.children for each in runner.result.outcomes)


def _enter_scores(result: CaseResult, trials: Sequence[Trial], metrics: Sequence[Metric]) -> None:
    scores = []
    for metric in metrics:
        name, by_trial = metric.name, []
        for trial in trials:
            if turns := [turn[name] for turn in trial.scores if name in turn]:
                by_trial.append(tuple(turns))
        if not by_trial:
            continue
        if metric.scorer:
            result.scorers = {**result.scorers, name: metric.scorer}
        combined = _combined(metric.kind, tuple(by_trial), bool(trials[0].said))
        if isinstance(combined, str):
            result.unscored = {**result.unscored, name: combined}
            continue
        mean, values = combined
        scores.append((name, mean))
        if len(values) > 1:
            result.trials = {**result.trials, name: values}
    result.scores = shared_scores(tuple(scores))


@lru_cache(maxsize=256)  # most cases score just as others have
def _combined(
    kind: Kind, by_trial: tuple[tuple[Score, ...], ...], is_simulated: bool
) -> tuple[float, tuple[float, ...]] | str:
    """One metric's mean with each trial's value, or else why it has none."""
    if reason := _why_unscored(kind, [score for turns in by_trial for score in turns]):
        return reason
    values = tuple(_over_turns(kind, turns, is_simulated) for turns in by_trial)
    return round(fsum(values) / len(values), _PLACES), values


def _why_unscored(kind: Kind, scores: list[Score]) -> str | None:
    absent = [score for score in scores if score.value is None]
    if not absent:
        return None
    # What went wrong before a miss stands. The rest then counts as perfect, so a failure is a sure one.
    went_wrong = not kind.less_is_better and any(
        score.value is not None and score.value < 1 for score in scores
    )
    return None if went_wrong and set(absent) == {INTERRUPTED} else absent[0].reason or "no reason was given"


def _over_turns(kind: Kind, turns: Sequence[Score], is_simulated: bool) -> float:
    values = [1.0 if score.value is None else score.value for score in turns]
    if is_simulated and kind is not Kind.BUDGET:  # in a mean, an agent could gain by taking more turns
        return round(max(values) if kind.less_is_better else min(values), _PLACES)
    total = fsum(values)
    return round(total if kind is Kind.BUDGET else total / len(turns), _PLACES)


def _turn_scores(
    trials: Sequence[Trial], metrics: Sequence[Metric], crashed: bool
) -> tuple[dict[str, float], ...]:
    """Each turn's worst scores. A conversation that crashed ends with that turn."""
    longest = max(len(trial.scores) for trial in trials)
    reached = min(len(trial.outcomes) for trial in trials) if crashed else longest
    by_turn = ((turn for each in trials for turn in each.scores[at : at + 1]) for at in range(reached))
    kinds = _quality_kinds(metrics)
    return tuple(_worst(scores, kinds) for scores in by_turn)


def _worst(trials: Iterable[dict[str, Score]], metrics: Mapping[str, Kind]) -> dict[str, float]:
    worst: dict[str, float] = {}
    for name, (value, _) in (item for scores in trials for item in scores.items()):
        if value is not None and name in metrics:
            pick = max if metrics[name].less_is_better else min
            worst[name] = pick(round(value, _PLACES), worst.get(name, value))
    return worst


def _quality(trial: Trial, metrics: Sequence[Metric]) -> float:
    kinds = _quality_kinds(metrics)
    # With a simulated user, a sum over turns would favour the longer trial.
    parts = [trial.scores] if trial.said else [[turn] for turn in trial.scores]
    scores = (item for turns in parts for item in _worst(turns, kinds).items())
    return -fsum(kinds[name].loss(0.0, value) for name, value in scores)


def _quality_kinds(metrics: Sequence[Metric]) -> dict[str, Kind]:
    return {metric.name: metric.kind for metric in metrics if metric.kind is not Kind.BUDGET}


def _revised(runners: Sequence[TrialRunner], metrics: Sequence[Metric]) -> list[str]:
    names = []
    for runner in runners:
        trial = runner.result
        for turn, outcome, scores in zip(runner.turns, trial.outcomes, trial.scores, strict=False):
            is_later = turn is not runner.turns[0]
            for metric in () if outcome.error else metrics:
                value = scores[metric.name].value if metric.name in scores else None
                if value is not None and is_revised(metric, turn, outcome, value, is_later):
                    names.append(metric.name)
    return names


def _shown(turn: Case, output: Mapping[str, Any], loaded: LoadedSuite) -> dict[str, Any]:
    """What a baseline shows of a turn's output. It is cut last, as half a credential is not recognised."""
    shown = {key: output[key] for key in OUTPUT_KEYS if key in output and output[key] != []}
    if shown.get("route", ...) == shown.get("answer"):  # plain text stands for both
        del shown["answer" if "route" in turn.expected and "answer" not in turn.expected else "route"]
    if "answer" in shown:
        shown["answer"] = as_text(shown["answer"])
    if "state" in turn.expected and isinstance(state := output.get("state"), dict):
        shown["state"] = {key: state[key] for key in turn.expected["state"] if key in state}
    return {key: _cut(value) for key, value in loaded.session.store.secrets.clean_if_needed(shown).items()}


def _cut(value: Any) -> Any:
    text = value if isinstance(value, str) else to_json(value)
    return value if len(text) <= MAX_OUTPUT else f"{text[:MAX_OUTPUT]}…"


def _only_asked(names: Sequence[str], runners: Sequence[TrialRunner]) -> tuple[str, ...]:
    turns = (pair for each in runners for pair in zip(each.turns, each.result.outcomes, strict=False))
    return only_asked(names, turns)


def _routes(runner: TrialRunner) -> list[tuple[str, str | None]]:
    """The route expected and the one taken, for each turn that has the label."""
    pairs = []
    outcomes = runner.result.outcomes
    for at, turn in enumerate(runner.turns):
        if "route" in turn.expected:
            taken = outcomes[at].output.get("route") if at < len(outcomes) else None
            pairs.append(
                (turn.expected["route"], None if taken is None else shortened(as_label(taken), 2 * _PREVIEW))
            )
    return pairs


def _enter_replies(result: CaseResult, trials: Sequence[Trial]) -> None:
    """Kept apart, since a judge's fresh verdict is noise in its own metric alone."""
    own = [[call for outcome in each.outcomes for call in outcome.trace.calls] for each in trials]
    result.calls = shared(tuple(sorted({(call.node or "", call.kind) for calls in own for call in calls})))
    result.replies = _marks([call for call in calls if call.kind not in ("http", "utility")] for calls in own)
    chats = [call for calls in own for call in calls if call.kind == "chat"]
    result.requests = " ".join(sorted({call.request_digest[:KEY_LENGTH] for call in chats})) or None
    unstored = (call for call in chats if call.source != "replayed")
    result.prompts = tuple(SentPrompt.of(call.node, call.request_digest, call.sent) for call in unstored)
    for metric in {metric for each in trials for metric in each.judged_by}:
        if verdicts := _marks(each.judged_by.get(metric, ()) for each in trials):
            result.verdicts = {**result.verdicts, metric: verdicts}


def _marks(trials: Iterable[Iterable[Call]]) -> str | None:
    """A short digest of each reply, so that fewer replies can be told from other ones."""
    marks = (digest([at, reply], _SHORT) for at, calls in enumerate(trials) for reply in _replies(calls))
    return " ".join(sorted(marks)) or None


def _replies(calls: Iterable[Call]) -> list[str]:
    return [call.reply_digest for call in calls if call.reply_digest]


def _digest_of(parts: Sequence[object]) -> str | None:
    return digest(parts, _SHORT) if any(parts) else None


def _step_digests(outcomes: Sequence[Outcome]) -> tuple[StepDigest, ...]:
    """One for each node that ran. A target without nodes gets one for each turn in which it used tools."""
    traces = [outcome.trace for outcome in outcomes if outcome.trace.root.children]
    if not traces:
        return ()
    if any(trace.root.rounds for trace in traces):
        return tuple(_step_digest(step) for trace in traces for step in trace.steps)
    used = (_tool_digests(trace.root) for trace in traces)
    return tuple(StepDigest("", None, None, None, tools) for tools in used if tools)


def _step_digest(step: Step) -> StepDigest:
    return StepDigest(
        step.node,
        tuple(step.next) if step.chose and step.next is not None else None,
        _digest_of(sorted(call.request_digest for call in step.calls)),
        _digest_of(sorted(_replies(step.calls))),
        # A short digest of a password would let anyone test guesses at it.
        {key: digest(value, _SHORT) for key, value in _hidden(step.writes).items()} | _tool_digests(step),
        step.error is not None,
    )


def _tool_digests(step: Step) -> dict[str, str]:
    """What each tool was given and gave. An unobserved one's result is the model's next message."""
    runs = [(tool.name, tool.arguments, [tool.result, tool.error]) for tool in step.tools]
    observed = {name for name, *_ in runs}
    for asking, told in pairwise(call for call in step.calls if call.kind == "chat"):
        for asked in asking.tool_calls[-1:]:
            if not asked.hosted and asked.name not in observed:
                message = canonical(plain(told.prompt.last_message)).replace(asked.id or "", "")
                runs.append((asked.name, asked.arguments, [message]))
    by_name: dict[str, list[tuple[str, str]]] = {}
    for name, given, gave in runs:
        by_name.setdefault(name, []).append((digest(_hidden(given)), digest([*map(_hidden, gave)])))
    return {
        name + CALLED: " ".join(digest(side, _SHORT) for side in zip(*sorted(pairs), strict=True))
        for name, pairs in by_name.items()
    }


def _hidden(value: Any) -> Any:
    return scrub(plain(value))


def _preview(case: Case) -> str:
    given = case.turns[0].input if case.turns else case.input
    text = given if isinstance(given, str) else canonical(scrub(given))
    return text if len(text) <= _PREVIEW else shortened(text, _PREVIEW - 3, "...")
