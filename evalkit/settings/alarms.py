"""When the weekly report raises an alarm."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from evalkit.settings.base import Amount, Share, Table, Text


def _false_is_off(limit: Any) -> Any:
    return None if limit is False else limit


_OR_OFF = BeforeValidator(_false_is_off)


class AlarmSettings(Table):
    node_failure_rate: Annotated[Share | None, _OR_OFF] = 0.05
    routing_seconds: Annotated[Amount | None, _OR_OFF] = 3.0
    routing_nodes: Annotated[list[Text], Field(min_length=1)] | None = None
    token_rise: Annotated[Amount | None, _OR_OFF] = 0.3
