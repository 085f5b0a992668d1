"""What a judge is asked: the built-in rubrics, and users' own from files."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, ValidationError

from evalkit.core.errors import bad_input, raise_together, suggest
from evalkit.core.files import merge_conflict, read_text, shown
from evalkit.settings.base import Table

PREFIX = "judge:"
MAX_RUBRIC_CHARACTERS = 100_000
_SUFFIXES = (".toml", ".md", ".txt")


class Rubric(Table):
    question: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    uses: list[Literal["reference", "context"]] = Field(default=["reference"])
    scale: Annotated[int, Field(ge=2, le=100)] | None = None  # grades from 1 to this, in place of yes or no

    def score_of(self, grade: float) -> float:
        """From 0 to 1."""
        return (grade - 1) / (self.scale - 1) if self.scale else float(grade)


class ClaimRubric(Rubric):
    """Rules on each claim of an answer. Its `question` serves to compare two answers."""


BUILT_IN = {
    "completeness": Rubric(question="Does the answer give everything that the question asks for?"),
    "accuracy": Rubric(question="Is the answer correct, agreeing with any reference?"),
    "format": Rubric(
        question="Is the answer in clear, whole sentences, in the question's language?", uses=[]
    ),
    "faithfulness": ClaimRubric(
        question="Is the answer meaningful, and is every claim in it supported by the passages?",
        uses=["context"],
    ),
}


def load_rubric(metric: str, root: Path, place: str) -> Rubric:
    """The rubric of `judge:<name>`: a built-in one, a file under rubrics/, or a path from the root."""
    name = metric.removeprefix(PREFIX)
    found = _files_of(name, root)
    if name in BUILT_IN and not found:
        return BUILT_IN[name]
    if name in BUILT_IN or len(found) > 1:
        other = "the built-in rubric" if name in BUILT_IN else shown(found[1])
        cause = f"{metric} could mean {shown(found[0])} or {other}"
        raise bad_input(place, cause, "Rename the file, or name it by its path.")
    if found or _is_file(root / name):
        return _read(found[0] if found else root / name)
    next_step = f"{suggest(name, rubric_names(root))} Or give the path of a rubric file."
    raise bad_input(place, f'there is no rubric "{name}"', next_step)


def rubric_names(root: Path) -> list[str]:
    """The built-in ones, and those under rubrics/."""
    return [*BUILT_IN, *(path.stem for path in (root / "rubrics").glob("*") if path.suffix in _SUFFIXES)]


def is_rubric(name: str, root: Path) -> bool:
    return name in BUILT_IN or bool(_files_of(name, root)) or _is_file(root / name)


def _files_of(name: str, root: Path) -> list[Path]:
    return [path for suffix in _SUFFIXES if _is_file(path := root / "rubrics" / f"{name}{suffix}")]


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  Path.is_file raises on a name that is too long


def _read(path: Path) -> Rubric:
    # Git may check a file out with either line ending, and the question must not depend on that.
    text = read_text(path, "Save it as UTF-8.").replace("\r\n", "\n").replace("\r", "\n")
    if len(text) > MAX_RUBRIC_CHARACTERS:
        cause = f"the rubric is over the limit of {MAX_RUBRIC_CHARACTERS:,} characters"
        raise bad_input(shown(path), cause, "Shorten it.")
    if "\0" in text:
        raise bad_input(shown(path), "this is not UTF-8 text", "Save it as UTF-8.")
    # A line of seven "=" alone may be a Markdown heading's underline.
    if conflict := merge_conflict(text.replace("=======", ""), path):
        raise conflict
    try:
        return Rubric.model_validate(
            tomllib.loads(text) if path.suffix.lower() == ".toml" else {"question": text}
        )
    except ValidationError as error:
        next_step = "A rubric has a `question`, and may have `uses` and `scale`."
        raise_together(
            [
                bad_input(
                    ": ".join([shown(path), *map(str, each["loc"][:1])]),
                    each["msg"].removeprefix("Value error, ").rstrip("."),
                    next_step,
                )
                for each in error.errors()
            ]
        )
        raise
    except (ValueError, RecursionError) as error:
        cause = "nested too deeply" if isinstance(error, RecursionError) else f"not valid TOML ({error})"
        raise bad_input(shown(path), cause, "Fix that line.") from None
