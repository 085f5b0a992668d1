"""One recorded call, and its stored form."""

from dataclasses import dataclass
from typing import Annotated, Any, NotRequired, Self

from pydantic import AfterValidator, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from evalkit.replay.exchange import Request, Response

_STRICT = ConfigDict(strict=True, extra="forbid")
_Count = Annotated[int, Field(ge=0)]


class _Payload(TypedDict, total=False):
    body: Any
    events: list[str]
    text: str
    base64: Annotated[str, Field(pattern=r"^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$")]


@with_config(_STRICT)
class _Request(_Payload):
    method: str
    base_url: NotRequired[str]
    path: str


@with_config(_STRICT)
class _Response(_Payload):
    status: Annotated[int, Field(ge=100, le=599)]
    headers: dict[str, str]


@with_config(_STRICT)
class _Tokens(TypedDict):
    input: _Count | None
    output: _Count | None


@with_config(_STRICT)
class StoredCall(TypedDict):
    node: str | None
    turn: _Count
    trial: _Count
    judge: bool
    model: str | None
    tokens: _Tokens
    latency: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None
    request: _Request
    response: _Response


@dataclass(slots=True, eq=False)
class Recording:
    request: Request
    response: Response
    node: str | None = None
    turn: int = 0
    trial: int = 0
    judge: bool = False
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    latency: float | None = None

    @classmethod
    def from_stored(cls, call: Any) -> Self:
        """Takes the call apart: what is left of its request and response are their payloads."""
        asked, answered = call["request"], call["response"]
        method, path, base_url = asked.pop("method"), asked.pop("path"), asked.pop("base_url", "")
        status, headers = answered.pop("status"), answered.pop("headers")
        return cls(
            Request(method, path, asked, base_url),
            Response(status, answered, headers),
            call["node"],
            call["turn"],
            call["trial"],
            call["judge"],
            call["model"],
            call["tokens"]["input"],
            call["tokens"]["output"],
            call["latency"],
        )

    def stored(self) -> dict[str, Any]:
        request, response = self.request, self.response
        return {
            "node": self.node,
            "turn": self.turn,
            "trial": self.trial,
            "judge": self.judge,
            "model": self.model,
            "tokens": {"input": self.input_tokens, "output": self.output_tokens},
            "latency": self.latency,
            "request": {
                "method": request.method,
                "base_url": request.base_url,
                "path": request.path,
                **request.payload,
            },
            "response": {"status": response.status, "headers": dict(response.headers), **response.payload},
        }


@with_config(_STRICT)
class StoredCassette(TypedDict):
    format: int
    case: str | None
    # Each becomes a Recording as soon as it is checked, out of the copy that pydantic made.
    calls: list[Annotated[StoredCall, AfterValidator(Recording.from_stored)]]
