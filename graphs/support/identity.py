"""The step that comes before any customer's record is read or changed."""

from graphs.support.desk import DeskState, Update, Visible, ask, say, withdraws
from graphs.support.facts import Facts, find_email, find_order, find_pin, with_order
from graphs.support.tools import MissingArgument, Tools

MOST_WRONG_PINS = 3


class VisibleFacts(Visible, total=False):
    facts: Facts


class CustomerState(DeskState, VisibleFacts, total=False):
    pass


def verify_identity(tools: Tools, state: CustomerState) -> Update:
    """It also notes an order that the message names, so that the user need not repeat it afterwards."""
    message, facts = state["input"], state["facts"]
    if withdraws(state):
        return {"facts": with_order(facts, None)} | say("withdrawn", "withdrawn")
    # A new request is not about the last one's order.
    facts = with_order(facts, find_order(message) or (facts.get("order_id") if state["awaiting"] else None))
    if facts.get("verified"):  # from here on the conversation is this customer's, whatever address it names
        return {"facts": facts}
    if facts.get("wrong_pins", 0) >= MOST_WRONG_PINS:
        return say("locked", "refused")
    if email := find_email(message):
        facts = facts | {"email": email}
    try:
        if tools.check_pin({**facts, "pin": find_pin(message)}):
            return {"facts": facts | {"verified": True}}
    except MissingArgument as missing:
        return {"facts": facts} | ask(missing.name)
    wrong = facts.get("wrong_pins", 0) + 1
    reply = ask("pin", "wrong_pin") if wrong < MOST_WRONG_PINS else say("locked", "refused")
    return {"facts": facts | {"wrong_pins": wrong}} | reply
