"""What `evalkit stress` holds a target to."""

from typing import Annotated

from pydantic import Field

from evalkit.settings.base import Table, Text

MAX_BUDGET = 1_000_000


class StressSettings(Table):
    invariants: list[Text] = Field(default=[])  # each is module:function
    allow: list[Text] = Field(default=[])  # the exceptions that are a proper way to fail
    budget: Annotated[int, Field(ge=1, le=MAX_BUDGET)] = 300  # runs with faults
    max_calls: Annotated[int, Field(ge=2, le=100_000)] = 100  # more than the case's own, before it is a hang
