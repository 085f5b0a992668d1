"""Metrics that ask a model: `judge:<rubric>`."""

from evalkit.core.case import Case
from evalkit.core.outcome import Outcome
from evalkit.core.run import Kind, Score
from evalkit.judges.panel import Answer, Judge
from evalkit.judges.rubrics import load_rubric
from evalkit.metrics.metric import Metric
from evalkit.settings.judge import JudgeSettings
from evalkit.settings.site import Site

NAME_A_JUDGE = 'Add a [judge] table to the settings, with model = "<name>".'


def judge_metric(name: str, settings: JudgeSettings | None, site: Site) -> Metric:
    rubric = load_rubric(name, site.root, site.place)
    if settings is None:
        raise site.error(f"{name} needs a judge, and the settings name none", NAME_A_JUDGE)
    judge = Judge(rubric, settings)

    def score(case: Case, outcome: Outcome) -> Score:
        answer = Answer.of(outcome.output)
        grade, reason = judge.grade(case.input, answer, case.expected.get("answer", ()))
        return Score(None if grade is None else rubric.score_of(grade), reason)

    return Metric(
        name, score, None, ("answer",), ("context",), scorer=judge.scorer, kind=Kind.JUDGED, rubric=rubric
    )
