"""The rows of the Markdown table."""

from collections.abc import Callable
from typing import NamedTuple

HEADER = "| Work | evalkit | Against | Ratio | Target | Met |\n|---|---|---|---|---|---|"


class Row(NamedTuple):
    """Less is better, and `most` is the highest share of the other's figure that meets the target."""

    work: str
    ours: float
    other: str
    theirs: float
    most: float | None = None
    unit: Callable[[float], str] | None = None

    @property
    def is_missed(self) -> bool:
        return self.most is not None and self.ours > self.theirs * self.most

    def __str__(self) -> str:
        unit = self.unit or duration
        target, met = (
            ("", "") if self.most is None else (_share(self.most), "no" if self.is_missed else "yes")
        )
        against = f"{self.other}: {unit(self.theirs)}"
        cells = (self.work, unit(self.ours), against, _share(self.ours / self.theirs), target, met)
        return f"| {' | '.join(cells)} |"


def duration(seconds: float) -> str:
    scale, name = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{_rounded(seconds * scale)} {name}"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def _share(share: float) -> str:
    return f"1/{_rounded(1 / share)}" if share < 1 else f"{_rounded(share)}×"


def _rounded(number: float) -> str:
    return f"{float(f'{number:.3g}'):,g}"
