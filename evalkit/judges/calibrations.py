"""Stored calibrations. Each is filed under its judge's scorer, so a changed judge has none."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError

from evalkit.core.errors import bad_input
from evalkit.core.files import check_format, parse_json, read_text, shown, write_whole
from evalkit.judges.rubrics import PREFIX
from evalkit.settings.base import Share, Table

FORMAT = 1
_NEXT_STEP = "Run `evalkit calibrate` again."


class Cell(Table):
    """How many rows had this label and this verdict, both as scores from 0 to 1."""

    label: Share
    judge: Share | None
    rows: Annotated[int, Field(ge=1, le=10_000_000)]


class Calibration(Table):
    metric: str
    yardstick: str  # the judge's scorer
    models: list[str]
    source: str  # the file of labelled rows
    table: Annotated[list[Cell], Field(min_length=1)]
    figures: dict[str, Any]  # as `calibrate --json` gives them, for people and reports
    reviewers: list[str] = Field(default=[])  # who labelled rows with the judge's verdict in sight


def _folder(root: Path) -> Path:
    return root / "reports" / "calibrations"


def _stem(metric: str) -> str:
    return (
        re.sub(r"[^a-z0-9]+", "-", Path(metric.removeprefix(PREFIX)).stem.lower())[:60].strip("-") or "rubric"
    )


def write_calibration(calibration: Calibration, root: Path) -> Path:
    path = _path(root, calibration.yardstick) or (
        _folder(root) / f"{_stem(calibration.metric)}.{calibration.yardstick}.json"
    )
    stored = {"format": FORMAT, **calibration.model_dump(exclude_defaults=True)}
    write_whole(path, [json.dumps(stored, ensure_ascii=False, indent=2), "\n"])
    return path


def read_calibration(root: Path, scorer: str) -> Calibration | None:
    path = _path(root, scorer)
    if path is None:
        return None
    stored = parse_json(read_text(path, _NEXT_STEP), path, _NEXT_STEP)
    check_format(stored, FORMAT, path, _NEXT_STEP)
    try:
        calibration = Calibration.model_validate(
            {k: stored[k] for k in Calibration.model_fields if k in stored}
        )
    except ValidationError as error:
        raise bad_input(shown(path), f"`{error.errors()[0]['loc'][0]}` is damaged", _NEXT_STEP) from None
    if calibration.yardstick != scorer:
        raise bad_input(
            shown(path), "it measures another judge than its name says", f"Delete it. {_NEXT_STEP}"
        )
    return calibration


def stored_calibrations(root: Path) -> list[Calibration]:
    scorers = (path.stem.rpartition(".")[2] for path in sorted(_folder(root).glob("*.*.json")))
    return [each for scorer in scorers if (each := read_calibration(root, scorer))]


def was_calibrated(root: Path, metric: str) -> bool:
    """Whether any judge of this name has a calibration."""
    return any(_folder(root).glob(f"{_stem(metric)}.*.json"))


def _path(root: Path, scorer: str) -> Path | None:
    paths = (path for path in _folder(root).glob("*.json") if path.stem.endswith(f".{scorer}"))
    return min(paths, default=None)
