"""A whole verdict, for a reader who does not know evalkit: what it means, every suite in brief, then each."""

from collections.abc import Callable, Iterator, Sequence

from evalkit.core.run import Kind
from evalkit.gate.pairs import count
from evalkit.gate.verdict import SuiteVerdict, Verdict
from evalkit.report.blocks import Block, Items, Mark, Paragraph, Table, Text
from evalkit.report.sections import suite_section
from evalkit.report.sections.metrics import movement, value_of
from evalkit.report.spend import dollars_text, seconds_text, spend_of, tokens_text

_OUTCOMES = {
    "fail": "failed",
    "invalid": "cannot be trusted",
    "inconclusive": "could not be decided",
    "no baseline": "had no baseline to be compared with",
    "pass": "passed",
}
_MEANINGS = {
    "fail": "Something got worse, or broke a limit. Fix it or, if it is meant, accept it as the baseline.",
    "invalid": "The comparison could not be made, so this is no pass. The reasons below say what to do.",
    "inconclusive": "It neither passed nor failed. The reasons below say what is missing.",
    "no baseline": "With no accepted results, nothing could get worse. Accept these as the baseline.",
    "pass": "Nothing got worse by more than the project allows.",
}


def headline(verdict: Verdict) -> str:
    total = len(verdict.suites)
    alike = sum(suite.heading == verdict.heading for suite in verdict.suites)
    if not alike:
        return "This run cannot be trusted"
    every = {1: "The suite", 2: "Both suites"}.get(total, f"All {total} suites")
    return f"{every if alike == total else f'{alike} of {total} suites'} {_OUTCOMES[verdict.heading]}"


def summary(verdict: Verdict) -> Iterator[Block]:
    suites = verdict.ranked_suites()
    meaning = _MEANINGS[verdict.heading]
    if verdict.heading == "pass" and any(suite.differences.losses for suite in suites):
        meaning = "What got worse was accepted, or is within the project's limits. Check it below."
    if cases := sum(len(suite.run.cases) for suite in suites):
        ran = f"The agent was run on {count(cases, 'test case')}."
        compared = " Its results are set beside the last accepted ones, the baseline."
        compared *= any(suite.has_baseline for suite in suites)
        yield Paragraph(f"{ran}{compared} {meaning}")
        yield Paragraph(_changed(suites))
    yield Items("", verdict.problems)
    yield from overview(suites)
    sources = {source for suite in suites for source, _ in suite.run.calls}
    if "replayed" in sources and "live" not in sources:
        replayed = "The model's replies were replayed from recordings, so this says nothing of today's model."
        yield Paragraph(Mark(replayed, "quiet"))
    yield from map(suite_section, suites)


def _changed(suites: Sequence[SuiteVerdict]) -> str:
    found = [suite.differences for suite in suites]
    counts = {
        "got worse": sum(len({change.case for change in each.losses}) for each in found),
        "got better": sum(len({change.case for change in each.gains}) for each in found),
        "gave another output that scored no better or worse": sum(len(each.altered) for each in found),
    }
    told = [f"{count(cases)} {what}" for what, cases in counts.items() if cases]
    return f"{'; '.join(told)}." if told else ""


def overview(suites: Sequence[SuiteVerdict], same: str = "unchanged") -> Iterator[Block]:
    """`same` is said of a figure that equals its baseline's."""
    headers = ["suite", "verdict", "quality", "cost", "latency", "tokens", "judge's cost"]
    yield Table("", headers, [_row(suite, f", {same}") for suite in suites])
    units = "Cost is for 1,000 conversations. Latency, the time in model calls, and tokens are for one."
    yield Paragraph(Mark(units * any(suite.run.cases for suite in suites), "quiet"))


def _row(suite: SuiteVerdict, same: str) -> list[Text]:
    name: list[Text] = [suite.name, Mark(suite.heading, "badge")]
    if not suite.run.cases:
        return [*name, "It did not run.", "", "", "", ""]
    spend, (before, after) = spend_of(suite.run), suite.differences.spent
    spent = [
        _amount(getattr(before, key), getattr(after, key), getattr(spend, key), show, same)
        for key, show in (("cost", dollars_text), ("seconds", seconds_text), ("tokens", tokens_text))
    ]
    return [*name, _quality(suite, same), *spent, dollars_text(spend.judge_cost) if suite.standings else ""]


def _amount(
    before: float | None, after: float | None, now: float | None, show: Callable[..., str], same: str
) -> Text:
    """Before and after where both are known, or else this run's."""
    if before is None or after is None:
        return show(now)
    if show(before) == show(after):
        return show(after), Mark(same, "quiet")
    share = f" ({after / before - 1:+.0%})" if before else ""
    return Mark(f"{show(before)} → {show(after)}", "bad" if after > before else "good"), Mark(share, "quiet")


def _quality(suite: SuiteVerdict, same: str) -> Text:
    """The metric that did not pass or fell furthest, or else the first."""
    figures = [figure for figure in suite.metrics.values() if figure.kind is not Kind.BUDGET]
    if not suite.is_trusted or not figures:
        return "" if suite.is_trusted else "It cannot be trusted."
    first = min(
        figures,
        key=lambda f: (f.verdict == "pass", not f.moved, -f.kind.loss(f.baseline or 0, f.paired or 0)),
    )
    moved = movement(first)
    if moved and first.moved:
        return first.metric, " ", moved
    return first.metric, " ", value_of(first), Mark(same * bool(moved), "quiet")
