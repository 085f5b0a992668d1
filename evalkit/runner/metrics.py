"""Turns a suite's metric names into metrics."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from evalkit.core.case import Case
from evalkit.core.errors import bad_input, suggest
from evalkit.core.files import shown
from evalkit.core.outcome import Outcome
from evalkit.core.plugins import load_plugin, plugin_names
from evalkit.core.problems import quoted
from evalkit.core.run import BUDGETS, GOAL, RUBRIC, USER_LABEL, Kind, Run, Score, kind_of
from evalkit.goldset import GoldSet
from evalkit.metrics.labels import BUILDERS, BY_NAME, LABELS, OUTPUTS
from evalkit.metrics.metric import Metric
from evalkit.settings.checkout import put_first_on_path
from evalkit.settings.gate import GateSettings
from evalkit.settings.imports import import_named, require_asserts
from evalkit.settings.site import Site
from evalkit.settings.suite import SuiteSettings

_Budget = Callable[[str], Metric]

PLUGINS = "evalkit.metrics"
_MOST_COLUMNS = 20
_LARGEST = 1e100  # sums and squares of scores must not overflow
_CUT_OFF = re.compile(r"@[1-9][0-9]{0,8}\Z")
_KNOWN = [*BY_NAME, *BUILDERS, *BUDGETS, RUBRIC, GOAL]


def default_metrics(labels: Collection[str], gate: GateSettings, has_target: bool) -> list[str]:
    """The names that are scored where the settings give none."""
    by_label = [name for key, label in LABELS.items() if key in labels for name in label.default_metrics]
    by_label += [GOAL] * (USER_LABEL in labels and has_target)
    return by_label + [name for name in (*gate.max, *gate.max_rise) if kind_of(name) is Kind.BUDGET]


def load_metrics(
    names: Sequence[str], settings: SuiteSettings, site: Site, budget: _Budget, nodes: Collection[str]
) -> list[Metric]:
    """`budget` makes the metric for a budget's name, and `nodes` are the target's."""
    custom = {name for name in names if _is_custom(name, settings.gate, site.root, nodes)}
    metrics = [
        _custom(name, site) if name in custom else _built_in(name, settings, site, budget)
        for name in dict.fromkeys(names)
    ]
    _check_scale([each.name for each in metrics if each.kind is not Kind.BUDGET], custom, settings.gate, site)
    return metrics


def unread_columns(goldset: GoldSet, metrics: Sequence[Metric], run: Run) -> list[str]:
    """A warning that names the columns which nothing read, since each may be a check that was not made."""
    has_custom = any(each.label is None and each.kind in (Kind.QUALITY, Kind.PENALTY) for each in metrics)
    if run.narrowed or (has_custom and not run.is_complete):  # what did not run might have read them
        return []
    read = {"forbidden", *(each.label for each in metrics)}
    read.update("answer" for each in metrics if each.kind is Kind.JUDGED)
    unread = [
        heading for key, heading in goldset.columns.labels.items() if key not in read and not has_custom
    ]
    if not (unread := unread + goldset.columns.unread):
        return []
    names = ", ".join(map(quoted, unread[:_MOST_COLUMNS])) + ", ..." * (len(unread) > _MOST_COLUMNS)
    cause = f"nothing read the column{'s' * (len(unread) > 1)} {names}"
    next_step = "For a check, use a label's heading and its metric. List the rest under `notes` in `columns`."
    return [str(bad_input(shown(goldset.path), cause, next_step))]


def check_gate(scored: Mapping[str, Kind], gate: GateSettings, site: Site) -> None:
    """A limit that applied to nothing would pass for ever."""
    for setting, names in gate.named_metrics().items():
        for name in names:
            if name not in scored:
                cause = f'gate.{setting} names "{name}", which the suite does not score'
                raise site.error(cause, f"Add it to `metrics`, or correct it. {suggest(name, scored)}")
            if setting != "pass_at" and scored[name].less_is_better != (setting in ("max", "max_rise")):
                better, right = (
                    ("less", "max or max_rise")
                    if scored[name].less_is_better
                    else ("more", "min or max_drop")
                )
                raise site.error(f"gate.{setting} names {name}, of which {better} is better", f"Use {right}.")


def _check_scale(quality: list[str], custom: Collection[str], gate: GateSettings, site: Site) -> None:
    """A percentage in place of a share would let any drop through."""
    shares = [name for name in quality if name not in custom]
    # `detect` is one number for all metrics, and a custom one may have any scale.
    for setting in ("max_drop", "min", "pass_at", *["detect"] * (shares == quality)):
        limits = getattr(gate, setting)
        for name in shares:
            limit = limits.get(name, 0) if isinstance(limits, dict) else limits
            if limit > 1:
                cause = f"gate.{setting} is {limit:g} for {name}, which runs from 0 to 1"
                raise site.error(cause, "Give a share, such as 0.05 for 5%.")


def _is_custom(name: str, gate: GateSettings, root: Path, nodes: Collection[str]) -> bool:
    """Whether it is a plug-in or `module:function`. A module such as cost.py has a built-in metric's name."""
    family, colon, rest = name.partition(":")
    if name in _KNOWN or _CUT_OFF.sub("@K", name) in BUILDERS:
        return False
    if not colon:
        return name in plugin_names(PLUGINS)
    if family not in (*BY_NAME, *BUDGETS, "judge") or family in LABELS:
        return True
    if family == "judge":
        from evalkit.judges.rubrics import is_rubric

        is_built_in = is_rubric(rest, root)
    else:
        is_built_in = rest in nodes or name in gate.max or name in gate.max_rise
    return not is_built_in and PathFinder.find_spec(family, [*map(str, put_first_on_path(root))]) is not None


