"""Record an agent's model calls once, replay them offline, and fail the build on a regression."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalkit.api import accept, record, score
    from evalkit.case import Case
    from evalkit.errors import CassetteMiss, EvalkitError, ModelError
    from evalkit.models.chat import ChatModel, Reply
    from evalkit.models.live import OpenAIChatModel, OpenAIEmbeddings
    from evalkit.models.mock import MockChatModel
    from evalkit.trace import Trace

__all__ = [
    "Case",
    "CassetteMiss",
    "ChatModel",
    "EvalkitError",
    "MockChatModel",
    "ModelError",
    "OpenAIChatModel",
    "OpenAIEmbeddings",
    "Reply",
    "Trace",
    "accept",
    "record",
    "score",
]

# Names load on first use: pytest imports this package in every run, related or not.
_MODULES = {
    "Case": "case",
    "CassetteMiss": "errors",
    "ChatModel": "models.chat",
    "EvalkitError": "errors",
    "MockChatModel": "models.mock",
    "ModelError": "errors",
    "OpenAIChatModel": "models.live",
    "OpenAIEmbeddings": "models.live",
    "Reply": "models.chat",
    "Trace": "trace",
    "accept": "api",
    "record": "api",
    "score": "api",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'evalkit' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"evalkit.{_MODULES[name]}"), name)
        return value
