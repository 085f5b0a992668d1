"""Serves the graph: uvicorn --factory graphs.support.app:from_environment"""

import hashlib
import logging
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Annotated, Any

from fastapi import FastAPI, Header, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field

from evalkit import Trace
from evalkit.graph import (
    CheckpointError,
    Checkpoints,
    CompiledGraph,
    RedisCheckpoints,
    SQLiteCheckpoints,
    ThreadBusy,
)
from graphs import support
from graphs.support.asking import model_headers
from graphs.support.memory import IDLE_SECONDS
from graphs.support.metrics import Metrics

_WAIT_SECONDS = 60
_SHOWN = ("intent", "status", "awaiting", "facts", "turns", "flagged")
_log = logging.getLogger(__name__)

Name = Annotated[str, Field(min_length=1, max_length=2000)]


class Message(BaseModel):
    input: str = Field(max_length=4000)
    conversation: Name | None = None  # whoever knows it can continue it; without one, a new one starts
    message_id: Name | None = None  # sending the latest one again repeats its answer, and adds no turn


def from_environment() -> FastAPI:
    checkpoints: Checkpoints
    if url := os.environ.get("SUPPORT_REDIS_URL"):
        checkpoints = RedisCheckpoints(url, prefix="support", wait=_WAIT_SECONDS, expire_after=IDLE_SECONDS)
    else:
        path = os.environ.get("SUPPORT_DATABASE") or ".evalkit/support.db"
        checkpoints = SQLiteCheckpoints(path, wait=_WAIT_SECONDS)
    return create_app(support.graph, checkpoints, show_trace=os.environ.get("SUPPORT_SHOW_TRACE") == "1")


def create_app(graph: CompiledGraph, checkpoints: Checkpoints, *, show_trace: bool = False) -> FastAPI:
    """With `show_trace`, a reply also has the path and the tool calls, for evalkit to score."""
    app, metrics = FastAPI(title="Nimbrel support", docs_url=None, redoc_url=None), Metrics()

    @app.post("/chat")
    def chat(message: Message, x_evalkit_case: Annotated[str | None, Header()] = None) -> dict[str, Any]:
        conversation = message.conversation or uuid.uuid4().hex
        thread = thread_of(conversation)
        model_headers.set({"X-Evalkit-Case": x_evalkit_case} if x_evalkit_case else None)
        with _as_http_errors(), _one_at_a_time(checkpoints, thread):
            last = graph.peek(thread, checkpoints=checkpoints) if message.message_id else None
            if last and last.state.get("message_id") == message.message_id:
                return _reply(conversation, last.state)
            given = {"input": message.input, "message_id": message.message_id or ""}
            # A turn that was cut off was never acknowledged, so it is dropped.
            turn = graph.run(given, thread=thread, checkpoints=checkpoints, abandon=True)
        metrics.count(turn)
        return _reply(conversation, turn.state) | (_traced(turn.trace) if show_trace else {})

    @app.exception_handler(RequestValidationError)
    def refuse(_: Request, error: RequestValidationError) -> Response:
        # FastAPI's own reply repeats the input, which may hold a PIN, or text that cannot be encoded.
        problems = [{"loc": each["loc"], "msg": each["msg"]} for each in error.errors()]
        return JSONResponse({"detail": problems}, status_code=422)

    @app.get("/metrics")
    def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


def thread_of(conversation: str) -> str:
    """Any text may name a conversation, and the store does not give the names away."""
    return hashlib.sha256(conversation.encode()).hexdigest()


@contextmanager
def _one_at_a_time(checkpoints: Checkpoints, thread: str) -> Iterator[None]:
    """A run locks its own thread. This lock also covers the look for a repeat that comes before it."""
    lock = f"{thread}:request"
    token = checkpoints.hold(lock)
    try:
        yield
    finally:
        with suppress(CheckpointError):  # the turn is stored, and the lock lapses with its connection
            checkpoints.release(lock, token)


@contextmanager
def _as_http_errors() -> Iterator[None]:
    try:
        yield
    except ThreadBusy:
        raise HTTPException(409, "The conversation is busy with another message. Try again.") from None
    except CheckpointError as error:
        _log.error("%s", error)
        raise HTTPException(503, "Conversations cannot be stored just now. Try again.") from None


def _reply(conversation: str, state: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "conversation": conversation,
        "answer": state["answer"],
        "route": state["intent"],
        "state": {key: state[key] for key in _SHOWN},
    }


def _traced(trace: Trace) -> dict[str, Any]:
    return {"path": trace.path, "tools": [{"name": c.name, "arguments": c.arguments} for c in trace.tools]}