def _built_in(name: str, settings: SuiteSettings, site: Site, budget: _Budget) -> Metric:
    family = name.partition(":")[0]
    if name in BY_NAME:
        return BY_NAME[name]
    if not name.endswith("@K") and (build := BUILDERS.get(_CUT_OFF.sub("@K", name))):
        return build(name, settings, site)
    if kind_of(name) is Kind.BUDGET:
        return budget(name)
    if name == GOAL:
        from evalkit.metrics.goal import METRIC

        return METRIC
    if name == RUBRIC:
        from evalkit.judges.case_rubric import rubric_metric

        return rubric_metric(settings.judge, site)
    if family == "judge":
        from evalkit.judges.metric import judge_metric

        return judge_metric(name, settings.judge, site)
    known = [*_KNOWN, *plugin_names(PLUGINS), "judge:<rubric>", "module:function"]
    raise site.error(f'there is no metric "{name}"', suggest(name, known))


def _custom(name: str, site: Site) -> Metric:
    function: Callable[[Case, Outcome], Any]
    if ":" in name:
        function = import_named(name, "metric", site)
    else:
        require_asserts(f'the metric "{name}"', site)
        function = load_plugin(PLUGINS, name)
    if not callable(function):
        raise site.error(f'the metric "{name}" is not a function', "Name one that takes (case, outcome).")

    def score(case: Case, outcome: Outcome) -> Score | None:
        returned = function(case, outcome)
        if inspect.isawaitable(returned):
            from evalkit.targets.loop import wait_for

            returned = wait_for(returned)
        return _as_score(returned)

    kind = Kind.PENALTY if getattr(function, "less_is_better", False) else Kind.QUALITY
    return Metric(name, score, also_reads=OUTPUTS, kind=kind)


def _as_score(returned: Any) -> Score | None:
    """From what a custom metric returned: a value, or a value and its reason."""
    has_reason = isinstance(returned, tuple) and len(returned) == 2 and isinstance(returned[1], str | None)
    value, reason = returned if has_reason else (returned, None)
    if value is NotImplemented:
        return None
    if hasattr(value, "__float__") and abs(float(value)) < _LARGEST:
        return Score(float(value), reason)
    if value is None and reason:
        return Score(None, reason)
    return Score(None, f"the metric returned {value!r:.60}, not a finite number below {_LARGEST:g}")
