"""The company's systems, held in memory. Replace this class with clients for your own."""

import hashlib
import hmac
import json
import time
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

Clock = Callable[[], float]
Record = dict[str, Any]

_CUSTOMERS = Path(__file__).with_name("customers.toml")
_DAY = 24 * 60 * 60


class Backend:
    """Each write may be repeated without harm, as a call that is retried must allow."""

    def __init__(self, clock: Clock = time.time) -> None:
        customers = tomllib.loads(_CUSTOMERS.read_text(encoding="utf-8"))
        self.accounts: dict[str, Record] = customers["accounts"]
        self.orders: dict[str, Record] = customers["orders"]
        self.refunds: dict[str, Record] = {}
        self.tickets: dict[str, Record] = {}
        self._clock, self._started = clock, clock()

    def check_pin(self, email: str, pin: str) -> bool:
        return email in self.accounts and hmac.compare_digest(self.accounts[email]["pin"], pin)

    def get_account(self, email: str) -> Record:
        return {key: value for key, value in self.accounts[email].items() if key != "pin"}

    def get_order(self, email: str, order_id: str) -> Record | None:
        """Another customer's order looks like one that does not exist."""
        order = self.orders.get(order_id)
        if order is None or order["email"] != email:
            return None
        return order | {"days_old": order["days_old"] + int((self._clock() - self._started) / _DAY)}

    def create_refund(self, order_id: str, reason: str) -> str:
        """An order has one refund at most, so asking again gives the same reference."""
        refund_id = order_id.replace("NB", "RF")
        self.refunds.setdefault(refund_id, {"order_id": order_id, "reason": reason})
        return refund_id

    def open_ticket(self, **ticket: Any) -> str:
        ticket_id = "T-" + hashlib.sha256(json.dumps(ticket).encode()).hexdigest()[:8].upper()
        self.tickets.setdefault(ticket_id, ticket)
        return ticket_id
