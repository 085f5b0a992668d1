from datetime import UTC, datetime, time
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import click

from evalkit.api.score import Options
from evalkit.cli import options
from evalkit.cli.output import print_json, print_text
from evalkit.cli.progress import progress_bar
from evalkit.replay.player import Mode
from evalkit.settings.project import load_project

_YEARS = range(2000, 3000)


def _parse_zone(context: click.Context, parameter: click.Parameter, name: str | None) -> ZoneInfo | None:
    try:
        return None if name is None else ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise click.BadParameter("name a time zone as in Asia/Shanghai.") from None


def _parse_moment(context: click.Context, parameter: click.Parameter, day: datetime | None) -> datetime:
    if day is not None and day.year not in _YEARS:
        raise click.BadParameter(f"give a year from {_YEARS[0]} to {_YEARS[-1]}.")
    return datetime.now(UTC) if day is None else datetime.combine(day, time.max, UTC)


@click.command("report", epilog="Example: evalkit report --live --traffic logs/answers.jsonl")
@options.live
@click.option("--fail-on-alarm", is_flag=True, help="Exit 1 if an alarm is raised.")
@click.option("--traffic", type=options.FILE, help="Judge a sample of this log's last seven days.")
@click.option(
    "--sample", "size", type=click.IntRange(1, 100_000), help="Rows of traffic to judge.  [default: 100]"
)
@click.option("--seed", type=int, help="Chooses the sample.  [default: 0]")
@click.option(
    "--traffic-metric",
    "metrics",
    multiple=True,
    help="Judge traffic by this. Repeat it for several.  [default: judge:completeness, judge:format]",
)
@click.option(
    "--timezone", "zone", callback=_parse_zone, help="Of logged times without an offset.  [default: UTC]"
)
@click.option(
    "--candidates", type=options.FILE, help="Add the worst of the traffic to this file, to be labelled."
)
@click.option(
    "--keep-personal-data",
    is_flag=True,
    default=None,
    help="Keep the e-mail addresses, phone and card numbers in traffic.",
)
@click.option(
    "--date",
    "now",
    type=click.DateTime(["%Y-%m-%d"]),
    callback=_parse_moment,
    help="Act as at the end of this day, in UTC.  [default: now]",
)
@options.as_json
def command(
    live: bool, fail_on_alarm: bool, traffic: Path | None, now: datetime, as_json: bool, **sampling: Any
) -> int:
    """Score every suite, and write the week's quality report.

    It enters the week in reports/history.jsonl, and writes a web page and its Markdown twin in
    reports/weekly/. Running it again in the week replaces that week.
    """
    from evalkit.api.traffic import TrafficOptions
    from evalkit.api.weekly import make_report
    from evalkit.report.html.cases import Traces
    from evalkit.report.weekly.pages import render_terminal, write_report

    given = {name: value for name, value in sampling.items() if value not in (None, ())}
    if given and traffic is None:
        raise click.UsageError(
            "--sample, --seed, --traffic-metric, --timezone, --candidates and --keep-personal-data "
            "need --traffic."
        )
    project, traces = load_project(), Traces()
    how = Options(Mode.LIVE if live else Mode.REPLAY, on_trace=traces.add, progress=progress_bar)
    sample = None if traffic is None else TrafficOptions(traffic, **given)
    report = make_report(project, now, how, sample, fail_on_alarm)
    write_report(report, traces, project.root)
    if as_json:
        print_json(report.to_json())
    else:
        print_text(render_terminal(report))
    return report.verdict.exit_code
