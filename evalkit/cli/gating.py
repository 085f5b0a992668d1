"""What `score` and `merge` share: the choice of a baseline, and the files written from a verdict."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalkit.api.score import Options, note_left_out
from evalkit.api.selection import run_job
from evalkit.cli import options
from evalkit.cli.output import print_verdict
from evalkit.core.errors import EvalkitError, bad_input
from evalkit.core.files import write_whole
from evalkit.gate.verdict import SuiteVerdict, Verdict

if TYPE_CHECKING:
    from evalkit.report.html.cases import Traces

gating_options = options.together(
    click.option("--baseline-ref", metavar="REF", help="Use this git ref's baseline and gate settings."),
    click.option(
        "--allow-baseline-change",
        is_flag=True,
        help="With --baseline-ref: use this checkout's baseline and gate, and list how they differ.",
    ),
    click.option("--junit", type=options.FILE, help="Write JUnit XML."),
    click.option("--markdown", type=options.FILE, help="Write a summary for a pull request's comment."),
    options.as_json,
)


def gate_suites(
    job: Callable[..., SuiteVerdict], names: Sequence[str], how: Options, **overrides: Any
) -> Verdict:
    return run_job(lambda suite: job(suite, how), names, partial(note_left_out, options=how), **overrides)


@dataclass
class Reports:
    as_json: bool
    junit: Path | None = None
    markdown: Path | None = None
    html: Path | None = None
    save: Path | None = None
    save_outputs: Path | None = None

    @property
    def shows_cost(self) -> bool:
        return bool(self.markdown or self.html or os.environ.get("GITHUB_STEP_SUMMARY"))

    @cached_property
    def traces(self) -> "Traces | None":
        """What gathers the page's traces while the cases run."""
        if self.html is None:
            return None
        from evalkit.report.html.cases import Traces

        return Traces()

    def deliver(self, verdict: Verdict) -> int:
        """Write the files, print the verdict, and return the exit code."""
        summary = os.environ.get("GITHUB_STEP_SUMMARY")
        writers: list[tuple[Path | None, Callable[[Verdict, Path], None]]] = [
            (self.save, _write_run),
            (self.save_outputs, _write_outputs),
            (self.html, partial(_write_html, traces=self.traces)),
            (self.junit, _write_junit),
            (self.markdown, _write_markdown),
            (Path(summary) if summary else None, partial(_write_markdown, append=True)),
        ]
        for path, write in writers:
            try:
                if path is not None:
                    write(verdict, path)
            except EvalkitError as error:
                verdict.problems.append(str(error))
        print_verdict(verdict, self.as_json)
        return verdict.exit_code


def _write_run(verdict: Verdict, path: Path) -> None:
    from evalkit.core.saved_runs import write_runs

    write_runs([suite.run for suite in verdict.suites], path)


def _write_outputs(verdict: Verdict, path: Path) -> None:
    from evalkit.report.outputs import output_rows

    write_whole(path, output_rows(verdict))


def _write_html(verdict: Verdict, path: Path, traces: "Traces | None") -> None:
    from evalkit.report.html.page import render_run

    assert traces is not None
    write_whole(path, render_run(verdict, traces))


def _write_junit(verdict: Verdict, path: Path) -> None:
    from evalkit.report.junit import render_junit

    write_whole(path, [render_junit(verdict)])


def _write_markdown(verdict: Verdict, path: Path, append: bool = False) -> None:
    from evalkit.report.markdown import render_markdown

    if not append:
        write_whole(path, [render_markdown(verdict)])
        return
    try:
        with path.open("a", encoding="utf-8") as file:
            file.write(render_markdown(verdict))
    except OSError as error:
        raise bad_input(path, f"cannot be written ({error.strerror})", "Check GITHUB_STEP_SUMMARY.") from None
