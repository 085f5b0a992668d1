"""A refund over several turns. Each turn starts from the top, and stops at the first fact that is missing."""

from functools import partial

from evalkit import ChatModel
from evalkit.graph import CompiledGraph
from graphs.support.asking import guess_order
from graphs.support.backend import Record
from graphs.support.desk import Step, Update, ask, build_desk, say
from graphs.support.facts import find_order, has_words, hide_pins, with_order
from graphs.support.identity import CustomerState, VisibleFacts, verify_identity
from graphs.support.tools import Tools

MOST_DAYS = 30
MOST_USED = 0.5


class State(CustomerState, total=False):
    order: Record
    asked_about: str | None  # the order that the conversation was about when this turn began


def build(tools: Tools, chat: ChatModel) -> CompiledGraph:
    steps: dict[str, Step] = {
        "verify_identity": partial(_verify_identity, tools),
        "collect_order": partial(_collect_order, chat),
        "check_eligibility": partial(_check_eligibility, tools),
        "collect_reason": _collect_reason,
        "create_refund": partial(_create_refund, tools),
    }
    return build_desk(State, VisibleFacts, steps)


def _verify_identity(tools: Tools, state: State) -> Update:
    return verify_identity(tools, state) | {"asked_about": state["facts"].get("order_id")}


def _collect_order(chat: ChatModel, state: State) -> Update:
    """The model reads only a reply to our question, and only if the pattern finds no order in it."""
    order_id = find_order(state["input"])
    if order_id is None and state["awaiting"] == "order_id":
        order_id = guess_order(chat, hide_pins(state["input"]))
    elif order_id is None:
        order_id = state["facts"].get("order_id")
    return {"facts": with_order(state["facts"], order_id)} | ({} if order_id else ask("order_id"))


def _check_eligibility(tools: Tools, state: State) -> Update:
    order_id, order = state["facts"]["order_id"], tools.get_order(state["facts"])
    if order is None:
        return ask("order_id", "no_order", order_id=order_id)
    if order["days_old"] > MOST_DAYS:
        return say("too_old", "refused", order_id=order_id, limit=MOST_DAYS, **order)
    if order["used"] > MOST_USED:
        return say("too_used", "refused", order_id=order_id, limit=MOST_USED, **order)
    return {"order": order}


def _collect_reason(state: State) -> Update:
    """Money moves only on a reply to a question that named this very order."""
    facts = state["facts"]
    was_asked = state["awaiting"] == "reason" and facts["order_id"] == state["asked_about"]
    if not (was_asked and has_words(state["input"])):
        return ask("reason", **facts)
    return {"facts": facts | {"reason": hide_pins(state["input"]).strip()}}


def _create_refund(tools: Tools, state: State) -> Update:
    facts = state["facts"] | {"refund_id": tools.create_refund(state["facts"])}
    return {"facts": facts} | say("refunded", "refunded", dollars=state["order"]["dollars"], **facts)
