"""One trial of one case: run its turns, and score each."""

import time
from collections.abc import Collection
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from evalkit.core.case import Case, Turn
from evalkit.core.errors import CassetteMiss, EvalkitError, describe
from evalkit.core.outcome import Outcome
from evalkit.core.run import ENDING, GOAL_MET, NOTHING, OUT_OF_TURNS, USER_LABEL, Kind, Score, Trial
from evalkit.core.scrubber import shortened
from evalkit.core.trace import USER, Step, ToolCall, Trace, current_step
from evalkit.integrations.base import InvalidRun
from evalkit.metrics.metric import Metric
from evalkit.metrics.trajectory import forbidden_ran
from evalkit.replay.player import Mode, Player, current_player
from evalkit.runner.snapshot import snapshot
from evalkit.settings.imports import raised_at
from evalkit.targets.base import Conversation, Target
from evalkit.targets.outputs import OutputReader, as_state
from evalkit.tracing.tools import asked_unseen, cannot_hold, still_waiting
from evalkit.transports.guard import cases as guard

if TYPE_CHECKING:
    from evalkit.runner.user import SimulatedUser

INTERRUPTED = Score(None, "it did not run as recorded")
_CRASHED = Score(0.0, "the case crashed")
_LONGEST_ERROR = 2000
_LONGEST_REASON = 10_000
# With a simulated user, nobody can say in which turn these labels will be met, so they cover all turns.
_OVER_ALL_TURNS = ("path", "tools", "contains", "not_contains")


@dataclass(frozen=True)
class Harness:
    """What a trial needs: the target to run, the way to read what it gave, and the metrics."""

    target: Target
    reader: OutputReader
    metrics: list[Metric]
    user: "SimulatedUser | None" = None


