"""Scores cases.jsonl with pydantic-evals, and saves the results."""

import json
from pathlib import Path

from agent import route
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected
from pydantic_evals.reporting import EvaluationReportAdapter


async def task(text: str) -> str:
    return route(text)  # a plain function would be sent to a thread, which is slower


with Path("cases.jsonl").open(encoding="utf-8") as lines:
    cases = [
        Case(name=row["id"], inputs=row["input"], expected_output=row["expected"]["route"])
        for row in map(json.loads, lines)
    ]
dataset = Dataset(name="cases", cases=cases, evaluators=[EqualsExpected()])
report = dataset.evaluate_sync(task, progress=False)
Path("results.json").write_bytes(EvaluationReportAdapter.dump_json(report))
print(sum(case.assertions["EqualsExpected"].value for case in report.cases))
