"""A call that a case makes in plain replay, and the faults that fit it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from evalkit.plain import to_json
from evalkit.replay.exchange import Request, Response, content_of, data_of
from evalkit.replay.faults import Dropped, TimedOut
from evalkit.replay.recording import Recording
from evalkit.replay.replies import read_reply
from evalkit.stress.apis import api_of, refused, respond
from evalkit.stress.damage import Said, damaged_json, damaged_replies, fields_of, json_in
from evalkit.stress.faults import LOOP, Address, Fault


class InjectedToolError(RuntimeError):
    """What a tool raises under `evalkit stress`."""


# What takes the place of the recorded answer. None stands for a tool that returns nothing.
Effect = Response | Said | type[Exception] | None
_Effects = Iterator[tuple[str, str, Effect]]


@dataclass(eq=False)
class SeenCall:
    node: str
    what: str  # as in an Address
    site: frozenset[str]  # the lines of the user's code that it was made through
    request: Request | None = None  # None for a tool
    response: Response | None = None
    recording: Recording | None = None
    turn: int = 0
    in_loop: bool = False  # the same lines ask the model again later in the turn

    @cached_property
    def said(self) -> Said | None:
        if self.request is None or self.response is None or api_of(self.request) is None:
            return None
        reply = read_reply(self.response)
        return Said(reply.text or None, reply.tool_calls)

    @cached_property
    def likeness(self) -> object:
        """Calls that are alike in this are handled by the same code, so one of them stands for the rest."""
        tools = tuple(call.name for call in self.said.tool_calls[:1]) if self.said else ()
        return self.node, self.what, self.site, self.in_loop, tools, bool(self.fields)

    @cached_property
    def fields(self) -> frozenset[object]:
        """Those of the JSON in the model's reply."""
        found = json_in(self.said.text or "") if self.said else None
        return frozenset(path for path, _ in fields_of(found[1])) if found else frozenset()

    @cached_property
    def effects(self) -> dict[tuple[str, str], Effect]:
        """By kind and detail. Each kind has its turn before any has a second, in case the budget is short."""
        turns: Counter[str] = Counter()
        ranked = []
        for kind, detail, effect in self._effects():
            turns[kind] += 1
            ranked.append((turns[kind], (kind, detail), effect))
        return {name: effect for _, name, effect in sorted(ranked, key=lambda each: each[0])}

    def faults(self, address: Address) -> list[Fault]:
        return [Fault(kind, detail, address) for kind, detail in self.effects]

    def _effects(self) -> _Effects:
        request, response = self.request, self.response
        if request is None or response is None:
            yield from (("tool_error", "", InjectedToolError), ("tool_timeout", "", TimeoutError))
            yield "tool_none", "", None
            return
        yield from _of_service(request, response)
        if response.status // 100 != 2:
            return
        if self.said is not None:
            yield from self._of_model(request, response, self.said)
        elif request.kind == "embedding":
            yield from _of_embeddings(response)
        elif request.kind == "http" and ("body" in response.payload or "text" in response.payload):
            yield from _of_http(response)

    def _of_model(self, request: Request, response: Response, said: Said) -> _Effects:
        api = api_of(request)
        assert api is not None
        if said.tool_calls or self.in_loop:
            yield LOOP, "", replace(said, tool_calls=[replace(call, id=None) for call in said.tool_calls])
        for kind, detail, damaged in damaged_replies(said, offers_tools(request)):
            if respond(api, damaged, request, response, 0):
                yield kind, detail, damaged
        if isinstance(response.body, dict) and "choices" in response.body:
            yield "empty", "choices", replace(response, payload={"body": {**response.body, "choices": []}})


def offers_tools(request: Request) -> bool:
    return bool(request.body.get("tools")) and request.body.get("tool_choice") not in (
        "none",
        {"type": "none"},
    )


def _of_service(request: Request, response: Response) -> _Effects:
    yield "server_error", "", refused(request, 500, "The server had an error.")
    yield "rate_limit", "", refused(request, 429, "Rate limit reached.")
    yield "timeout", "", TimedOut
    yield "dropped", "", Dropped
    yield "server_error", "gateway", refused(request, 502, "")
    if events := response.payload.get("events"):
        # The last events close the stream. Cutting before the last that carries data loses some of the reply.
        carrying = sum(data_of(event) is not None for event in events)
        start = replace(response, payload={"events": events[: max(1, carrying // 2)]})
        yield "cut_stream", "", replace(start, cut_off=True)
        yield "cut_stream", "silently", start


def _of_embeddings(response: Response) -> _Effects:
    body = response.body
    if not isinstance(body, dict) or not isinstance(data := body.get("data"), list):
        return
    forms = {
        ("empty", ""): [],
        ("null", ""): [{**item, "embedding": None} for item in data],
        ("wrong_shape", "size"): [{**item, "embedding": [0.6, 0.0, 0.8]} for item in data],
        **({("truncated", ""): data[:-1]} if data[1:] else {}),
    }
    for (kind, detail), items in forms.items():
        yield kind, detail, replace(response, payload={"body": {**body, "data": items}})


def _of_http(response: Response) -> _Effects:
    text = content_of(response.payload).decode()
    yield "empty", "", replace(response, payload={})
    yield "truncated", "", replace(response, payload={"text": text[: len(text) // 2]})
    page = {"text": "<html><body>Down for maintenance.</body></html>"}
    yield "wrong_shape", "html", Response(200, page, {"content-type": "text/html"})
    if "body" in response.payload:
        for kind, detail, data in damaged_json(response.body):
            yield kind, detail, replace(response, payload={"text": to_json(data)})
