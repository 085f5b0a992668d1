"""Finds the judge that a command means."""

from copy import copy
from typing import NamedTuple

from evalkit.core.errors import EvalkitError, bad_input, suggest
from evalkit.core.problems import quoted
from evalkit.core.run import RUBRIC
from evalkit.judges.case_rubric import ANY_QUESTION, case_rubric
from evalkit.judges.metric import NAME_A_JUDGE
from evalkit.judges.panel import Judge
from evalkit.judges.rows import Shown
from evalkit.judges.rubrics import BUILT_IN, PREFIX, load_rubric
from evalkit.settings.project import Project

_DEFAULT = f"{PREFIX}accuracy"


class Chosen(NamedTuple):
    metric: str
    judge: Judge
    pass_at: float

    def judge_of(self, row: Shown) -> Judge:
        """The judge, with the row's own question under the metric `rubric`."""
        if self.metric != RUBRIC:
            return self.judge
        if row.rubric is None:
            next_step = f'Give its question under "expected", or in a column "{RUBRIC}".'
            raise bad_input(f"row {quoted(row.id)}", f'there is no "{RUBRIC}"', next_step)
        judge = copy(self.judge)
        judge.rubric = case_rubric(row.rubric, all(each.passages is not None for each in row.answers))
        return judge


def choose_judge(project: Project, metric: str | None, suite: str | None, file_stem: str = "") -> Chosen:
    """With no `metric`: the rubric that the file is named after, else the suites' only one, else accuracy."""
    if suite is not None and suite not in project.settings.suites:
        known = (
            suggest(suite, project.settings.suites) if project.settings.suites else "Leave the option out."
        )
        raise bad_input("--suite", f'the settings have no suite "{suite}"', known)
    suites = {name: project.suite(name).settings for name in ([suite] if suite else project.settings.suites)}
    if metric != RUBRIC:
        scored = {name for each in suites.values() for name in each.metrics or ()}
        metric = PREFIX + metric.removeprefix(PREFIX) if metric else _implied(scored, file_stem)
    rubric = ANY_QUESTION if metric == RUBRIC else load_rubric(metric, project.root, "--metric")
    names = [name for name, each in suites.items() if suite or metric in (each.metrics or ())]
    users = [suites[name] for name in names]
    if any(each.judge != users[0].judge for each in users):
        listed = ", ".join(names)
        raise EvalkitError(
            f"The suites {listed} have different judges for {metric}. Choose one with --suite."
        )
    settings = users[0].judge if users else project.settings.judge
    if settings is None:
        raise EvalkitError(f"There is no judge to run, since the settings name none. {NAME_A_JUDGE}")
    pass_at = users[0].gate.pass_at.get(metric, 1.0) if users else 1.0
    return Chosen(metric, Judge(rubric, settings), pass_at)


def _implied(scored: set[str], file_stem: str) -> str:
    used = {name for name in scored if name.startswith(PREFIX)}
    if file_stem in BUILT_IN or PREFIX + file_stem in used:
        return PREFIX + file_stem
    if len(used) == 1:
        return used.pop()
    if used and _DEFAULT not in used:
        raise EvalkitError(f"The suites use {', '.join(sorted(used))}. Choose one with --metric.")
    return _DEFAULT
