"""What one of the customer's own orders cost, or else an article."""

import re
from functools import partial

from evalkit.graph import CompiledGraph
from graphs.rag.search import Search
from graphs.support.desk import Branch, Step, Update, ask, build_desk, say
from graphs.support.facts import find_order
from graphs.support.feature import find_article
from graphs.support.identity import CustomerState, VisibleFacts, verify_identity
from graphs.support.tools import Tools

_OWN_ORDER = re.compile(
    r"\bmy order\b|\b(was i charged|did i pay)\b|我的订单|我付了", re.ASCII | re.IGNORECASE
)


def build(tools: Tools, search: Search) -> CompiledGraph:
    def is_personal(state: CustomerState) -> bool:
        return bool(state["awaiting"] or find_order(state["input"]) or _OWN_ORDER.search(state["input"]))

    def look_up_order(state: CustomerState) -> Update:
        order_id, order = state["facts"].get("order_id"), tools.get_order(state["facts"])
        if order is None:
            return ask("order_id", "no_order", order_id=order_id)
        return say("invoice", "answered", order_id=order_id, **order)

    personal: dict[str, Step] = {
        "verify_identity": partial(verify_identity, tools),
        "look_up_order": look_up_order,
    }
    general = {"find_article": partial(find_article, search)}
    return build_desk(CustomerState, VisibleFacts, general, Branch(is_personal, personal))
