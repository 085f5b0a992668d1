"""Scripted judges, and a suite of logged answers for them to judge."""

import json


def ruling(verdict, reason="Because."):
    return json.dumps({"reason": reason, "verdict": verdict})


def shown(body):
    """The data that a request hands the judge."""
    return json.loads(body["messages"][-1]["content"].split("\n")[0])


def likes_good(body):
    return ruling("yes" if "good" in shown(body)["answer"] else "no")


def suite_of(project, outputs, metric="judge:accuracy", judge='model = "j"', gate=""):
    cases = [{"id": f"c{at}", "input": f"q{at}", "output": each} for at, each in enumerate(outputs)]
    project.goldset("qa", cases)
    settings = f'[suites.qa]\nmetrics = ["{metric}"]\n[suites.qa.gate]\n{gate}\n[judge]\n{judge}\n'
    project.write("evalkit.toml", settings)
