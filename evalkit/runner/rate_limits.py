"""Holds each live request, a retry too, to the command's allowance."""

import threading
import time
from collections.abc import Mapping
from datetime import UTC, datetime

from evalkit.core.trace import Call
from evalkit.metrics.prices import cost_of, tokens_of
from evalkit.providers.base import Reply
from evalkit.providers.calls import enter_reply
from evalkit.providers.request import Request
from evalkit.providers.response import Response
from evalkit.replay.network import Limiter, Withheld, pause_after
from evalkit.settings.execution import Allowance, Spent
from evalkit.settings.suite import Price

# A replay is bound by the processor, where more threads only add risk. Live calls mostly wait.
LIVE_JOBS = 4
_LONGEST_NAP = 0.25  # a limit may be reached meanwhile

_lock = threading.Lock()  # suites share an allowance


class Meter(Limiter):
    def __init__(self, allowance: Allowance, prices: Mapping[str, Price], jobs: int | None) -> None:
        self._allowance = allowance
        self._prices = prices
        self._jobs = jobs or LIVE_JOBS

    def enter(self, request: Request) -> None:
        if request.kind not in ("http", "utility") and self._allowance.max_cost is not None:
            self._check_price(request)
        while answer := self._ask(request.base_url):
            if isinstance(answer, str):
                raise Withheld(answer)
            time.sleep(min(answer, _LONGEST_NAP))

    def leave(self, request: Request, response: Response | None) -> None:
        if response is None:
            self._settle(request.base_url, Spent(), 0.0)
        else:
            self._settle(request.base_url, self._spent(request, response), pause_after(response))

    def _ask(self, host: str) -> float | str:
        with _lock:
            return self._allowance.ask("", host, self._jobs)

    def _settle(self, host: str, spent: Spent, pause: float) -> None:
        with _lock:
            self._allowance.settle("", host, spent, pause)

    def _check_price(self, request: Request) -> None:
        if cost_of(_call(request, Reply(input_tokens=1, output_tokens=1)), self._prices) is None:
            raise Withheld(
                f'--max-cost needs the price of "{request.model}", which is unknown. '
                "Give it in the setting `prices`, or use --max-tokens"
            )

    def _spent(self, request: Request, response: Response) -> Spent:
        limits = self._allowance
        is_counted = limits.max_tokens is not None or limits.max_cost is not None
        if not is_counted or request.kind == "http" or response.status // 100 != 2:
            return Spent()
        reply = request.provider.read_reply(response)
        if reply.is_pending:  # the poll that brings the reply is charged for it
            return Spent()
        call = _call(request, reply)
        tokens = tokens_of(call)
        if tokens is None:
            option = "--max-cost" if limits.max_tokens is None else "--max-tokens"
            cause = f'"{request.model}" did not report its tokens, so {option} cannot hold. Use --max-calls'
            return Spent(unknown=cause)
        if limits.max_cost is None:
            return Spent(tokens=sum(tokens))
        if (cost := cost_of(call, self._prices)) is None:
            cause = f'the cost of a call to "{call.model}" is unknown, so --max-cost cannot hold'
            return Spent(unknown=f"{cause}. Give its price in the setting `prices`, or use --max-calls")
        return Spent(tokens=sum(tokens), cost=cost)


def _call(request: Request, reply: Reply) -> Call:
    call = Call(request.kind, "live")
    enter_reply(call, request, reply, datetime.now(UTC).date())
    return call
