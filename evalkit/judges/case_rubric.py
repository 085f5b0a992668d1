"""The metric `rubric`: the judge answers each case's own yes-or-no question."""

from functools import lru_cache

from evalkit.core.case import Case
from evalkit.core.outcome import Outcome
from evalkit.core.run import RUBRIC, Kind, Score
from evalkit.judges.metric import NAME_A_JUDGE
from evalkit.judges.panel import Answer, Judge
from evalkit.judges.rubrics import Rubric
from evalkit.metrics.metric import Metric
from evalkit.settings.judge import JudgeSettings
from evalkit.settings.site import Site


def case_rubric(question: str, has_passages: bool) -> Rubric:
    return Rubric(question=question, uses=["reference", "context"] if has_passages else ["reference"])


# The question is in the case's fingerprint, so the scorer stands for the judge alone.
ANY_QUESTION = case_rubric("?", True)


def rubric_metric(settings: JudgeSettings | None, site: Site) -> Metric:
    if settings is None:
        raise site.error(f"the label {RUBRIC} needs a judge, and the settings name none", NAME_A_JUDGE)

    @lru_cache(maxsize=256)
    def judge(question: str, has_passages: bool) -> Judge:
        return Judge(case_rubric(question, has_passages), settings)

    def score(case: Case, outcome: Outcome) -> Score:
        answer = Answer.of(outcome.output)
        asked = judge(case.expected[RUBRIC], answer.passages is not None)
        ruling = asked.grade(case.input, answer, case.expected.get("answer", ()))
        return Score(None if ruling.grade is None else float(ruling.grade), ruling.reason)

    scorer = Judge(ANY_QUESTION, settings).scorer
    return Metric(RUBRIC, score, RUBRIC, ("answer",), ("context",), scorer=scorer, kind=Kind.JUDGED)
