"""One recorded call."""

import datetime
from typing import Literal, Self

from msgspec import Struct

from evalkit.providers.base import Provider, Reply
from evalkit.providers.request import Request
from evalkit.providers.response import Response

FORMAT = 2

# Who a call was made for: a case, which is charged for it, or the process, as when it filled a cache.
Scope = Literal["case", "suite"]


class Recording(Struct, eq=False):
    request: Request
    response: Response
    node: str | None = None
    turn: int = 0
    trial: int = 0
    judge: bool = False
    model: str | None = None
    latency: float | None = None
    date: datetime.date | None = None  # of the live call, in UTC; None if imported or from format 1
    scope: Scope = "case"
    take: int = 0  # the same for calls recorded together, and higher for later ones
    repeat: int | None = None  # its place among identical requests, which the cassette gives it
    format: int = FORMAT  # the one it was first stored in, which tells how much of its request was kept

    @classmethod
    def of(cls, request: Request, response: Response) -> Self:
        """A new recording, with the model that the response reports."""
        return cls(request, response, model=request.provider.read_reply(response).model or request.model)

    def reply(self) -> Reply:
        return self.request.provider.read_reply(self.response)

    def reply_digest(self) -> str:
        """A baseline of format 1 knows a reply by the digest that it had then, and it must not seem fresh."""
        if self.format == 1:
            return Provider().digest(self.response.undecoded())
        return self.request.provider.digest(self.response)