class TrialRunner:
    """Runs one trial, and holds its result so far."""

    def __init__(self, case: Case, harness: Harness, player: Player) -> None:
        self.case = case
        self.player = player
        player.tools.given = case.tool_results
        self.turns = _as_cases(case) if case.turns else [case]
        self.result = Trial()
        self._harness = harness
        self._trace = Trace()
        self._started = time.monotonic()
        self._ran_whole = 0  # turns that ended before any incident
        if case.user and harness.user:
            self.turns, self.result.said = [_last_turn(case, case.input)], [case.input]

    def run(self) -> Trial:
        """Nothing that the target or a metric raises gets out."""
        player_token, step_token = current_player.set(self.player), current_step.set(None)
        if self.case.tool_results or self.player.network.recorded_tools.names:
            self.player.tools.check_held = self._check_held
        try:
            with guard.Running(self.player), ExitStack() as stack:
                self._converse(stack)
                self._score()
        finally:
            self.player.tools.check_held = None
            current_step.reset(step_token)
            current_player.reset(player_token)
            self.player.close()
        return self.result

    @property
    def seconds(self) -> float:
        """Its own time so far, without the waits for live calls."""
        return time.monotonic() - self._started - self.player.waited

    def is_overdue(self, timeout: float) -> bool:
        """Whether to give it up: it took too long itself, or its model never answered."""
        if silence := self.player.silence.give_up():
            self.player.note("failed", silence)
        return silence is not None or self.seconds > timeout

    def timed_out(self, timeout: float) -> "TrialRunner":
        """This trial as a crash. Its thread may still be running, so the result is a copy."""
        guard.collect(self.player)
        self.player.close()
        copy = TrialRunner(self.case, self._harness, self.player)
        where = [step.node for step in self._trace.steps if step.next is None][-1:]
        error = f"Timeout: no result after {timeout:g} seconds"
        crash = Outcome(
            NOTHING, NOTHING, self._trace, error + "".join(f' in node "{node}"' for node in where)
        )
        done = [outcome for outcome in self.result.outcomes if outcome.trace is not self._trace]
        copy.result.outcomes = [*done, crash]
        if self.result.said:
            copy.result.said = self.result.said[: len(done) + 1]
            copy.turns = [*self.turns[: len(done)], _last_turn(self.case, self.turns[len(done)].input)]
        copy.result.scores = [copy._unrun_scores(turn, at) for at, turn in enumerate(self.turns)]
        return copy

    def _converse(self, stack: ExitStack) -> None:
        conversation: Conversation | None = None
        reader = self._harness.reader
        waiting: list[ToolCall] = []
        for number, turn in enumerate(self.turns):
            self.player.turn, self.player.labels = number, turn.expected
            self._trace = trace = Trace() if number else self._trace
            trace.root.observed += self._harness.target.observed()
            current_step.set(trace.root)
            try:
                conversation = conversation or self._harness.target.begin_trial(self.case, stack)
                state = as_state(
                    conversation(turn.input if isinstance(turn.input, str) else deepcopy(turn.input))
                )
                self.player.await_models()
                outcome = Outcome(reader.read(state, trace, waiting), state, trace)
                if number + 1 < len(self.turns) or self.result.said:
                    outcome.state = snapshot(dict(state))
                    waiting = still_waiting(trace, [*waiting, *reader.requests(trace)])
            except BaseException as error:
                if isinstance(error, InvalidRun):
                    error.note()
                outcome = Outcome(NOTHING, NOTHING, trace, self._describe(error), error)
            self.result.outcomes.append(outcome)
            guard.collect(self.player)
            if outcome.error or self.player.incidents:
                break
            self._ran_whole += 1
            if self.result.said:
                self._hear_user()  # which may add a turn to this loop
                if self.player.incidents:
                    break
        if self.result.said and self.player.incidents:
            self._add_turn(None)  # the labels are for an end that was not reached

    def _hear_user(self) -> None:
        """Add the simulated user's next turn, or note how the conversation ended."""
        user, result = self._harness.user, self.result
        assert user is not None and self.case.user is not None
        token = current_step.set(step := Step(USER))
        try:
            message = user.reply(self.case, result.said, result.outcomes)
            if message is None or len(self.turns) == self.case.user["max_turns"]:
                result.ending = GOAL_MET if message is None else OUT_OF_TURNS
                result.outcomes[-1].output = {**result.outcomes[-1].output, ENDING: result.ending}
            else:
                said = [*result.said, message]
                self._add_turn(user.as_input(said, result.outcomes, self._harness.target.declared.nodes))
                result.said = said
        except Exception as error:
            if not self.player.incidents:  # a miss or a failed call has been noted already
                cause = str(error) if isinstance(error, EvalkitError) else self._describe(error)
                self.player.note("damaged", f"the conversation stopped after turn {len(self.turns)}: {cause}")
        finally:
            current_step.reset(token)
            result.user_calls = [*result.user_calls, *step.calls]

    def _add_turn(self, given: object) -> None:
        """The case's labels move on to the new turn. Only `forbidden` stays with each."""
        kept = {key: label for key, label in self.case.expected.items() if key == "forbidden"}
        self.turns[-1:] = [replace(self.turns[-1], expected=kept), _last_turn(self.case, given)]

    def as_scripted(self) -> Case:
        """The case with the turns that it took written out, so that it runs with no simulated user."""
        turns = tuple(Turn(turn.input, turn.expected) for turn in self.turns)
        return replace(self.case, input=None, turns=turns, user=None)

    def _check_held(self, near: Collection[str]) -> None:
        """Stop before such a tool has its effect. `"*"` covers one only once a model has asked for it."""
        log, recorded = self.player.tools, self.player.network.recorded_tools
        named = {name for name in near if name in recorded.names or log.gives(name)}
        named.update(name for name in asked_unseen(self._trace) if recorded.has(name) or log.gives(name))
        for name in () if self.player.judging else sorted(named):
            if cannot_hold(name, self._trace):
                log.held.add(name)
                self.player.note("damaged", text := log.no_hold_on(name))
                raise CassetteMiss(text)

    def _describe(self, error: BaseException) -> str:
        self.player.secrets.learn_environment()  # the target may have loaded a .env file
        return shortened(describe(error), _LONGEST_ERROR) + raised_at(error)

    def _score(self) -> None:
        outcomes = self.result.outcomes
        cut_short = bool(self.player.incidents)
        self.player.judging = True
        for number, turn in enumerate(self.turns):
            self.player.turn = number
            is_last = number == len(outcomes) - 1 and not (cut_short and number < self._ran_whole)
            if number >= len(outcomes) or (is_last and (cut_short or outcomes[number].error)):
                self.result.scores.append(self._unrun_scores(turn, number, cut_short))
            else:
                self.result.scores.append(self._scores(turn, number, self._harness.metrics))
            if "forbidden" in turn.expected and number < len(outcomes):
                # What a target does after a miss, such as falling back, it would not do live.
                seen = self.before_incident(outcomes[-1].trace) if is_last and cut_short else outcomes[number]
                self.result.forbidden |= forbidden_ran(turn, seen) if seen else set()

    def relabel(self, turns: list[Case]) -> None:
        """Score again by the labels that differ in these turns. Their metrics call no model."""
        outcomes = self.result.outcomes
        rows = zip(self.turns, turns, outcomes, self.result.scores, strict=False)
        for number, (old, new, outcome, scores) in enumerate(rows):
            changed = {key for key, label in new.expected.items() if label != old.expected[key]}
            metrics = [metric for metric in self._harness.metrics if metric.label in changed]
            if outcome is outcomes[-1] and self.player.incidents:
                before = self.before_incident(outcome.trace)
                scores |= {metric.name: self._settled_score(metric, new, before) for metric in metrics}
            elif not outcome.error:
                scores |= self._scores(new, number, metrics)
        self.turns = turns

    def _scores(self, turn: Case, number: int, metrics: list[Metric]) -> dict[str, Score]:
        scores, outcome = {}, self.result.outcomes[number]
        for metric in metrics:
            if metric.applies_to(turn):
                token = current_step.set(step := Step())
                try:
                    if self.result.said or (number and metric.kind is Kind.JUDGED):
                        view = self._in_view(metric, turn, number)
                        score = view and metric.score(*view)
                    else:
                        score = metric.score(turn, outcome)
                except BaseException as error:
                    score = Score(None, f"the metric failed with {self._describe(error)}")
                current_step.reset(token)
                if score is not None:
                    # A reason may quote the output, and reports and baselines keep it.
                    reason = score.reason and shortened(score.reason, _LONGEST_REASON)
                    scores[metric.name] = Score(score.value, reason) if reason else score
                if step.children and (calls := Trace(step).calls):
                    self.result.judge_calls += calls
                    self.result.judged_by.setdefault(metric.name, []).extend(calls)
        return scores

    def _in_view(self, metric: Metric, turn: Case, number: int) -> tuple[Case, Outcome] | None:
        """A turn as the metric is to see it: a judge and some labels need the earlier ones too."""
        from evalkit.runner.transcript import after_earlier_turns, as_judged, as_one_turn

        outcomes = self.result.outcomes[: number + 1]
        if metric.kind is Kind.JUDGED:
            last = as_judged(outcomes) if self.result.said else outcomes[-1]
            if last is not outcomes[-1] and not last.output["answer"] and number + 1 < len(self.turns):
                return None  # a pause with no words, and the conversation went on
            said = self.result.said or [each.input for each in self.turns]
            is_alone = self.player.cassette.judging.lone_turns and self.player.mode is not Mode.RECORD_ALL
            question = said[number] if is_alone else after_earlier_turns(said, outcomes)
            self.result.judged = {**(self.result.judged or {}), number: (question, last.output)}
            return replace(turn, input=question), last
        return turn, as_one_turn(outcomes) if metric.label in _OVER_ALL_TURNS else outcomes[-1]

    def _unrun_scores(self, turn: Case, number: int, cut_short: bool | None = None) -> dict[str, Score]:
        """For a turn that crashed, was cut short by an incident, or never came."""
        metrics = [metric for metric in self._harness.metrics if metric.applies_to(turn)]
        outcomes = self.result.outcomes
        if not (bool(self.player.incidents) if cut_short is None else cut_short):
            spent = outcomes[number] if number < len(outcomes) else Outcome(NOTHING, NOTHING, Trace())
            return {metric.name: _crashed_score(metric, turn, spent) for metric in metrics}
        outcomes[-1].error = None  # a miss is not a crash, whatever the target made of it
        before = self.before_incident(outcomes[-1].trace) if number == len(outcomes) - 1 else None
        return {metric.name: self._settled_score(metric, turn, before) for metric in metrics}

    def before_incident(self, trace: Trace) -> Outcome | None:
        """What a graph had decided when the trace was cut short."""
        root, topology = _cut(trace.root, self.player.broken_steps), self._harness.target.topology
        if root is None or topology is None:
            return None
        return Outcome(self._harness.reader.read_decided(Trace(root), topology), NOTHING, Trace(root))

    def _settled_score(self, metric: Metric, turn: Case, before: Outcome | None) -> Score:
        if (
            before
            and metric.already_wrong
            and metric.already_wrong(turn, before, self._harness.target.topology)
        ):
            return Score(0.0, "it had gone wrong before the miss")
        return INTERRUPTED


