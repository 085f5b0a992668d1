"""Review: write a suite's cases out for someone to label, and apply what comes back."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from evalkit.api.score import Options, stored_baseline
from evalkit.core.case import Case
from evalkit.core.errors import EvalkitError, bad_input
from evalkit.core.files import (
    check_format,
    parse_json,
    read_lines,
    read_text,
    shown,
    write_rows,
    write_verbatim,
)
from evalkit.core.plain import digest
from evalkit.core.problems import Flaw, flaw, quoted
from evalkit.core.run import Kind, Run
from evalkit.core.scrubber import HIDDEN, output, shortened
from evalkit.goldset.cells import checked, from_cell
from evalkit.goldset.writer import Labels, relabelled, write_labels
from evalkit.judges.calibrate import Calibrated, calibrate
from evalkit.judges.rows import Reviewed
from evalkit.judges.rubrics import PREFIX
from evalkit.judges.standalone import How
from evalkit.metrics.labels import LABELS
from evalkit.metrics.metric import Metric
from evalkit.replay.player import Mode
from evalkit.report.review.items import FORMAT, Item, Review, Scoring, Shown, inputs_digest, shown_items
from evalkit.runner.cases import run_cases
from evalkit.runner.loader import check_logged
from evalkit.runner.suite import load_cases, load_locally
from evalkit.settings.suite import Suite, SuiteSettings

MAX_CASES = 10_000
_QUESTION_SHOWN = 500  # characters of a rubric, which every case repeats
_AGAIN = "Give the file that the page's Save button made, or the workbook that `review --output` wrote."


def write_review(suite: Suite, path: Path, options: Options) -> Run:
    """Run the suite, and write a page or a workbook by the ending of `path`."""
    is_workbook = path.suffix.lower() == ".xlsx"
    if not is_workbook and path.suffix.lower() not in (".html", ".htm"):
        raise bad_input(shown(path), "a review is a page or a workbook", "End the name in .html or .xlsx.")
    if is_workbook and path.exists():
        raise bad_input(shown(path), "this workbook may hold someone's work", "Delete it, or name another.")
    run, items = _run(suite, options)
    if is_workbook:
        from evalkit.report.review.workbook import workbook_bytes  # openpyxl is slow to import

        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(workbook_bytes(suite.name, items))
        except OSError as error:
            raise bad_input(shown(path), f"cannot be written ({error.strerror})", "Check the path.") from None
    else:
        from evalkit.report.review.page import render_review

        # Each text is scrubbed already. Scrubbing the page would take quotes in its data for credentials.
        write_verbatim(path, render_review(suite.name, items))
    return run


def _run(suite: Suite, options: Options) -> tuple[Run, list[Shown]]:
    goldset, baseline = load_cases(suite), stored_baseline(suite)
    if len(suite.only or goldset) > MAX_CASES:
        raise suite.error(
            f"a review holds at most {MAX_CASES:,} cases", "Choose some with --tag or --failed."
        )
    if suite.is_logged:
        check_logged(goldset, suite)
    # A suite is refused while it lacks the labels of its metrics, and those are what a review is to supply.
    labels = goldset.labels.union(LABELS if suite.settings.metrics else ["answer"])
    assumed = replace(goldset, labels=labels)
    with (
        load_locally(suite, assumed, options.mode, detailed=True, priced=False) as loaded,
        options.progress(loaded) as watch,
    ):
        if options.mode is Mode.RECORD:
            from evalkit.runner.record import record_cases

            run = record_cases(loaded, watch)
        else:
            run = run_cases(loaded, watch=watch)
    output.scrubber.learn_environment()  # the target may have loaded a .env file
    order = {case.id: at for at, case in enumerate(goldset)}
    in_order = replace(run, cases=sorted(run.cases, key=lambda result: order[result.id]))
    scoring = _scoring(suite.settings, goldset.labels, loaded.harness.metrics)
    return run, list(shown_items(in_order, baseline, scoring))


def _scoring(settings: SuiteSettings, labels: Iterable[str], metrics: list[Metric]) -> Scoring:
    rubrics = {each.name: each.rubric for each in metrics if each.rubric}
    read = {each.label for each in metrics if each.label in LABELS} if settings.metrics else set()
    read.update("answer" for each in rubrics.values() if "reference" in each.uses)
    has_custom = any(each.label is None and each.kind in (Kind.QUALITY, Kind.PENALTY) for each in metrics)
    return Scoring(
        {*labels, *read},
        read if settings.metrics and not has_custom else None,
        settings.gate.pass_at,
        {name: shortened(each.question, _QUESTION_SHOWN, "...") for name, each in rubrics.items()},
    )


@dataclass
class Applied:
    refused: list[str]
    relabelled: int = 0  # cases
    unlabelled: int = 0  # cases that still have no label
    verdicts: dict[Path, int] = field(default_factory=dict)
    calibrated: dict[Path, Calibrated | str] = field(default_factory=dict)  # or why it could not be


def apply_review(suite: Suite, path: Path, reviewer: str) -> Applied:
    """Write the labels to the gold set, and calibrate each judge by its verdicts. Twice does no more."""
    output.follow(suite.root, suite.name, suite.settings.redact, suite.settings.keep)
    (review, refused), goldset = _read(path), load_cases(suite)
    if review.suite != suite.name:
        raise bad_input(shown(path), f"this is a review of {quoted(review.suite)}", "Name that suite.")
    cases = {digest(case.id): case for case in goldset}
    reviewed: dict[str, list[Item]] = {}
    for item in review.items:
        if item.corrections or item.verdicts:
            reviewed.setdefault(item.case, []).append(item)
    changes: dict[str, Labels] = {}
    verdicts: dict[Path, dict[str, dict[str, Any]]] = {}
    for key, items in reviewed.items():
        try:
            case = _still_there(cases.get(key), items)
            # A verdict's row holds all that the judge saw, so it stands whatever has become of the labels.
            for item, metric in ((each, name) for each in items for name in each.verdicts):
                row = _verdict_row(suite, item, metric, reviewer)
                verdicts.setdefault(_verdicts_file(suite, metric), {})[row["id"]] = row
            if labels := _new_labels(case, items):
                changes[case.id], cases[key] = labels, relabelled(case, labels)
        except Flaw as found:
            refused.append(str(bad_input(f"{suite.name}/{items[0].name}", *found.faults[0])))
    earlier = {file: _earlier_verdicts(file) for file in verdicts}
    if changes:
        write_labels(goldset, changes, suite.settings.columns, suite.settings.encoding)
    unlabelled = sum(not (c.user or any(turn.expected for turn in c.exchanges)) for c in cases.values())
    applied = Applied(refused, len(changes), unlabelled, {file: len(rows) for file, rows in verdicts.items()})
    for file, rows in verdicts.items():
        kept = [rows.pop(str(row.get("id")), row) for row in earlier[file]]
        write_rows(file, [*kept, *rows.values()])
        applied.calibrated[file] = _calibrated(file)
    return applied


def _calibrated(file: Path) -> Calibrated | str:
    try:
        return calibrate(file, How(), lambda _: None, replace_another=False)
    except EvalkitError as error:  # as when some of its rows were reviewed under another judge
        return str(error).splitlines()[0]


def _read(path: Path) -> tuple[Review, list[str]]:
    """The review, and what is wrong with each row that was left out of it."""
    if path.suffix.lower() in (".html", ".htm"):
        raise bad_input(shown(path), "the page itself holds no corrections", _AGAIN)
    try:
        if path.suffix.lower() == ".xlsx":
            from evalkit.report.review.workbook import read_workbook

            return read_workbook(path)
        if path.suffix.lower() in (".csv", ".xls", ".ods", ".numbers"):
            raise flaw("a review is read only from .xlsx", "Save the original workbook as that.")
        stored = parse_json(read_text(path, _AGAIN), path, _AGAIN)
        check_format(stored, FORMAT, path, _AGAIN)
        return Review.model_validate(stored), []
    except Flaw as found:
        raise bad_input(shown(path), *found.faults[0]) from None
    except ValueError:
        raise bad_input(shown(path), "this is not a review, or it is damaged", _AGAIN) from None


def _changed() -> Flaw:
    return flaw("it has changed in the gold set since the review was written", "Review it again.")


def _still_there(case: Case | None, items: list[Item]) -> Case:
    if case is None or any(i.inputs != inputs_digest(case) or i.turn >= len(case.exchanges) for i in items):
        raise _changed()
    return case


def _new_labels(case: Case, items: list[Item]) -> Labels:
    """The corrections that the case does not have yet."""
    labels, undone = {}, {}
    for item in items:
        for key, text in item.corrections.items():
            if key not in LABELS:
                raise flaw(f"there is no label {quoted(key)}", f"Use one of: {', '.join(LABELS)}.")
            if HIDDEN in text:
                cause = f'the new "{key}" holds {HIDDEN}, which stands for a hidden credential'
                raise flaw(cause, "Make this change in the gold set itself.")
            value = from_cell(key, text)
            if checked(key, value) != case.exchanges[item.turn].expected.get(key):
                labels[item.turn, key] = value
            else:
                with suppress(Flaw):
                    undone[item.turn, key] = from_cell(key, item.labels.get(key, ""))
    # What an earlier save of this review changed is no change by someone else.
    as_shown = {case.fingerprint(), relabelled(case, undone).fingerprint()} if labels else None
    if as_shown and any(item.fingerprint not in as_shown for item in items):
        raise _changed()
    return labels


def _verdicts_file(suite: Suite, metric: str) -> Path:
    name = re.sub(r"[^\w-]+", "-", f"{suite.name}-{metric.replace(PREFIX, 'judge-')}")
    return suite.root / "calibration" / f"{name}.jsonl"


def _verdict_row(suite: Suite, item: Item, metric: str, reviewer: str) -> dict[str, Any]:
    if (judged := item.judges.get(metric)) is None:
        raise flaw(f"{quoted(metric)} gave it no verdict to agree with", "Take yours out.")
    seen = item.seen
    verdict = judged.model_dump(include={"scorer", "score", "reason"})
    return {
        "id": f"{item.name[:100]} {digest([item.case, item.turn, seen.get('input'), seen.get('output')], 5)}",
        "label": judged.passed == (item.verdicts[metric] == "agree"),
        **seen,
        "review": Reviewed(reviewer=reviewer, suite=suite.name, metric=metric, **verdict).model_dump(),
    }


def _earlier_verdicts(path: Path) -> list[dict[str, Any]]:
    rows, next_step = [], "Write one JSON object on each line."
    for line, text in read_lines(path, next_step) if path.exists() else ():
        if not isinstance(row := parse_json(text, path, next_step, line), dict):
            raise bad_input(f"{shown(path)}:{line}", "this is not a JSON object", next_step)
        rows.append(row)
    return rows
