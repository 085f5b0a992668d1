"""Scores cases.jsonl with DeepEval, and saves the results."""

import json
from pathlib import Path

from agent import route
from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig
from deepeval.metrics import ExactMatchMetric
from deepeval.test_case import LLMTestCase
from deepeval.test_run import global_test_run_manager

with Path("cases.jsonl").open(encoding="utf-8") as lines:
    cases = [
        LLMTestCase(
            name=row["id"],
            input=row["input"],
            actual_output=route(row["input"]),
            expected_output=row["expected"]["route"],
        )
        for row in map(json.loads, lines)
    ]
results = evaluate(
    cases,
    [ExactMatchMetric()],
    async_config=AsyncConfig(run_async=False),
    cache_config=CacheConfig(write_cache=False),
    display_config=DisplayConfig(show_indicator=False, print_results=False, inspect_after_run=False),
)
# Its read-only mode spares it several copies on disk, and this is the one that is asked for.
Path("results.json").write_text(global_test_run_manager.get_test_run().model_dump_json(), encoding="utf-8")
print(sum(result.success for result in results.test_results))