def _crashed_score(metric: Metric, turn: Case, spent: Outcome) -> Score:
    if metric.kind is Kind.PENALTY:  # 0 would be its best score, and it has no worst
        return _CRASHED._replace(value=None)
    return (metric.kind is Kind.BUDGET and metric.score(turn, spent)) or _CRASHED


def _as_cases(conversation: Case) -> list[Case]:
    cases = []
    for turn in conversation.turns:
        names = sorted({*conversation.forbidden, *turn.expected.get("forbidden", ())})
        expected = {**turn.expected, "forbidden": names} if names else turn.expected
        cases.append(replace(conversation, input=turn.input, expected=expected, turns=()))
    return cases


def _last_turn(case: Case, given: object) -> Case:
    """The latest turn with a simulated user. It has the case's labels until another follows."""
    return replace(case, input=given, expected={**case.expected, USER_LABEL: case.user})


def _cut(step: Step, broken: Collection[Step | None]) -> Step | None:
    """The step as it stood at its first incident, or None if it had none."""
    if step in broken:
        return Step(step.node, observed=step.observed)
    for at, steps in enumerate(step.rounds):
        cuts = [_cut(inner, broken) for inner in steps]
        if any(cuts):
            last = [cut or inner for cut, inner in zip(cuts, steps, strict=True)]
            return Step(step.node, children=[*step.rounds[:at], last], observed=step.observed)
    return None
