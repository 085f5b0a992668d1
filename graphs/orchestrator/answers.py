"""What the user is told."""

from graphs.language import in_language_of
from graphs.orchestrator.state import State

_SENTENCES = {
    "too_fast": ("That is too many requests at once. Please wait a moment.", "请求过于频繁，请稍后再试。"),
    "over_quota": ("Today's quota is used up. Please come back tomorrow.", "今日额度已用完，请明天再来。"),
    "not_owner": ("This conversation belongs to someone else.", "此对话属于其他用户。"),
    "empty": ("What would you like done?", "请问需要做什么？"),
    "too_long": ("That request is too long. Please shorten it.", "请求过长，请精简后再试。"),
    "escalated": (
        "I have passed this to a colleague, who will get back to you.",
        "已转交同事处理，稍后会回复您。",
    ),
    "failed": ("Sorry, this could not be done.", "抱歉，此项未能完成。"),
}


def say(state: State, outcome: str) -> State:
    return {"outcome": outcome, "answer": in_language_of(state["input"], *_SENTENCES[outcome])}


def aggregate(state: State) -> State:
    """Every result, and a sentence for each task that has none."""
    tasks = state["tasks"].values()
    parts = [
        task["result"]
        if task["status"] == "DONE"
        else f"{task['subtask']}: {say(state, task['status'].lower())['answer']}"
        for task in tasks
    ]
    outcomes = {task["status"].lower() for task in tasks}
    if "done" in outcomes:
        outcome = "done" if len(outcomes) == 1 else "partial"
    else:
        outcome = "escalated" if "escalated" in outcomes else "failed"
    return {"outcome": outcome, "answer": "\n\n".join(parts)}
