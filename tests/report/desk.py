"""A small project with one graph, and made-up weeks for its history."""

import json
import random
from datetime import date, timedelta

TODAY = "2026-06-10"
WEEK = "2026-W24"
GRAPH = """
from evalkit import OpenAIChatModel
from evalkit.graph import END, START, StateGraph

ROUTE, HELP, LOOK = {names!r}
model = OpenAIChatModel({model!r})

def route(state):
    asked = [{{"role": "system", "content": {prompt!r}}}, {{"role": "user", "content": state["input"]}}]
    return {{"route": model.complete(asked).text}}

def look(state):
    if "crash" in state["input"]:
        raise ValueError(state["input"])
    return {{"answer": state["input"], "context": [f"passage {{n}} " * 50 for n in range(40)]}}

inner = StateGraph()
inner.add_node(LOOK, look).add_node("check", lambda state: {{"tries": state.get("tries", 0) + 1}})
inner.add_edge(START, LOOK).add_edge(LOOK, "check")
inner.add_conditional_edges("check", lambda state: END if state["tries"] > 1 else "check", ["check", END])
outer = StateGraph()
outer.add_node(ROUTE, route).add_node(HELP, inner.compile())
outer.add_node("chat", lambda state: {{"answer": "Hi"}})
outer.add_conditional_edges(ROUTE, lambda state: "chat" if state["route"] == "chat" else HELP, ["chat", HELP])
graph = outer.add_edge(START, ROUTE).add_edge(HELP, END).add_edge("chat", END).compile()
"""
SETTINGS = """
[suites.desk]
target = "desk:graph"
[judge]
model = "judge-model"
"""


def reply(body):
    asked = body["messages"][-1]["content"]
    if body["model"] == "judge-model":
        return json.dumps({"reason": "So it seems.", "verdict": "no" if "poor" in asked else "yes"})
    return "chat" if "hello" in asked else "help"


def write_graph(project, names=("route", "help", "look"), model="small-model", prompt="Pick a route."):
    project.write("desk.py", GRAPH.format(names=names, model=model, prompt=prompt))


def cases(crashing=0):
    """Twenty, of which the last four are routed wrongly."""
    texts = [f"{'crash' if n < crashing else 'question'} {n}" for n in range(12)] + [
        f"hello {n}" for n in range(8)
    ]
    return [
        {
            "id": f"case-{n:02}",
            "input": text,
            "expected": {"route": "chat" if 12 <= n < 16 else "help"},
            "tags": ["odd" if n % 2 else "even"],
        }
        for n, text in enumerate(texts)
    ]


def history(project):
    return [json.loads(line) for line in project.read("reports/history.jsonl").splitlines()]


def write_history(project, weeks):
    project.write("reports/history.jsonl", "".join(json.dumps(week) + "\n" for week in weeks))


def earlier(week, weeks_before, **suite_changes):
    day = date.fromisoformat(week["date"]) - timedelta(weeks=weeks_before)
    suites = {name: suite | suite_changes for name, suite in week["suites"].items()}
    return week | {"week": f"{day:%G-W%V}", "date": str(day), "suites": suites}


def made_up_year(week):
    """The 51 weeks before this one. One is invalid, one failed, and the last 5 are replayed."""
    chance, weeks = random.Random(1), []
    for before in range(51, 0, -1):
        verdict = {9: "invalid", 20: "fail"}.get(before, "pass")
        made = earlier(week, before, verdict=verdict, trusted=verdict != "invalid")
        for suite in made["suites"].values():
            factor = (0.8 if before == 20 else 1 - before / 500) * chance.uniform(0.95, 1)
            suite["metrics"] = {
                name: measure
                | {key: measure[key] and measure[key] * factor for key in ("value", "low", "high")}
                for name, measure in suite["metrics"].items()
            }
            suite |= {key: suite[key] and suite[key] * factor for key in ("tokens", "cost")}
        weeks.append(made | {"verdict": verdict, "live": before > 5})
    return weeks
