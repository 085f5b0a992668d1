"""Makes one week's report: score every suite, compare with the week before, and check the alarms."""

from datetime import datetime
from functools import partial

from evalkit.api.score import Options, for_each, note_left_out, score_suite
from evalkit.api.traffic import Sample, TrafficOptions
from evalkit.core.errors import EvalkitError
from evalkit.gate.verdict import Reason, SuiteVerdict, Verdict
from evalkit.goldset.traffic import TRAFFIC
from evalkit.replay.player import Mode
from evalkit.report.weekly.alarms import check_alarms
from evalkit.report.weekly.history import Week, history_path, read_history, suite_week, week_of
from evalkit.report.weekly.week import Report
from evalkit.settings.project import Project


def make_report(
    project: Project, now: datetime, options: Options, traffic: TrafficOptions | None, fail_on_alarm: bool
) -> Report:
    """The history and the log are read first, so that a damaged one stops it before any call is made."""
    suites, history = project.suites(), read_history(history_path(project.root))
    sample = None if traffic is None else Sample(project, traffic, now)
    name, live = week_of(now.date()), options.mode is Mode.LIVE
    earlier = [week for week in history if week.week < name]
    if live:  # a fresh sample moves by chance
        suites = [
            s if "mode" in s.settings.gate.model_fields_set else s.with_gate(mode="statistical")
            for s in suites
        ]
    verdict = for_each(suites, partial(score_suite, options=options))
    note_left_out(project, verdict, False, options)
    outputs = {suite.name: suite.settings.outputs for suite in suites}
    alarms = check_alarms(verdict.suites, outputs, earlier[-1] if earlier else None, project.settings.alarms)
    raised = [reading for alarm in alarms for reading in alarm.raised]
    # As a reason it reaches the exit code, the page and the JSON alike.
    for suite in verdict.suites if fail_on_alarm else ():
        suite.reasons += [
            Reason("fail", f"alarm: {each.text}") for each in raised if each.suite == suite.name
        ]
    notes = [
        f"This replay replaced the live run of {name}." for w in history if w.week == name and w.live > live
    ]
    judged = [] if sample is None else [_judge(sample, options, verdict, notes)]
    week = Week(
        format=1,
        week=name,
        date=now.date().isoformat(),
        live=live,
        verdict=verdict.verdict,
        alarms=[f"{each.suite}: {each.text}" for each in raised],
        suites={suite.name: suite_week(suite) for suite in [*verdict.suites, *judged]},
    )
    return Report(verdict, judged, week, earlier, alarms, notes)


def _judge(sample: Sample, options: Options, verdict: Verdict, notes: list[str]) -> SuiteVerdict:
    judged = sample.judge(options)
    verdict.problems += [f"{TRAFFIC}: {reason.text}" for reason in judged.reasons]
    try:
        notes += filter(None, [sample.write_candidates(judged.run)])
    except EvalkitError as error:
        verdict.problems.append(str(error))
    return judged
