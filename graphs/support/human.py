"""Hands the conversation to a person, with all that it remembers."""

from evalkit.graph import CompiledGraph
from graphs.support.desk import DeskState, Update, Visible, build_desk, say
from graphs.support.facts import Facts, hide_pins
from graphs.support.memory import Turn
from graphs.support.tools import Tools


class State(DeskState, total=False):
    facts: Facts
    history: list[Turn]
    summary: dict[str, int]


def build(tools: Tools) -> CompiledGraph:
    def hand_over(state: State) -> Update:
        ticket_id = tools.open_ticket({**state, "message": hide_pins(state["input"])})
        return say("ticket", "handed_over", ticket_id=ticket_id)

    return build_desk(State, Visible, {"hand_over": hand_over})
