"""Reviews the code in a message: extract → check → explain."""

import re
from pathlib import Path
from textwrap import dedent
from typing import TypedDict

from evalkit import ChatModel
from evalkit.graph import END, START, CompiledGraph, StateGraph
from graphs.language import in_language_of
from graphs.prompts import Prompt
from graphs.supervisor.checks import find_faults

_PROMPT = Prompt.load(Path(__file__).with_name("code_review.toml"))
# From the surest sign of code to the weakest: a fence, backticks, or all that follows a statement's start.
_CODE = [
    r"```(?:(?P<language>[\w+#]*)[ \t\r]*\n)?(?P<code>.*?)(?:```|\Z)",
    r"`(?P<code>[^`]+)`",
    r"(?P<code>(?:\b(?:def \w+\(|class \w+[:(]|import \w+[,;\n]|try:|for \w+ in |(?:if|while) [^:\n]{1,80}:)"
    r"|(?<![\w.])[\w.]+(?:\(| = )).*)",
]


class State(TypedDict, total=False):
    input: str
    code: str
    language: str
    findings: list[str]
    answer: str


def build(chat: ChatModel) -> CompiledGraph:
    def explain(state: State) -> State:
        message, findings = state["input"], state["findings"]
        if not state["code"]:
            return {"answer": in_language_of(message, "Please paste the code.", "请贴出代码。")}
        explanation = _PROMPT.ask(chat, f"{message}\nChecks: {' '.join(findings) or 'nothing found'}")
        apology = in_language_of(message, "I cannot explain this code right now.", "暂时无法讲解这段代码。")
        return {"answer": "\n".join([*findings, explanation or apology])}

    builder = StateGraph(State)
    builder.add_node("extract", extract)
    builder.add_node("check", check)
    builder.add_node("explain", explain)
    builder.add_edge(START, "extract")
    builder.add_edge("extract", "check")
    builder.add_edge("check", "explain")
    builder.add_edge("explain", END)
    return builder.compile()


def extract(state: State) -> State:
    for pattern in _CODE:
        if found := re.search(pattern, state["input"], re.ASCII | re.DOTALL):
            language = found.groupdict().get("language") or "python"
            return {"code": dedent(found["code"]).strip(), "language": language.lower()}
    return {"code": "", "language": ""}


def check(state: State) -> State:
    return {"findings": find_faults(state["code"]) if state["language"] in {"python", "py"} else []}
