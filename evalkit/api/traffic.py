"""Judges a sample of traffic as a suite of logged rows, and writes out the worst to be labelled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from pathlib import Path

from evalkit.api.score import Options, for_each, judge_run, run_suite
from evalkit.core.errors import bad_input
from evalkit.core.files import read_text, shown, write_verbatim, write_whole
from evalkit.core.plain import digest, to_json
from evalkit.core.run import TOLERANCE, Run
from evalkit.core.scrubber import scrub
from evalkit.gate.pairs import count
from evalkit.gate.verdict import Reason, SuiteVerdict, unrunnable
from evalkit.goldset import load_goldset
from evalkit.goldset.traffic import TRAFFIC, Log
from evalkit.judges.metric import NAME_A_JUDGE
from evalkit.report.html.cases import mean_quality
from evalkit.runner.suite import metrics_for
from evalkit.settings.gate import GateSettings
from evalkit.settings.project import Project
from evalkit.settings.suite import Suite, SuiteSettings

MOST_CANDIDATES = 20
_DEFAULT_METRICS = ["judge:completeness", "judge:format"]  # those that need no reference and no passages


@dataclass(frozen=True)
class TrafficOptions:
    log: Path
    size: int = 100
    seed: int = 0
    zone: tzinfo | None = None
    metrics: Sequence[str] = ()
    candidates: Path | None = None
    keep_personal_data: bool = False


class Sample:
    def __init__(self, project: Project, given: TrafficOptions, until: datetime) -> None:
        """All that it is given is checked here, before any call is made or any file is changed."""
        self._suite = _traffic_suite(project, given.metrics)
        self._candidates = given.candidates
        _inputs_in(self._candidates)
        self._log = Log(given.log, until, given.zone, given.keep_personal_data)
        self._rows = scrub([row._asdict() for row in self._log.sample(given.size, given.seed)])
        self._told = f"A sample of {len(self._rows):,}, with seed {given.seed}. {self._log.describe()}"

    def judge(self, options: Options) -> SuiteVerdict:
        if not self._rows:
            return unrunnable(TRAFFIC, f"there is nothing to judge: {self._log.describe()}")
        # As a file it can be named to `evalkit record`, like any gold set.
        write_whole(self._suite.goldset, [to_json(row) + "\n" for row in self._rows])
        verdict = for_each([self._suite], lambda suite: _judged(suite, options)).suites[0]
        verdict.gated = False
        verdict.notes = [self._told, *(note for note in verdict.notes if "evalkit accept" not in note)]
        incidents = [result.incidents[0].kind for result in verdict.run.cases if result.incidents]
        if missed := incidents.count("miss"):
            text = (
                f"the judge's calls for {count(missed, 'row')} are not recorded. Add --live, "
                f"or record them with:\n  evalkit record {self._suite.argument()}"
            )
            verdict.reasons = [Reason("invalid", text)]
        return verdict

    def write_candidates(self, run: Run) -> str | None:
        """Adds to the file, since it may hold labels by now. Returns what it did."""
        if self._candidates is None:
            return None
        known, lines = _inputs_in(self._candidates), list[str]()
        for result in sorted(run.cases, key=lambda result: mean_quality(result, run.metrics)):
            if len(lines) == MOST_CANDIDATES or mean_quality(result, run.metrics) >= 1 - TOLERANCE:
                break
            assert result.detail is not None
            case, (trial, *_) = result.detail
            if digest(case.input) not in known:
                known.add(digest(case.input))
                judged = {name: score._asdict() for name, score in trial.scores[0].items()}
                logged = {"output": case.output, "judged": judged}
                row = {"input": case.input, "expected": {}, "tags": ["from:traffic"], "metadata": logged}
                lines.append(to_json(scrub(row)) + "\n")
        if lines:
            old = (
                read_text(self._candidates, "Save it as UTF-8.").rstrip() if self._candidates.exists() else ""
            )
            write_verbatim(self._candidates, [old, "\n" * bool(old), *lines])
        return f"Added {count(len(lines), 'candidate')} to {shown(self._candidates)}, to be labelled."


def _traffic_suite(project: Project, metrics: Sequence[str]) -> Suite:
    if project.settings.judge is None:
        raise bad_input("--traffic", "it needs a judge, and the settings name none", NAME_A_JUDGE)
    if any(suite.name == TRAFFIC for suite in project.suites()):
        raise bad_input(
            "--traffic", f'its results go under "{TRAFFIC}", which is a suite', "Rename the suite."
        )
    # Rows that the judge could not score are counted beside each figure. None scored is still invalid.
    gate = GateSettings(max_unscored=1.0)
    settings = SuiteSettings(metrics=[*metrics] or _DEFAULT_METRICS, judge=project.settings.judge, gate=gate)
    goldset = project.root / ".evalkit" / f"{TRAFFIC}.jsonl"
    suite = Suite(TRAFFIC, project.root, goldset, settings, project.settings.prices, "--traffic", False)
    metrics_for(suite, ())
    return suite


def _judged(suite: Suite, options: Options) -> SuiteVerdict:
    return judge_run(run_suite(suite, replace(options, detailed=True)), None, suite, in_ci=False)


def _inputs_in(candidates: Path | None) -> set[str]:
    if candidates is not None and candidates.suffix != ".jsonl":
        raise bad_input(shown(candidates), "candidates are written as JSONL", "End the name with .jsonl.")
    if candidates is None or not candidates.exists() or not candidates.stat().st_size:
        return set()
    return {digest(case.input) for case in load_goldset(candidates)}
