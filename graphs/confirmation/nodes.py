"""The steps of the confirmation graph. Each decision is stored together with its audit record."""

import logging
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

from pydantic import ValidationError

from evalkit.graph import pause
from graphs.confirmation.approvals import Decision, Request, arguments_hash, new_request, staleness
from graphs.confirmation.workspace import Task, Workspace

_log = logging.getLogger(__name__)


class State(TypedDict, total=False):
    input: str  # a task's id
    task: Task | None
    risk: str
    approval: str
    status: str
    request: Request | None
    replies: list[Any]  # the answer to the request, until `confirm` has read it
    refusal: str | None  # why the last answer did not count
    receipt: str | None
    audit: Annotated[list[dict[str, Any]], operator.add]


@dataclass(frozen=True)
class Nodes:
    workspace: Workspace
    clock: Callable[[], float]

    def classify(self, state: State) -> State:
        task = self.workspace.tasks.get(state["input"])
        is_low = task is not None and task["action"] in self.workspace.policy["low_risk"]
        risk, approval = ("LOW", "NOT_REQUIRED") if is_low else ("HIGH", "MISSING")
        # A thread may serve several tasks, and nothing but the audit carries over.
        blank: State = {"request": None, "replies": [], "refusal": None, "receipt": None}
        found: State = {"task": task, "risk": risk, "approval": approval, "status": "PENDING"}
        return blank | found | self._audit(state, "classified", risk=risk)

    def confirm(self, state: State) -> State:
        """The task, the policy and the role are read afresh, since any may have changed during the pause."""
        task, now = self.workspace.tasks.get(state["input"]), self.clock()
        if task is None:
            unknown: State = {"approval": "REJECTED", "refusal": "unknown_task", "replies": []}
            return unknown | self._audit(state, "refused", reason="unknown_task")
        request = new_request(task, self.workspace.policy, now)
        waiting: State = {"task": task, "request": request, "replies": []}
        if state["request"] is None:
            return waiting | self._audit(state, "requested", request=request)
        try:
            decision = Decision.model_validate(state["replies"][0])
        except ValidationError:
            return waiting | self._refusal(state, "malformed", request=request)
        if self.workspace.roles.get(decision.approver) not in self.workspace.policy["approvers"]:
            return waiting | self._refusal(state, "not_an_approver", request=request, **dict(decision))
        if reason := staleness(decision, state["request"], request, now):
            return waiting | self._refusal(state, reason, request=request, **dict(decision))
        approval = "APPROVED" if decision.decision == "approve" else "REJECTED"
        decided: State = {"task": task, "approval": approval, "refusal": None, "replies": []}
        return decided | self._audit(state, approval.lower(), **dict(decision))

    def pending(self, state: State) -> State:
        return {"replies": [pause(state["request"])]}

    def reject(self, state: State) -> State:
        return self._status(state, "REJECTED")

    def execute(self, state: State) -> State:
        task = _task(state)
        try:
            receipt = self.workspace.perform(_key(state), task["action"], task["arguments"])
        except Exception as error:  # as with a timeout, the action may have taken effect before it
            _log.info("%s is uncertain: %r", state["input"], error)
            return self._status(state, "EXECUTION_UNCERTAIN")
        return self._status(state, "EXECUTED", receipt)

    def reconcile(self, state: State) -> State:
        """No receipt proves nothing, since the action may still be under way. So it is never run again."""
        try:
            receipt = self.workspace.find_receipt(_key(state))
        except Exception as error:
            _log.info("The receipt of %s cannot be looked up: %r", state["input"], error)
            receipt = None
        return self._status(state, "EXECUTED" if receipt else "EXECUTION_UNCERTAIN", receipt)

    def uncertain(self, state: State) -> None:
        pause({"status": state["status"], "key": _key(state), "next": "Answer anything to look again."})

    def _status(self, state: State, status: str, receipt: str | None = None) -> State:
        outcome: State = {"status": status, "receipt": receipt}
        return outcome | self._audit(state, "status", status=status, receipt=receipt)

    def _refusal(self, state: State, reason: str, **details: Any) -> State:
        refused: State = {"refusal": reason}
        return refused | self._audit(state, "refused", reason=reason, **details)

    def _audit(self, state: State, event: str, **details: Any) -> State:
        return {"audit": [{"at": self.clock(), "task": state["input"], "event": event, **details}]}


def _task(state: State) -> Task:
    assert state["task"] is not None  # an unknown task is high risk, and `confirm` rejects it
    return state["task"]


def _key(state: State) -> str:
    """The same for every thread and process that runs this version of this task."""
    return f"{state['input']}.{_task(state)['version']}.{arguments_hash(_task(state))[:12]}"
