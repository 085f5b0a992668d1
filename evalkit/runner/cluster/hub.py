"""What the workers of a live run have in common: one allowance, and a way home for their recordings."""

from collections.abc import Callable
from typing import Any

import ray

from evalkit.runner.cluster.cassettes import Parcel
from evalkit.runner.rate_limits import Meter
from evalkit.settings.execution import Allowance, Spent


class Hub(Allowance):
    """A Ray actor."""

    def __init__(self, allowance: Allowance) -> None:
        vars(self).update(vars(allowance))
        self._parcels: list[Parcel] = []

    def post(self, parcel: Parcel) -> None:
        self._parcels.append(parcel)

    def collect(self) -> tuple[list[Parcel], Spent]:
        parcels, self._parcels = self._parcels, []
        return parcels, self.spent


class HubMeter(Meter):
    """Holds a worker to the limits of a `local` meter, and keeps count at the hub."""

    def __init__(self, local: Meter, hub: Any, sender: str, send_home: Callable[[], None]) -> None:
        super().__init__(local._allowance, local._prices, local._jobs)
        self._hub = hub
        self._sender = sender
        self._send_home = send_home

    def _ask(self, host: str) -> float | str:
        self._send_home()  # so that a worker which dies takes little that was paid for with it
        answer: float | str = ray.get(self._hub.ask.remote(self._sender, host, self._jobs))
        return answer

    def _settle(self, host: str, spent: Spent, pause: float) -> None:
        ray.get(self._hub.settle.remote(self._sender, host, spent, pause))
