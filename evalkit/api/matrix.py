"""Runs each of a suite's variants, in a process of its own."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import fsum
from typing import Any, TypeVar

from evalkit.api.score import Options, Progress, no_progress, run_suite
from evalkit.core.errors import EvalkitError
from evalkit.core.run import CACHED_CALL, CaseResult, Kind, Run
from evalkit.gate.matrix import Column, Matrix, compare_variants
from evalkit.gate.pairs import count
from evalkit.providers.base import PLACEHOLDER
from evalkit.providers.openai_chat import base_url_or_default
from evalkit.replay.player import Mode
from evalkit.replay.store import file_name
from evalkit.runner.cases import run_cases
from evalkit.runner.isolation import in_new_process
from evalkit.runner.loader import load_suite
from evalkit.runner.trial import TrialRunner
from evalkit.settings.execution import Spent
from evalkit.settings.suite import Suite
from evalkit.settings.variants import Variant

_Result = TypeVar("_Result")

_REFERENCE = re.compile(r"\$\{(\w+)\}")
_CREDENTIAL = re.compile(r"(KEY|KEY_ID|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)


def run_matrix(suite: Suite, *, record: bool = False, progress: Progress = no_progress) -> Matrix:
    if not suite.settings.variants:
        example = f'Add a table such as [suites.{suite.name}.variants.mini] with model = "gpt-4o-mini".'
        raise suite.error("this suite has no variants", example)
    if suite.execution.on_ray:
        raise suite.error("variants run on this machine alone", "Leave out --executor.")
    return compare_variants(
        suite.name, [_column(suite, name, record, progress) for name in suite.settings.variants]
    )


def as_variant(suite: Suite, name: str, *, live: bool = False) -> Suite:
    """It must run through `run_apart`, which sets its variables."""
    given = suite.settings.variants[name]
    suite = replace(suite, place=f"{suite.place}.variants.{name}")
    env = {variable: _filled(variable, text, suite, live) for variable, text in given.env.items()}
    changes: dict[str, Any] = {"target": given.target or suite.settings.target}
    judge_env = {}
    # Every variant is measured by the same models, whatever its `env` does to their address and key.
    for role in ("judge", "user", "embeddings"):
        if (table := getattr(suite.settings, role)) is None:
            continue
        kept = {"base_url": base_url_or_default(table.base_url)} if "OPENAI_BASE_URL" in env else {}
        if (variable := table.api_key_env or "OPENAI_API_KEY") in env:
            kept["api_key_env"] = f"EVALKIT_{role.upper()}_API_KEY"
            judge_env[kept["api_key_env"]] = os.environ.get(variable, "")
        changes[role] = table.model_copy(update=kept)
    folder = suite.variants_folder / file_name(name).removesuffix(".json")
    variant = Variant(name, folder, given.model, given.base_url, env, judge_env)
    suite = replace(suite.with_settings(**changes), variant=variant)
    if suite.is_logged:
        raise suite.error("there is no target to run", "Give the suite or the variant a `target`.")
    if suite.url and env:
        raise suite.error("`env` cannot reach a service", "Start a second one, and give its URL as `target`.")
    if (given.model or given.base_url) and not suite.shows_calls:
        raise suite.error("evalkit does not see this service's model calls", "Give the suite a `proxy_port`.")
    return suite


def _filled(variable: str, text: str, suite: Suite, live: bool) -> str:
    def value(reference: re.Match[str]) -> str:
        if found := os.environ.get(reference[1]):
            return found
        if not live and _CREDENTIAL.search(variable):  # a replay needs no key
            return PLACEHOLDER
        raise suite.error(f"env.{variable} needs the variable {reference[1]}, which is not set", "Set it.")

    return _REFERENCE.sub(value, text)


def run_apart(job: Callable[[Suite], _Result], suite: Suite, quiet: bool = True) -> _Result | None:
    """In a new process, with the variables of the suite's variant. None if the target ended that process."""
    variables = suite.variant.environment if suite.variant else None
    return in_new_process(partial(job, suite), quiet=quiet, variables=variables)


def _column(suite: Suite, name: str, record: bool, progress: Progress) -> Column:
    """The figures always come from a replay, which proves what was recorded."""
    try:
        if record:
            job = partial(_record, progress=progress)
            if (recorded := run_apart(job, as_variant(suite, name, live=True), quiet=False)) is None:
                return Column(name, problem="the target ended its process")
            problem, suite.execution.allowance.spent = recorded
            if problem:
                return Column(name, problem=problem)
        replayed = run_apart(_replay, as_variant(suite, name))
    except EvalkitError as error:
        return Column(name, problem=str(error).partition("\nRecord it with")[0])
    return replayed or Column(name, problem="the target ended its process")


def _record(suite: Suite, progress: Progress) -> tuple[str | None, Spent]:
    run = run_suite(suite, Options(Mode.RECORD, progress=progress))
    return _problem(run, suite), suite.execution.allowance.spent


def _replay(suite: Suite) -> Column:
    assert suite.variant is not None
    seconds: list[float | None] = []

    def watch(result: CaseResult, trials: list[TrialRunner]) -> None:
        for trial in trials:
            calls = (call for outcome in trial.result.outcomes for call in outcome.trace.calls)
            waits = [call.latency for call in calls if call.kind not in ("http", "utility")]
            seconds.append(None if None in waits else fsum(filter(None, waits)))

    with load_suite(suite, priced=True) as loaded:
        run = run_cases(loaded, watch=watch)
    if problem := _problem(run, suite):
        return Column(suite.variant.name, problem=problem)
    known = [each for each in seconds if each is not None]
    return Column(
        suite.variant.name, replace(run, topology=None), known if known == seconds and any(known) else []
    )


def _problem(run: Run, suite: Suite) -> str | None:
    """Why the run's figures would not be this variant's, on the whole suite."""
    variant = suite.variant
    assert variant is not None
    if cut := [result for result in run.cases if result.incidents]:
        return f'{count(len(cut))} did not run to the end. "{cut[0].id}" {cut[0].incidents[0].text}'
    if run.problems or run.partial or not run.cases:
        return run.problems[0] if run.problems else "not every case ran"
    if reset := [name for name, value in variant.env.items() if os.environ.get(name, "") != value]:
        return f"the target set {reset[0]} again, over the variant's `env`. Let it keep a value that is set"
    if variant.model or variant.base_url:
        if not any(result.requests for result in run.cases):
            return "no case made a chat request that evalkit knows, so `model` and `base_url` changed nothing"
        if any(kind == CACHED_CALL for result in run.cases for _, kind in result.calls):
            return "the agent's own cache answered calls, perhaps with another model's replies. Turn it off"
    for metric in (name for name, kind in run.metrics.items() if kind is not Kind.BUDGET):
        reasons = [result.unscored[metric] for result in run.cases if metric in result.unscored]
        total = len(reasons) + sum(metric in result.scores for result in run.cases)
        if reasons and len(reasons) / total > suite.settings.gate.max_unscored:
            return f"{metric} has no score for {count(len(reasons))}: {reasons[0]}"
    return None
