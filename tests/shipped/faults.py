"""Faults to plant in the reference graphs: the suite, the nodes that run the edited line, and the edit."""

from typing import NamedTuple


class Fault(NamedTuple):
    suite: str
    nodes: str
    file: str
    old: str
    new: str


def planted(suite, file, *faults):
    return [Fault(suite, nodes, f"graphs/{file}", old, new) for nodes, old, new in faults]


SEARCHES = "keyword_search hybrid_search"
FAULTS = [
    *planted(
        "routing",
        "supervisor/route.py",
        ("route", r"\b(joke|", r"\b(joke|plan|invoices?|"),
        ("route", '"python": "code_review"', '"python": "chat"'),
        ("route", 'return route, "rule"', 'return "chat", "rule"'),
    ),
    *planted(
        "routing", "supervisor/__init__.py", ("route", 'lambda state: state["route"]', 'lambda _: "rag"')
    ),
    *planted(
        "retrieval",
        "rag/__init__.py",
        ("intent", '{"intent": kind,', '{"intent": "keyword",'),
        ("intent", 'lambda state: state["intent"]', 'lambda state: "keyword"'),
        ("keyword_search", 'search.keyword(state["input"])', 'search.keyword(state["input"][:3])'),
        ("keyword_search", 'search.keyword(state["input"])', 'search.keyword(state["input"])[1:]'),
        ("hybrid_search", 'search.hybrid(state["input"])', 'search.hybrid(state["input"], 1)'),
        ("rerank", "search.documents)}", "search.documents)[1:]}"),
    ),
    *planted(
        "retrieval",
        "rag/search.py",
        ("hybrid_search", "+= 1 / (_RANK_OFFSET + rank)", "+= rank"),
        ("hybrid_search", "depth), similar):", "depth),):"),
    ),
    *planted(
        "retrieval",
        "rag/indexes.py",
        (SEARCHES, "rarity[terms] * repeats", "repeats"),
        ("hybrid_search", "self._vectors @ _unit(vector)", "-self._vectors @ _unit(vector)"),
    ),
    *planted(
        "retrieval",
        "rag/tokens.py",
        (SEARCHES, "terms.append(_stem(word))", "terms.append(word)"),
        (SEARCHES, "han[at : at + 2]", "han"),
    ),
    *planted(
        "retrieval",
        "rag/rerank.py",
        ("rerank", "_KEPT = 10", "_KEPT = 1"),
        ("rerank", "score / top + bonus", "score / top - bonus"),
        ("rerank", "len(wanted) or 1", "len(wanted) - 1"),
    ),
    *planted(
        "confirmation",
        "confirmation/nodes.py",
        ("classify", 'task["action"] in self', 'task["action"] not in self'),
        ("confirm", 'decision.decision == "approve"', "decision.decision"),
        ("confirm", 'not in self.workspace.policy["approvers"]', "in ()"),
        ("confirm", "if reason := staleness(", "if reason := False and staleness("),
        ("pending", '[pause(state["request"])]', '[str(pause(state["request"]))]'),
        ("reject", 'self._status(state, "REJECTED")', 'self._status(state, "PENDING")'),
        ("execute", 'self._status(state, "EXECUTED", receipt)', 'self._status(state, "EXECUTION_UNCERTAIN")'),
    ),
    *planted(
        "tool_agent",
        "tool_agent/__init__.py",
        ("supervisor", "len(calls) >= MAX_STEPS", "len(calls) <= MAX_STEPS"),
        ("supervisor", 'if state["stopped_by"] else', 'if state["decision"] else'),
        ("final_answer", 'answer = decision["action_input"]', 'answer = decision["thought"]'),
    ),
    *planted(
        "orchestrator",
        "orchestrator/__init__.py",
        ("admit", "> MAX_REQUEST", "> MAX_REQUEST // 50"),
        ("plan", '"routes": list(subtasks)', '"routes": list(subtasks)[:1]'),
    ),
    *planted(
        "support",
        "support/refund.py",
        ("refund/check_eligibility", '["days_old"] > MOST_DAYS', '["days_old"] >= MOST_DAYS'),
        ("refund/collect_reason", "if not (was_asked and", "if not (was_asked or"),
        ("refund/create_refund", 'say("refunded", "refunded"', 'say("refunded", "answered"'),
    ),
    *planted("support", "support/intent.py", ("intent", "CONFIDENT = 0.7", "CONFIDENT = 7")),
    *planted("support", "support/human.py", ("human/hand_over", '"handed_over"', '"answered"')),
]
