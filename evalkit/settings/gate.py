"""When a suite fails."""

from typing import Annotated, Literal

from pydantic import Field

from evalkit.settings.base import Amount, Share, Table, Text


class GateSettings(Table):
    mode: Literal["strict", "statistical"] = "strict"
    max_drop: Amount | dict[str, Amount] = 0.0
    max_worse: Annotated[int, Field(ge=0)] | None = None
    min: dict[str, float] = Field(default_factory=dict)
    max: dict[str, float] = Field(default_factory=dict)
    max_rise: dict[str, Amount] = Field(default_factory=dict)
    pass_at: dict[str, float] = Field(default_factory=dict)
    slices: list[Text] | Literal["*"] = Field(default=[])
    require_current: bool = False
    max_unscored: Share = 0.0
    detect: Annotated[float, Field(gt=0)] = 0.05
    on_inconclusive: Literal["pass", "fail"] = "pass"
    min_coverage: Share | None = None
    min_kappa: Annotated[float, Field(ge=-1, le=1)] | None = None

    def named_metrics(self) -> dict[str, list[str]]:
        """The metrics that each setting names."""
        tables = {name: getattr(self, name) for name in ("max_drop", "min", "max", "max_rise", "pass_at")}
        return {name: list(table) for name, table in tables.items() if isinstance(table, dict)}
