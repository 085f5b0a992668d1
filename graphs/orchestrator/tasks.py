"""A task's life: PENDING → ASSIGNED → RUNNING → DONE, FAILED, or NEED_HELP → ESCALATED."""

from typing import TypedDict

_NEXT = {
    "PENDING": ("ASSIGNED", "FAILED"),  # it fails unstarted when a task that it needs gave no result
    "ASSIGNED": ("RUNNING",),
    "RUNNING": ("DONE", "FAILED", "NEED_HELP"),
    "NEED_HELP": ("ESCALATED",),
}


class Task(TypedDict):
    subtask: str
    status: str
    history: list[str]  # every status so far
    result: str


def new_task(subtask: str) -> Task:
    return {"subtask": subtask, "status": "PENDING", "history": ["PENDING"], "result": ""}


def moved(task: Task, status: str, result: str = "") -> Task:
    if status not in _NEXT.get(task["status"], ()):
        raise ValueError(f"A task cannot go from {task['status']} to {status}.")
    return {**task, "status": status, "history": [*task["history"], status], "result": result}


def next_status(task: Task, needed: list[Task]) -> str | None:
    """Where a task moves between two rounds of work, given the tasks that it needs. None if it stays."""
    if task["status"] == "NEED_HELP":
        return "ESCALATED"
    if task["status"] != "PENDING" or any(other["status"] in ("PENDING", "ASSIGNED") for other in needed):
        return None
    return "ASSIGNED" if all(other["status"] == "DONE" for other in needed) else "FAILED"


def merge_tasks(old: dict[str, Task], new: dict[str, Task] | None) -> dict[str, Task]:
    """Agents that run side by side each write their own task. None clears them for the next request."""
    return {} if new is None else old | new
