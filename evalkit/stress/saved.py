"""Findings that were saved, which `score` and pytest keep checking. It is cheap to import."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field, ValidationError

from evalkit.core.errors import EvalkitError, bad_input
from evalkit.core.files import check_format, parse_json, read_lines, shown, write_rows
from evalkit.core.plain import to_json
from evalkit.gate.verdict import Reason, SuiteVerdict
from evalkit.settings.base import Table, Text
from evalkit.settings.stress import StressSettings
from evalkit.settings.suite import Suite
from evalkit.stress.faults import Fault

if TYPE_CHECKING:
    from evalkit.stress.fault_runner import FaultRunner
    from evalkit.stress.findings import Finding

FORMAT = 1
_NEXT_STEP = "Restore the file from version control, or delete the line."


class _Saved(Table):
    format: int
    case: Text
    faults: list[Text]
    variant: Text | None = None
    # Given on the command line when it was found. The suite's settings apply as well.
    allow: list[Text] = Field(default_factory=list)
    invariants: list[Text] = Field(default_factory=list)
    found: str = ""  # for the reader only

    @property
    def key(self) -> str:
        return to_json([self.case, self.faults, self.variant, self.allow, self.invariants])


def stressed(suite: Suite, allow: Iterable[str], invariants: Iterable[str]) -> Suite:
    """The suite with more exceptions allowed and more invariants."""
    own = suite.settings.stress
    added = {"allow": [*own.allow, *allow], "invariants": [*own.invariants, *invariants]}
    stress: StressSettings = own.model_copy(update=added)
    return suite.with_settings(stress=stress)


def save_findings(
    findings: "Iterable[Finding]", suite: Suite, allow: list[str], invariants: list[str]
) -> None:
    """Those saved before stay, since they guard against a weakness coming back."""
    path = suite.saved_findings
    rows = {row.key: row for _, row in _read(path)} if path.exists() else {}
    for finding in findings:
        trigger, faults = finding.trigger, list(map(str, finding.trigger.faults))
        row = _Saved(format=FORMAT, case=trigger.case, faults=faults, variant=trigger.variant)
        rules = {"allow": allow, "invariants": invariants}
        row = row.model_copy(update={**rules, "found": finding.weakness.in_words()})
        rows.setdefault(row.key, row)
    write_rows(path, (rows[key].model_dump(exclude_defaults=True) for key in sorted(rows)))


def recheck_saved(verdict: SuiteVerdict, suite: Suite) -> None:
    """Add a failure for each saved finding that still breaks the target."""
    from evalkit.stress.fault_runner import open_fault_runner

    path = suite.saved_findings
    try:
        rows = _read(path)
        if verdict.run.partial:
            rows = _for_part(rows, verdict, suite)
        for rules in dict.fromkeys((tuple(row.allow), tuple(row.invariants)) for _, row in rows):
            with open_fault_runner(stressed(suite, *rules)) as runner:
                for place, row in rows:
                    if (tuple(row.allow), tuple(row.invariants)) == rules:
                        _recheck(row, place, runner, verdict)
    except EvalkitError as error:
        verdict.reasons.append(Reason("invalid", str(error)))
    else:
        verdict.notes.append(f"Saved stress findings checked again: {len(rows)}, from {shown(path)}.")


def _for_part(
    rows: list[tuple[str, _Saved]], verdict: SuiteVerdict, suite: Suite
) -> list[tuple[str, _Saved]]:
    from evalkit.runner.suite import load_cases

    left_out = {case.id for case in load_cases(suite)} - {result.id for result in verdict.run.cases}
    return [(place, row) for place, row in rows if row.case not in left_out]


def _recheck(row: _Saved, place: str, runner: "FaultRunner", verdict: SuiteVerdict) -> None:
    from evalkit.stress.findings import Trigger
    from evalkit.stress.reproduce import reproduce

    trigger = Trigger(row.case, tuple(Fault.parse(text, place) for text in row.faults), row.variant)
    try:
        findings = reproduce(runner, trigger)
    except EvalkitError as error:
        text = f"{place}: this finding cannot be checked. {error}\nIf it no longer applies, delete the line."
        verdict.reasons.append(Reason("invalid", text))
        return
    options = [f"--allow={name}" for name in row.allow] + [f"--invariant={name}" for name in row.invariants]
    if not runner.suite.configured and runner.suite.settings.target:
        options += ["--target", runner.suite.settings.target]
    for finding in findings:
        command = finding.trigger.command(runner.suite.goldset, options)
        text = f"{finding.in_words()}\nRun it again with: {command}"
        verdict.reasons.append(Reason("fail", text))
        verdict.case_faults.setdefault(row.case, []).append(text)


def _read(path: Path) -> list[tuple[str, _Saved]]:
    rows = []
    for number, line in read_lines(path, _NEXT_STEP):
        place, stored = f"{shown(path)}:{number}", parse_json(line, path, _NEXT_STEP, number)
        check_format(stored, FORMAT, path, _NEXT_STEP, number)
        try:
            rows.append((place, _Saved.model_validate(stored)))
        except ValidationError as error:
            first = error.errors()[0]
            cause = (
                f"the finding is damaged ({' '.join([*map(str, first['loc'][:1]), first['msg'].lower()])})"
            )
            raise bad_input(place, cause, _NEXT_STEP) from None
    return rows
