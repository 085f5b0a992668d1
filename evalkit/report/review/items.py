"""What a reviewer is shown of each turn, and what they hand back."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, model_validator

from evalkit.core.baseline import changed_keys, turns_of
from evalkit.core.case import Case
from evalkit.core.outcome import Outcome
from evalkit.core.plain import digest, plain, to_json
from evalkit.core.problems import Flaw
from evalkit.core.run import RUBRIC, TOLERANCE, CaseResult, Kind, Run, Trial
from evalkit.core.scrubber import HIDDEN, scrub
from evalkit.goldset.cells import as_cell, checked, from_cell, tidy
from evalkit.judges.panel import Answer
from evalkit.metrics.labels import LABELS
from evalkit.metrics.metric import PASSED
from evalkit.metrics.outputs import as_label, as_labels, as_text
from evalkit.runner.transcript import replies

FORMAT = 1
_APPROVABLE = {"answer": lambda value: tidy(as_text(value)), "route": as_label, "routes": as_labels}
_ALSO_SHOWN = ("route", "routes", "subtasks", "docs", "tools", "path")


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Judged(_Strict):
    question: str
    passed: bool
    score: float = Field(ge=0, le=1)
    reason: str
    scorer: str


class Item(_Strict):
    """One turn of a case. All its text has its credentials hidden, so none of it is written back unedited."""

    case: str  # a digest of the id
    name: str
    turn: int = Field(ge=0)
    fingerprint: str
    inputs: str  # a digest of those of all turns
    labels: dict[str, str]  # each as a cell, empty where the turn has none
    offers: dict[str, str]  # what approving the output would put in the empty ones
    passes: bool  # it has labels, and the output meets them
    judges: dict[str, Judged]
    # What the judges were given, as a row for `calibrate`. It is text, since a browser would respell numbers.
    row: str
    edits: dict[str, str] = {}
    verdicts: dict[str, Literal["agree", "disagree"]] = {}

    @model_validator(mode="after")
    def _has_a_row(self) -> "Item":
        if not isinstance(self.seen, dict):
            raise ValueError(self.row)
        return self

    @property
    def seen(self) -> Any:
        return json.loads(self.row)

    @property
    def corrections(self) -> dict[str, str]:
        return {key: text for key, text in self.edits.items() if tidy(text) != tidy(self.labels.get(key, ""))}


class Review(_Strict):
    format: int = FORMAT
    suite: str
    items: list[Item]


class Shown(NamedTuple):
    item: Item
    problem: str  # why there is no answer
    fields: dict[str, str]  # the input, the answer and the other outputs
    changes: dict[str, tuple[str, str]]  # the baseline's output and this run's, where they differ
    scores: dict[str, str]  # pass or fail, by each metric that is no judge


class Scoring(NamedTuple):
    """What a review must know of how its suite is scored."""

    keys: Collection[str]  # the labels that it uses
    read: Collection[str] | None  # those that a metric reads, or None if any that is added will be read
    pass_at: Mapping[str, float]
    questions: Mapping[str, str]  # by judge


def inputs_digest(case: Case) -> str:
    return digest([turn.input for turn in case.exchanges])


def shown_items(run: Run, baseline: Run | None, scoring: Scoring) -> Iterator[Shown]:
    """Each turn of the run's cases, from its first trial."""
    before = {old.id: old for old in baseline.cases} if baseline else {}
    stored = baseline.read_outputs(before) if baseline and baseline.read_outputs else {}
    for result in run.cases:
        assert result.detail is not None
        case, trial = result.detail.case, result.detail.trials[0]
        changed = sorted(changed_keys(result, before[case.id])) if case.id in before else []
        fingerprint, inputs = case.fingerprint(), inputs_digest(case)
        for number, turn in enumerate(case.exchanges):
            at = -1 if case.user else number  # a simulated user's labels are for the last answer
            problem = _problem(result, trial, at)
            outcome, scores = (None, {}) if problem else (trial.outcomes[at], trial.scores[at])
            output = scrub(plain(outcome.output)) if outcome else {}
            expected = scrub(plain(turn.expected))
            passed = {
                name: score.value >= scoring.pass_at.get(name, 1) - TOLERANCE
                for name, score in scores.items()
                if score.value is not None
            }
            # A simulated user's turns are one item, which fails if any of them does.
            failed = {
                name
                for each in (trial.scores if case.user else [scores])
                for name, (value, _) in each.items()
                if value is not None and value < scoring.pass_at.get(name, 1) - TOLERANCE
            }
            quality = {
                name: "fail" if name in failed else "pass"
                for name in passed
                if run.metrics.get(name) is Kind.QUALITY
            }
            judges = {
                name: Judged(
                    question=expected[RUBRIC] if name == RUBRIC else scoring.questions[name],
                    passed=passed[name],
                    score=scores[name].value or 0,
                    reason=scrub(scores[name].reason or ""),
                    scorer=result.scorers[name],
                )
                for name in passed
                if run.metrics.get(name) is Kind.JUDGED
            }
            labels = _labels(case, expected, output, scoring)
            item = Item(
                case=digest(case.id),
                name=scrub(case.id) + (f", turn {number + 1}" if len(case.turns) > 1 else ""),
                turn=number,
                fingerprint=fingerprint,
                inputs=inputs,
                labels=labels,
                offers=_offers(case, labels, outcome, output, scoring) if outcome else {},
                passes={*quality.values()} == {"pass"},
                judges=judges,
                row=_row(trial, at, turn.input, expected) if judges else "{}",
            )
            fields = {"input": _text(scrub(plain(turn.input)))} | _conversation(case, trial)
            old, new = (_turn(each, at) for each in (stored.get(case.id), result.output))
            pairs = {key: (_text(old.get(key)), _text(new.get(key))) for key in changed if not problem}
            changes = {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}
            yield Shown(item, problem, fields | _outputs(output, bool(judges)), changes, quality)


