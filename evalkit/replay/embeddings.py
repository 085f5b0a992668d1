"""Embeddings are kept per text, so that a new document re-records that document alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evalkit.replay.exchange import Request, Response


def texts_of(request: Request) -> list[Any]:
    """The inputs of an embedding request, each a text or a list of token ids. Empty for other requests."""
    if request.kind != "embedding":
        return []
    inputs = request.body.get("input")
    is_batch = isinstance(inputs, list) and not (inputs and isinstance(inputs[0], int))
    return list(inputs) if is_batch else [inputs]


def asking_for(request: Request, inputs: Any) -> Request:
    return replace(request, payload={"body": {**request.body, "input": inputs}})


def split(response: Response, count: int) -> list[Response] | None:
    """A response for each text, with the tokens spread evenly. None if it holds no such vectors."""
    body = response.body
    data = body.get("data") if response.status == 200 and isinstance(body, dict) else None
    if not isinstance(data, list) or len(data) != count or not all(isinstance(item, dict) for item in data):
        return None
    items = sorted(data, key=lambda item: item.get("index") or 0)
    return [
        replace(
            response, payload={"body": {**body, "data": [{**item, "index": 0}], **_share(body, at, count)}}
        )
        for at, item in enumerate(items)
    ]


def _share(body: dict[str, Any], position: int, count: int) -> dict[str, Any]:
    if not isinstance(body.get("usage"), dict):
        return {}
    totals = {name: total for name, total in body["usage"].items() if isinstance(total, int)}
    return {"usage": {name: total // count + (position < total % count) for name, total in totals.items()}}


def join(responses: Sequence[Response]) -> Response:
    if failed := next((response for response in responses if split(response, 1) is None), None):
        return failed
    bodies = [response.body for response in responses]
    body = {**bodies[0], "data": [{**each["data"][0], "index": at} for at, each in enumerate(bodies)]}
    if isinstance(body.get("usage"), dict):
        usages = [each.get("usage") or {} for each in bodies]
        body["usage"] = {name: sum(usage.get(name) or 0 for usage in usages) for name in body["usage"]}
    return replace(responses[0], payload={"body": body})
