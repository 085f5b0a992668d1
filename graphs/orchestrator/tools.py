"""The agents' tools, over one year of Nimbrel's monthly figures. Their signatures are the model's schemas."""

import json
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal, get_args

from pydantic import Field

from evalkit.graph import tool

# Without "other", a model that is held to the schema would have to pick a wrong metric.
Metric = Literal["revenue", "signups", "churn", "tickets", "refunds", "active_users", "other"]
Month = Literal["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
Text = Annotated[str, Field(min_length=1)]

_FIGURES = json.loads(Path(__file__).with_name("metrics.json").read_text(encoding="utf-8"))


class NeedsHelp(Exception):
    """The subtask is beyond the agent, and trying again would not change that."""


@tool
def fetch_metric(metric: Metric, months: list[Month]) -> str:
    """With no months, the whole year."""
    figures = [
        f"{month}: {value}" for month, value in _series(metric).items() if month in months or not months
    ]
    return f"{metric} in {', '.join(figures)}"


@tool
def analyse_metric(metric: Metric) -> str:
    series = _series(metric)
    low, high = min(series, key=series.__getitem__), max(series, key=series.__getitem__)
    growth, mean = series["Dec"] / series["Jan"] - 1, fmean(series.values())
    return (
        f"{metric}: {growth:+.0%} from Jan to Dec, mean {mean:.0f}, "
        f"lowest in {low} ({series[low]}), highest in {high} ({series[high]})"
    )


@tool
def draw_chart(metric: Metric, kind: Literal["line", "bar"]) -> str:
    series = _series(metric)
    lines = [f'title "{metric}"', f"x-axis [{', '.join(series)}]", f"{kind} {list(series.values())}"]
    return "\n".join(["```mermaid", "xychart-beta", *lines, "```"])


@tool
def compose_message(subject: Text, body: Text) -> str:
    return f"**{subject}**\n{body}"


def _series(metric: str) -> dict[str, int]:
    if metric not in _FIGURES:
        raise NeedsHelp("there are no figures for this metric")
    return dict(zip(get_args(Month), _FIGURES[metric], strict=True))