def _text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else to_json(value)


def _conversation(case: Case, trial: Trial) -> dict[str, str]:
    """A simulated user's goal, all that was said, and how it ended."""
    if not (case.user and trial.said):
        return {}
    turns = zip(trial.said, replies(trial.outcomes), strict=False)
    lines = (f"user: {_text(scrub(message))}\nagent: {scrub(reply)}" for message, reply in turns)
    return {"goal": scrub(case.user["goal"]), "conversation": "\n".join(lines), "ending": trial.ending or ""}


def _outputs(output: Mapping[str, Any], is_judged: bool) -> dict[str, str]:
    answer = Answer.of(output)
    others = {key: _text(output[key]) for key in _ALSO_SHOWN if output.get(key)}
    # Plain text stands for an answer, a route and more at once.
    others = {key: text for key, text in others.items() if text not in (answer.text, to_json([answer.text]))}
    passages = {"passages": "\n\n".join(answer.passages)} if is_judged and answer.passages else {}
    return {"answer": answer.text, **others, **passages}


def _turn(output: Any, at: int) -> dict[str, Any]:
    turns = turns_of(output)
    return turns[at] if at < len(turns) else {}


def _problem(result: CaseResult, trial: Trial, at: int) -> str:
    if result.incidents:
        return "There is no answer, since the case did not run as recorded."
    if not trial.outcomes or at >= len(trial.outcomes):
        return "There is no answer, since an earlier turn crashed."
    return f"The agent crashed: {trial.outcomes[at].error}" if trial.outcomes[at].error else ""


def _row(trial: Trial, at: int, given: Any, expected: Mapping[str, Any]) -> str:
    given, output = (trial.judged or {}).get(at % len(trial.outcomes), (given, trial.outcomes[at].output))
    text, passages = Answer.of(scrub(plain(output)))
    return to_json(
        {
            "input": scrub(plain(given)),
            "output": text if passages is None else {"answer": text, "context": passages},
            "expected": {key: expected[key] for key in ("answer", RUBRIC) if key in expected},
        }
    )


def _labels(
    case: Case, expected: Mapping[str, Any], output: Mapping[str, Any], scoring: Scoring
) -> dict[str, str]:
    keys = {*scoring.keys, *expected}
    if scoring.read is None and not expected and keys.isdisjoint(_APPROVABLE):
        keys.add(next((key for key in _APPROVABLE if output.get(key)), "answer"))
    if case.forbidden:  # a conversation's own is joined with its last turn's, and cannot be told apart again
        keys.remove("forbidden")
    return {key: scrub(as_cell(key, expected.get(key))) for key in LABELS if key in keys}


def _offers(
    case: Case, labels: Mapping[str, str], outcome: Outcome, output: Mapping[str, Any], scoring: Scoring
) -> dict[str, str]:
    """Only labels that a metric will read, that this output passes, and that another could fail."""
    offers = {}
    for key, read in _APPROVABLE.items():
        if (
            labels.get(key) != ""
            or output.get(key) is None
            or not (scoring.read is None or key in scoring.read)
        ):
            continue
        if key == "answer" and Answer.of(output).is_empty:  # "." is in almost any answer
            continue
        with suppress(Flaw):
            cell = as_cell(key, checked(key, read(output[key])))
            labelled = replace(case, expected={key: checked(key, from_cell(key, cell))})
            if HIDDEN not in cell and LABELS[key].metrics[0].score(labelled, outcome) == PASSED:
                offers[key] = cell
    if "answer" in labels and output.get("route") == output.get("answer"):
        offers.pop("route", None)  # plain text stands for both, and a sentence is no route
    return offers
