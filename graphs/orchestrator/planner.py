"""What the planner is asked, and which replies count as a plan."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from graphs.json_replies import objects_in
from graphs.orchestrator.registry import Agent, load_prompt

MAX_AGENTS = 3


class Planner:
    def __init__(self, agents: Sequence[Agent]) -> None:
        self._names = [agent.name for agent in agents]
        prompt = load_prompt("plan")
        listed = "\n".join(f"{agent.name}: {agent.description}" for agent in agents)
        self.prompt = replace(prompt, system=prompt.system.format(agents=listed))
        self.schema: dict[str, Any] = {
            "type": "object",
            "properties": {name: {"type": "string", "maxLength": 80} for name in self._names},
            "additionalProperties": False,
        }

    def read(self, reply: str) -> dict[str, str]:
        """Subtasks by agent. A plan is taken whole or not at all, so that no part of it is lost unseen."""
        for found in objects_in(reply):
            # Some models list every agent, and leave the idle ones blank.
            plan = {name: text for name, text in found.items() if text is not None and str(text).strip()}
            is_sound = all(name in self._names and isinstance(text, str) for name, text in plan.items())
            if is_sound and 1 <= len(plan) <= MAX_AGENTS:
                return {name: plan[name].strip() for name in self._names if name in plan}
        return {}
