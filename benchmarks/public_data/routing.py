"""Routing with a plain classifier as the target."""

import json
import pickle
from collections.abc import Iterator
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.public_data import datasets
from benchmarks.public_data.datasets import Labelled
from benchmarks.public_data.figures import figures
from benchmarks.workspace import Workspace

DAMAGED, MISTAKEN_FOR = "transfer", "balance"

_AGENT = """
import pickle
from pathlib import Path

CLASSIFIER = pickle.loads(Path("classifier.pickle").read_bytes())
RENAMED = {renamed}


def route(text):
    intent = str(CLASSIFIER.predict([text])[0])
    return RENAMED.get(intent, intent)
"""
_SUITE = """
[suites.routing]
target = "agent:route"
goldset = {goldset}
metrics = ["routing_accuracy", "routing_macro_f1"]
{more}
"""


def clinc150(space: Workspace) -> Iterator[str]:
    accepted, overall, by_intent = damage_one_intent(
        space, datasets.clinc150("train"), datasets.clinc150("test")
    )
    yield _summary(accepted)
    yield f'"{DAMAGED}" sent to "{MISTAKEN_FOR}": {_summary(overall)}'
    yield f"gated on the mean: {overall['verdict']}"
    yield f"gated by intent: {by_intent['verdict']}, {by_intent['reasons']}"


def damage_one_intent(space: Workspace, train: Labelled, test: Labelled) -> tuple[Any, Any, Any]:
    """The sound run, then the damaged one under a gate that allows a point: without slices, and with."""
    _train(space, train)
    space.write_rows("cases.jsonl", ({"input": text, "expected": {"route": route}} for text, route in test))
    _configure(space, "cases.jsonl", "gate = { max_drop = 0.01 }")
    accepted = space.evalkit("accept")
    space.write("agent.py", _AGENT.format(renamed={DAMAGED: MISTAKEN_FOR}))
    overall = space.evalkit("score")
    _configure(space, "cases.jsonl", 'gate = { max_drop = 0.01, slices = ["*"] }')
    return accepted, overall, space.evalkit("score")


def banking77(space: Workspace) -> Iterator[str]:
    _train(space, datasets.banking77("train"))
    published = datasets.DATA / "banking77" / "test.csv"
    _configure(space, str(published), 'columns = { input = "text", route = "category" }')
    yield _summary(space.evalkit("score"))


def xsid(space: Workspace) -> Iterator[str]:
    """It has no training set here, so the classifier learns from the validation sets."""
    languages = ("en", "zh")
    train = [row for language in languages for row in datasets.xsid(language, "valid")]
    _train(space, train, analyzer="char_wb", ngram_range=(1, 4))
    cases = (
        {"input": text, "expected": {"route": route}, "tags": [f"lang:{language}"]}
        for language in languages
        for text, route in datasets.xsid(language, "test")
    )
    space.write_rows("cases.jsonl", cases)
    _configure(space, "cases.jsonl", 'gate = { slices = ["lang:en", "lang:zh"] }')
    verdict = space.evalkit("score")
    yield _summary(verdict)
    for name, metrics in verdict["suites"][0]["slices"].items():
        yield f"{name}: {figures(metrics)}"


def _train(space: Workspace, rows: Labelled, **features: Any) -> None:
    classifier = make_pipeline(TfidfVectorizer(**features), LinearSVC(random_state=0))
    classifier.fit(*zip(*rows, strict=True))
    (space.root / "classifier.pickle").write_bytes(pickle.dumps(classifier))
    space.write("agent.py", _AGENT.format(renamed={}))


def _configure(space: Workspace, goldset: str, more: str) -> None:
    space.write("evalkit.toml", _SUITE.format(goldset=json.dumps(goldset, ensure_ascii=False), more=more))


def _summary(verdict: Any) -> str:
    [suite] = verdict["suites"]
    return f"{suite['cases']:,} cases, {suite['errors']} crashed: {figures(suite['metrics'])}"
