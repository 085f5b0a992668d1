"""One recorded call, and its stored form."""

from dataclasses import dataclass
from typing import Any

from evalkit.replay.exchange import Request, Response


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
