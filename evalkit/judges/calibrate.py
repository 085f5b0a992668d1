"""Measures a file of labelled rows, and stores the result when it is the configured judge's."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from evalkit.core.errors import bad_input
from evalkit.core.files import shown
from evalkit.core.problems import quoted
from evalkit.core.run import RUBRIC, TOLERANCE
from evalkit.judges.agreement import TIES, Agreement, measure
from evalkit.judges.calibrations import Calibration, Cell, read_calibration, write_calibration
from evalkit.judges.panel import FIRST, SECOND, TIE
from evalkit.judges.rows import Grade, Row, read_labelled
from evalkit.judges.rulings import Ruling
from evalkit.judges.selection import Chosen, choose_judge
from evalkit.judges.standalone import Asked, How, ask_all, calls_json
from evalkit.metrics.outputs import as_label
from evalkit.replay.player import Mode
from evalkit.replay.store import file_name
from evalkit.settings.project import load_project

FORMAT = 1
CASSETTES = "cassettes/_calibrate"


@dataclass
class Calibrated:
    file: Path
    rows: list[Row]
    agreement: Agreement
    metric: str | None = None  # None when every verdict came with its row
    asked: Asked = field(default_factory=Asked)
    stored: Path | None = None
    kept: str | None = None  # the source of a stored calibration that this one did not replace

    @property
    def reviewers(self) -> list[str]:
        return sorted({row.review.reviewer for row in self.rows if row.review})

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "metric": self.metric,
            "rows": self.agreement.rows,
            "null_verdicts": self.agreement.null_verdicts,
            **self.agreement.figures_json(),
            "flags": self.agreement.flags,
            "calls": calls_json(self.asked),
            "stored": self.stored and shown(self.stored),
        }


def calibrate(
    file: Path,
    how: How,
    warn: Callable[[str], None],
    *,
    metric: str | None = None,
    suite: str | None = None,
    positive: Grade | None = None,
    replace_another: bool = True,
) -> Calibrated:
    """Without `replace_another`, a calibration that was stored from another file stays."""
    rows = read_labelled(file, warn)
    waiting = [row.shown for row in rows if row.shown]
    if not waiting:
        return Calibrated(file, rows, measure(rows, positive))
    project = load_project()
    reviewed = (row.review.suite for row in rows if row.review)
    suite = suite or next((name for name in reviewed if name in project.settings.suites), None)
    chosen = choose_judge(project, metric or _own_metric(rows, file), suite, file.stem)
    rows = _with_checked_labels(rows, chosen, file)
    folder = cassettes_of(file, project.root)
    known = {} if how.mode is Mode.LIVE else _reviewed_rulings(rows, chosen)
    asked = ask_all(chosen.judge_of, [row for row in waiting if row.id not in known], folder, how)
    asked.rulings |= known
    yes_or_no = _is_yes_or_no(rows)
    rows = [replace(r, verdicts=_verdicts(r, asked, chosen, yes_or_no)) if r.shown else r for r in rows]
    result = Calibrated(file, rows, measure(rows, positive), chosen.metric, asked)
    # Verdicts that came with their rows may be any judge's, and a suite never asks about pairs.
    if len(waiting) == len(rows) and not rows[0].is_pair:
        new = _calibration(result, chosen, project.root)
        old = None if replace_another else read_calibration(project.root, new.yardstick)
        if old and old.source != new.source:
            result.kept = old.source
        else:
            result.stored = write_calibration(new, project.root)
    return result


def cassettes_of(file: Path, root: Path) -> Path:
    return root / CASSETTES / file_name(file.stem).removesuffix(".json")


def _own_metric(rows: Sequence[Row], file: Path) -> str | None:
    """The metric that the rows themselves point to."""
    reviewed = sorted({row.review.metric for row in rows if row.review})
    if len(reviewed) > 1:
        raise bad_input(
            shown(file), f"it has verdicts on {' and '.join(reviewed)}", "Give each its own file."
        )
    return reviewed[0] if reviewed else RUBRIC if all(r.shown.rubric for r in rows if r.shown) else None


def _reviewed_rulings(rows: Sequence[Row], chosen: Chosen) -> dict[str, tuple[Ruling, ...]]:
    """The verdicts that this very judge gave when the rows were reviewed, so that it need not be asked."""
    scorer, scale = chosen.judge.scorer, chosen.judge.rubric.scale
    return {
        row.id: (Ruling(round(1 + seen.score * (scale - 1) if scale else seen.score), seen.reason),)
        for row in rows
        if (seen := row.review) and seen.scorer == scorer
    }


def _is_yes_or_no(rows: Sequence[Row]) -> bool:
    return all(row.label in (0.0, 1.0) for row in rows)


def _with_checked_labels(rows: list[Row], chosen: Chosen, file: Path) -> list[Row]:
    """A label that the judge can never give would count as its mistake."""
    scale = chosen.judge.rubric.scale
    if rows[0].is_pair:
        rows = [replace(row, label="tie") if row.label in TIES else row for row in rows]
        odd, wanted = [row for row in rows if row.label not in (FIRST, SECOND, "tie")], '1, 2 or "tie"'
    elif scale and not _is_yes_or_no(rows):
        odd = [row for row in rows if isinstance(row.label, str) or not 1 <= row.label <= scale]
        wanted = f"a grade from 1 to {scale}, or every row true or false"
    else:
        odd, wanted = [row for row in rows if row.label not in (0.0, 1.0)], "true or false"
    if odd:
        cause = f"row {quoted(odd[0].id)} has the label {quoted(as_label(odd[0].label))}"
        raise bad_input(shown(file), f"{cause}, which {chosen.metric} cannot give", f"Label it {wanted}.")
    return rows


def _verdicts(row: Row, asked: Asked, chosen: Chosen, yes_or_no: bool) -> tuple[Grade | None, ...]:
    """The judge's rulings in the labels' terms."""

    def verdict(grade: int) -> Grade:
        if row.is_pair:
            return "tie" if grade == TIE else float(grade)
        if yes_or_no and chosen.judge.rubric.scale:
            return float(chosen.judge.rubric.score_of(grade) >= chosen.pass_at - TOLERANCE)
        return float(grade)

    return tuple(None if grade is None else verdict(grade) for grade, _ in asked.rulings[row.id])


def _calibration(result: Calibrated, chosen: Chosen, root: Path) -> Calibration:
    rubric, yes_or_no = chosen.judge.rubric, _is_yes_or_no(result.rows)
    table: Counter[tuple[float, float | None]] = Counter()
    for row in (row for row in result.rows if row.twin is None):
        grade = result.asked.rulings[row.id][0].grade
        label = float(row.label) if yes_or_no else rubric.score_of(float(row.label))
        table[label, None if grade is None else rubric.score_of(grade)] += 1
    file = result.file.resolve()
    return Calibration(
        metric=chosen.metric,
        yardstick=chosen.judge.scorer,
        models=[model.name for model in chosen.judge.models],
        source=file.relative_to(root).as_posix() if file.is_relative_to(root) else file.name,
        table=[Cell(label=cell[0], judge=cell[1], rows=table[cell]) for cell in sorted(table, key=str)],
        figures=result.agreement.figures_json(),
        reviewers=result.reviewers,
    )
