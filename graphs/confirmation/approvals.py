"""What an approval is bound to, and when it is refused."""

import hashlib
import json
from typing import Any, Literal, TypedDict

from pydantic import BaseModel, ConfigDict

from graphs.confirmation.workspace import Policy, Task


class Request(TypedDict):
    """What the approver is shown."""

    action: str
    arguments: dict[str, Any]
    task_version: int
    policy_version: int
    arguments_hash: str
    expires_at: float


class Decision(BaseModel):
    """The approver's answer. It repeats what it was given for."""

    model_config = ConfigDict(strict=True, extra="forbid")

    decision: Literal["approve", "reject"]
    approver: str
    task_version: int
    policy_version: int
    arguments_hash: str


def arguments_hash(task: Task) -> str:
    """It covers the action too, or an approval would fit another action with the same arguments."""
    canonical = json.dumps([task["action"], task["arguments"]], sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()[:32]


def new_request(task: Task, policy: Policy, now: float) -> Request:
    return {
        "action": task["action"],
        "arguments": task["arguments"],
        "task_version": task["version"],
        "policy_version": policy["version"],
        "arguments_hash": arguments_hash(task),
        "expires_at": now + policy["approval_seconds"],
    }


def staleness(decision: Decision, asked: Request, current: Request, now: float) -> str | None:
    """Why the decision does not count, if it does not. It must fit what was asked, and what holds now."""
    for field in ("task_version", "policy_version", "arguments_hash"):
        if not getattr(decision, field) == asked[field] == current[field]:
            return f"stale_{field}"
    return "expired" if now >= asked["expires_at"] else None
