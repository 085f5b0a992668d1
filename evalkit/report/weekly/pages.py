"""A week as blocks, and from them its web page, its Markdown twin and its text for the terminal."""

from collections.abc import Iterator
from pathlib import Path

from evalkit.core.errors import EvalkitError
from evalkit.core.files import shown, write_whole
from evalkit.core.run import Kind
from evalkit.gate.figures import number
from evalkit.report.blocks import Block, Drawing, Item, Items, Mark, Paragraph, Section, Style, Table, Text
from evalkit.report.html.cases import Traces, worst_first
from evalkit.report.html.charts import Sample, trend
from evalkit.report.html.page import render_page
from evalkit.report.markdown import as_markdown
from evalkit.report.sections import suite_section
from evalkit.report.summary import headline, overview
from evalkit.report.terminal import as_terminal, render, render_suite
from evalkit.report.weekly.changes import AMOUNTS, UNITS, moves, series
from evalkit.report.weekly.history import Week, enter_week, history_path
from evalkit.report.weekly.opening import opening
from evalkit.report.weekly.week import Report

WEEKS_DRAWN = 53
_WEEKS_LISTED = 8
_CASES_LISTED = 15
_STYLES: dict[str, Style] = {"worse": "bad", "better": "good"}


def write_report(report: Report, traces: Traces, root: Path) -> None:
    """The history comes last, so that it never holds a week without its pages."""
    folder, week = root / "reports" / "weekly", report.week
    title = f"Weekly quality report, {week.week} ({week.days})"
    link = f"[The web page]({week.week}.html) has the trends, graphs and traces.\n"
    pages = {
        folder / f"{week.week}.html": render_page(
            title, report.verdict, _body(report), report.suites, traces
        ),
        folder / f"{week.week}.md": [as_markdown(lambda: [Section(title, _twin(report))]), link],
    }
    try:
        for path, parts in pages.items():
            write_whole(path, parts)
            report.files.append(path)
        enter_week(history_path(root), week)
        report.files.append(history_path(root))
    except EvalkitError as error:
        report.verdict.problems.append(str(error))


def render_terminal(report: Report) -> str:
    traffic = [render_suite(each) for each in report.traffic if not each.reasons]
    done = Items("", [*report.notes, *(f"Wrote {shown(path)}" for path in report.files)])
    week = [Paragraph(f"{report.week.week}  {' '.join(report.source)}"), *_changes_and_alarms(report), done]
    return "\n\n".join([*traffic, render(report.verdict), as_terminal(week)])


def _body(report: Report) -> Iterator[Block]:
    yield from map(Paragraph, opening(report))
    yield Items("", report.verdict.problems)
    yield from overview(report.suites, same="same as baseline")  # other changes here are since last week
    yield from _changes_and_alarms(report)
    if report.earlier:
        yield Section("Trends", _trends(report))
    yield from map(suite_section, report.suites)


def _twin(report: Report) -> Iterator[Block]:
    """The page's blocks, with tables in place of its list of cases and its charts."""
    yield Paragraph((Mark(f"{report.verdict.heading.upper()}.", "strong"), f" {headline(report.verdict)}."))
    yield from _body(report)
    weeks = [
        [week.week, week.verdict, "live" if week.live else "replayed", str(len(week.alarms))]
        for week in [report.week, *reversed(report.earlier)][:_WEEKS_LISTED]
    ]
    yield Table("Recent weeks", ["week", "verdict", "calls", "alarms"], weeks if report.earlier else [])
    worst = [row for row in worst_first(report.suites)[:_CASES_LISTED] if row.status != "right"]
    cases = [[f"{row.suite}/{row.result.id}", row.status, row.lowest, row.result.preview] for row in worst]
    yield Table("The worst cases", ["case", "result", "lowest score", "input"], cases)


def _changes_and_alarms(report: Report) -> Iterator[Block]:
    changes = [
        (Mark(each.tone if each.tone in ("worse", "better") else "note", "badge"), "  ", each.text)
        for each in report.changes
    ]
    yield Section(report.since, [Items("", changes)])
    alarms = [
        Item(
            (Mark(each.state, "badge"), "  ", each.rule), [Items("", [Mark(x, "quiet") for x in each.lines])]
        )
        for each in report.alarms
    ]
    yield Section("Alarms", [Items("", alarms)])


def _trends(report: Report) -> Iterator[Block]:
    now, moved = report.week, moves(report.week, report.before)
    weeks = [week for week in [*report.earlier, now] if now.number - week.number < WEEKS_DRAWN]
    rows: list[list[Text]] = []
    for name, suite in now.suites.items():
        for key, measure in series(suite).items():
            samples = [_sample(week, name, key) for week in weeks if name in week.suites]
            if key in AMOUNTS and all(sample.value is None for sample in samples):
                continue
            label = AMOUNTS.get(key, number if measure.kind_under(key) is Kind.BUDGET else None)
            value = "unknown" if measure.value is None else (label or number)(measure.value)
            move = moved.get((name, key))
            rows.append(
                [
                    name,
                    UNITS.get(key, key),
                    Mark(value, "strong") if suite.trusted else "not trusted",
                    Mark(move.text, _STYLES.get(move.tone, "quiet")) if move else "",
                    Drawing("trend", trend(samples, weeks[0].number, now.number, label)),
                ]
            )
    yield Drawing("key", f"{weeks[0].week} to {now.week}")
    yield Table("", ["suite", "figure", "this week", f"since {report.earlier[-1].week}", ""], rows)


def _sample(week: Week, name: str, key: str) -> Sample:
    suite = week.suites[name]
    measure, source = series(suite).get(key), "live" if week.live else "replayed"
    if not suite.trusted:
        return Sample(week.number, None, None, None, "invalid", f"{week.week}: invalid")
    if measure is None or measure.value is None:
        return Sample(week.number, None, None, None, "unknown", f"{week.week}: unknown")
    told = AMOUNTS[key](measure.value) if key in AMOUNTS else number(measure.value)
    if measure.low is not None and measure.high is not None:
        told += f" ({number(measure.low)} to {number(measure.high)})"
    kind = source if key in AMOUNTS else f"{source} {suite.verdict}"
    title = f"{week.week}: {told}, {source}, {suite.verdict}"
    return Sample(week.number, measure.value, measure.low, measure.high, kind, title)
