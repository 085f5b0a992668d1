"""The agents. The planner's prompt and schema, and the graph's nodes, all come from this list."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from graphs.orchestrator.templates import from_template
from graphs.orchestrator.tools import analyse_metric, compose_message, draw_chart, fetch_metric
from graphs.prompts import Prompt


@dataclass(frozen=True)
class Agent:
    name: str
    description: str
    prompt: Prompt  # asks for the tool's arguments
    tool: Callable[..., str]
    needs: tuple[
        str, ...
    ] = ()  # it waits for those of these agents that are in the plan, and reads their results
    template: Callable[[str], str | None] | None = None  # answers a known subtask without a model
    timeout: float = 240  # seconds: three calls that time out, and one more to the second provider


def load_prompt(name: str) -> Prompt:
    return Prompt.load(Path(__file__).parent / "prompts" / f"{name}.toml")


AGENTS = (
    Agent("data", "fetches figures", load_prompt("data"), fetch_metric, template=from_template),
    Agent("analysis", "finds trends, peaks and averages", load_prompt("analysis"), analyse_metric),
    Agent("chart", "draws charts, plots and graphs", load_prompt("chart"), draw_chart),
    Agent(
        "writer",
        "writes emails, reports and other text",
        load_prompt("writer"),
        compose_message,
        needs=("data", "analysis"),
    ),
)
