"""The customer's own plan and seats, or else an article."""

import re
from functools import partial

from evalkit.graph import CompiledGraph
from graphs.rag.search import Search
from graphs.support.desk import Branch, Step, Update, build_desk, say
from graphs.support.feature import find_article
from graphs.support.identity import CustomerState, VisibleFacts, verify_identity
from graphs.support.tools import Tools

_OWN_ACCOUNT = re.compile(
    r"\bmy account('s)? (details|status|plan)\b|\bplan am i on\b|\bseats do (i|we) have\b"
    r"|我的账[号户](信息|状态)",
    re.ASCII | re.IGNORECASE,
)


def build(tools: Tools, search: Search) -> CompiledGraph:
    def is_personal(state: CustomerState) -> bool:
        return bool(state["awaiting"] or _OWN_ACCOUNT.search(state["input"]))

    def look_up_account(state: CustomerState) -> Update:
        account = tools.get_account(state["facts"])
        return say("account", "answered", plan=account["plan"], seats=account["seats"])

    personal: dict[str, Step] = {
        "verify_identity": partial(verify_identity, tools),
        "look_up_account": look_up_account,
    }
    general = {"find_article": partial(find_article, search)}
    return build_desk(CustomerState, VisibleFacts, general, Branch(is_personal, personal))
