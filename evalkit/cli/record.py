from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import click

from evalkit.api.record import Forecast, forecast, record_suite
from evalkit.api.score import Options, is_recorded
from evalkit.api.selection import run_job, score_and_remember
from evalkit.cli import options
from evalkit.cli.output import print_json, print_note, print_text, print_verdict
from evalkit.cli.progress import progress_bar
from evalkit.core.errors import EvalkitError
from evalkit.core.run import CaseResult, Run
from evalkit.gate.verdict import FORMAT, SuiteVerdict
from evalkit.replay.player import Mode
from evalkit.runner.cases import Watcher
from evalkit.runner.rerun_tools import RerunNotice
from evalkit.runner.suite import LoadedSuite
from evalkit.runner.trial import TrialRunner
from evalkit.settings.suite import Suite


@click.command("record", epilog="Example: evalkit record goldsets/routing.jsonl --jobs 8 --max-cost 2")
@options.goldsets
@options.selection
@options.overrides
@click.option("--all", "everything", is_flag=True, help="Record every call again.")
@click.option("--dry-run", is_flag=True, help="Only say how many cases need the model.")
@options.execution
@options.as_json
def command(
    goldsets: tuple[str, ...], everything: bool, dry_run: bool, as_json: bool, **overrides: Any
) -> int:
    """Record the model calls that are missing, then score.

    A GOLDSET is a file of cases or a suite's name. With none, every suite is recorded.

    Exits 0 once everything is recorded, whatever the scores. Exits 2 if a call failed, a --max limit was
    reached, or a recording does not replay.
    """
    if dry_run:
        return _dry_run(goldsets, everything, as_json, overrides)
    mode = Mode.RECORD_ALL if everything else Mode.RECORD

    def record(suite: Suite) -> SuiteVerdict:
        notice = _announce(suite, everything)

        how = Options(mode, progress=partial(_progress, notice), need_baseline=False)
        with suppress(EvalkitError):  # the recording reports it, unless only a replay meets it
            print_note(str(expected := forecast(suite, everything)))
            if not expected.need_model and not suite.execution.on_ray:
                suite = suite.with_settings(jobs=1)  # side by side, cases that share state would ask anew
        return score_and_remember(suite, how, partial(record_suite, apart=True))

    verdict = run_job(record, goldsets, None, **overrides)
    print_verdict(verdict, as_json)
    return 0 if not verdict.problems and all(map(is_recorded, verdict.suites)) else 2


def _announce(suite: Suite, everything: bool) -> RerunNotice:
    notice = RerunNotice(suite.name, suite.settings.recorded_tools, print_note)
    notice.from_cassettes(suite.cassettes)
    if everything and (names := suite.settings.recorded_tools):
        print_note(f"{suite.name}: with --all, the recorded tools run again too: {', '.join(names)}.")
    return notice


@contextmanager
def _progress(notice: RerunNotice, loaded: LoadedSuite) -> Iterator[Watcher]:
    notice.from_target(loaded)
    with progress_bar(loaded) as advance:

        def watch(result: CaseResult, trials: list[TrialRunner]) -> None:
            notice.from_trials(trials)
            if advance is not None:
                advance(result, trials)

        yield watch


def _dry_run(goldsets: tuple[str, ...], everything: bool, as_json: bool, overrides: dict[str, Any]) -> int:
    found: list[Forecast] = []

    def count(suite: Suite) -> SuiteVerdict:
        _announce(suite, everything)
        found.append(forecast(suite, everything))
        return SuiteVerdict(Run(suite.name), [])

    verdict = run_job(count, goldsets, None, **overrides)
    if not verdict:
        verdict.suites = [suite for suite in verdict.suites if suite.reasons]  # the others were not scored
        print_verdict(verdict, as_json)
    elif as_json:
        print_json({"format": FORMAT, "suites": [each._asdict() for each in found]})
    else:
        print_text("\n".join(map(str, found)))
    return verdict.exit_code
