"""Loads a suite where its cases will run: in this process, in several, or on a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from math import ceil

from evalkit.core.errors import bad_input
from evalkit.core.files import shown
from evalkit.core.run import Kind, kind_of
from evalkit.goldset import GoldSet
from evalkit.replay.player import Mode
from evalkit.runner.suite import LoadedSuite, load_cases, load_locally, loaded_elsewhere
from evalkit.settings.suite import Suite
from evalkit.targets.logged import logged_calls


@contextmanager
def load_suite(
    suite: Suite, mode: Mode = Mode.REPLAY, *, detailed: bool = False, priced: bool = False
) -> Iterator[LoadedSuite]:
    goldset = load_cases(suite)
    if suite.is_logged:
        check_logged(goldset, suite)
    if suite.execution.on_ray:
        yield replace(_on_cluster(suite, goldset, mode), detailed=detailed, priced=priced)
        return
    jobs = suite.settings.jobs
    # Another process could not hand over a trace, which holds the target's objects, or share a proxy.
    if suite.execution.in_processes and jobs and mode is Mode.REPLAY and not detailed and suite.url is None:
        from evalkit.runner.processes import load_in_processes, process_count

        if (count := process_count(goldset, len(suite.only or goldset) * suite.settings.repeat, jobs)) > 1:
            each, outline = suite.with_settings(jobs=ceil(jobs / count)), replace(goldset, _cases=())
            load = partial(load_locally, each, outline, mode, detailed, priced)
            with load_in_processes(load, count, suite.site) as workers:
                if workers is not None:
                    yield loaded_elsewhere(suite, goldset, mode, *workers)
                    return
    with load_locally(suite, goldset, mode, detailed, priced) as loaded:
        yield loaded


def _on_cluster(suite: Suite, goldset: GoldSet, mode: Mode) -> LoadedSuite:
    from evalkit.runner.cluster.connection import OPTION, connect

    if suite.settings.proxy_port is not None:
        raise suite.error("proxy_port is set, and a proxy runs on one machine", f"Leave out {OPTION}.")
    connect(suite.root)
    from evalkit.runner.cluster.driver import run_on_cluster  # it needs Ray, which `connect` has checked

    return loaded_elsewhere(suite, goldset, mode, [], run_on_cluster)


def check_logged(goldset: GoldSet, suite: Suite) -> None:
    has_calls = False
    for case in goldset:
        outputs = case.trials or [turn.output for turn in case.turns] or [case.output]
        if any(output is None for output in outputs):
            cause = f'there is no target, and case "{case.id}" has no `output` of its own to score'
            raise bad_input(
                shown(goldset.path), cause, "Name one with --target module:attribute, or in the settings."
            )
        has_calls = has_calls or any(map(logged_calls, outputs))
    gate = suite.settings.gate
    for name in () if has_calls else suite.settings.metrics or (*gate.max, *gate.max_rise):
        if name.partition(":")[0] in ("tokens", "cost", "model_calls") and kind_of(name) is Kind.BUDGET:
            cause = f"{name} counts model calls, which cannot be seen here"
            raise suite.error(
                cause, 'Take the metric out, give the suite a target, or log each output\'s "calls".'
            )
