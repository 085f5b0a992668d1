"""A suite's variants: the other models, prompts and targets that `evalkit matrix` compares."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from evalkit.settings.base import Table, Text


def _base_url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError('this is no base URL. Write it like "http://127.0.0.1:8080/v1".')
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("a base URL holds no key or query. Take that out, and give a key through `env`.")
    return text.rstrip("/")


def _environment(env: dict[str, str]) -> dict[str, str]:
    for name, value in env.items():
        if not name or "=" in name or "\0" in name + value:
            raise ValueError(f'"{name}" cannot be set as a variable. Correct its name or value.')
    return env


class VariantSettings(Table):
    model: Text | None = None
    base_url: Annotated[str, AfterValidator(_base_url)] | None = None
    env: Annotated[dict[str, str], AfterValidator(_environment)] = Field(default_factory=dict)
    target: Text | None = None


@dataclass(frozen=True)
class Variant:
    """The variant that a suite is run as."""

    name: str
    cassettes: Path
    model: str | None
    base_url: str | None
    env: dict[str, str] = field(repr=False)  # with each ${NAME} filled in
    judge_env: dict[str, str] = field(repr=False)  # the judges' keys that `env` would have replaced

    @property
    def environment(self) -> dict[str, str]:
        """What its process must be started with."""
        return self.env | self.judge_env
