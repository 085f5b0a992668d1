"""A suite made ready to run: its cases, target, metrics and cassettes."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from evalkit.core.case import Case
from evalkit.core.errors import EvalkitError
from evalkit.core.exits import exits_as_exceptions
from evalkit.core.run import USER_LABEL, Run
from evalkit.goldset import GoldSet, load_goldset
from evalkit.metrics.budgets import budget
from evalkit.metrics.labels import LABELS
from evalkit.metrics.metric import Metric
from evalkit.replay.network import Hosts, Limiter, Network
from evalkit.replay.player import Mode
from evalkit.replay.redaction import Secrets
from evalkit.replay.store import CassetteStore
from evalkit.runner.metrics import check_gate, default_metrics, load_metrics
from evalkit.runner.rate_limits import Meter
from evalkit.runner.trial import Harness
from evalkit.settings.suite import Suite
from evalkit.targets.loader import load_target
from evalkit.targets.logged import LoggedRows
from evalkit.targets.outputs import KEYS, OutputReader
from evalkit.targets.recorded_tools import ToolFinder
from evalkit.transports.session import Session

# What a baseline shows of an output, whether or not a metric reads it.
OUTPUT_KEYS = ("answer", "route", "routes", "subtasks", "docs", "tools", "path")


@dataclass(frozen=True)
class LoadedSuite:
    suite: Suite
    goldset: GoldSet
    harness: Harness
    session: Session
    detailed: bool  # keep every trace, for reports that show them
    priced: bool = False  # work out costs although no metric needs them
    run_elsewhere: Callable[..., Run] | None = None  # then only the workers have a real harness

    @property
    def cases(self) -> Iterator[Case]:
        """Those that were chosen, or else all."""
        only = self.suite.only
        return (case for case in self.goldset if only is None or case.id in only)


class MissedAtImport(EvalkitError):
    """Importing the target made a call that has no recording."""


def load_cases(suite: Suite) -> GoldSet:
    if isinstance(suite.read_ahead, GoldSet):
        return suite.read_ahead
    try:
        return load_goldset(suite.goldset, columns=suite.settings.columns, encoding=suite.settings.encoding)
    except EvalkitError as error:
        from evalkit.goldset.importers import pointing_to_import

        raise (error if suite.settings.columns else pointing_to_import(suite.goldset, error)) from None


@contextmanager
def load_locally(
    suite: Suite, goldset: GoldSet, mode: Mode, detailed: bool, priced: bool, limiter: Limiter | None = None
) -> Iterator[LoadedSuite]:
    limiter = limiter or meter_of(suite)
    with new_session(suite, mode, limiter) as session, exits_as_exceptions(), ExitStack() as exits:
        with session.startup.active():
            try:
                finder = ToolFinder(suite.site, session.network.recorded_tools, exits)
                target = exits.enter_context(
                    closing(load_target(suite.target, suite.settings, suite.site, session))
                )
                finder.finish(target.tools)
                metrics = metrics_for(
                    suite, goldset.labels, target.topology.paths() if target.topology else ()
                )
            except EvalkitError:
                _check_startup(suite, session)
                raise
        _check_startup(suite, session)
        wanted = {key for each in metrics for key in (*each.reads, *each.also_reads)}
        wanted.update(("path", "tools") if "forbidden" in goldset.labels else ())
        wanted.update(KEYS if detailed else OUTPUT_KEYS)
        stops_early = suite.settings.stop_after is not None
        reader = OutputReader(suite.settings.outputs, wanted, lambda: target.declared.nodes, stops_early)
        harness = Harness(target, reader, metrics)
        if USER_LABEL in goldset.labels and not suite.is_logged:
            from evalkit.runner.user import SimulatedUser

            user = SimulatedUser(suite.settings.user, suite.settings.judge, suite.settings.inputs, suite.site)
            harness = replace(harness, user=user)
        yield LoadedSuite(suite, goldset, harness, session, detailed, priced)


def loaded_elsewhere(
    suite: Suite, goldset: GoldSet, mode: Mode, metrics: list[Metric], run: Callable[..., Run]
) -> LoadedSuite:
    """A suite whose target only workers import. `run` stands in for `run_cases`."""
    harness = Harness(LoggedRows(), OutputReader({}, (), is_graph=lambda: False), metrics)
    return LoadedSuite(suite, goldset, harness, new_session(suite, mode, Limiter()), False, run_elsewhere=run)


def metrics_for(suite: Suite, labels: Collection[str], nodes: Collection[str] = ()) -> list[Metric]:
    """The metrics that the suite names, or else the defaults for its labels. `nodes` are its target's."""
    settings = suite.settings
    names = settings.metrics or default_metrics(labels, settings.gate, has_target=not suite.is_logged)
    if not names:
        cause = "no case has a label that a default metric reads"
        scored = ", ".join(key for key, label in LABELS.items() if label.default_metrics)
        review = f"`evalkit review {suite.argument()} --record --output review.html` helps to label them."
        raise suite.error(cause, f"Give cases one of {scored} under `expected`, or name `metrics`. {review}")
    metrics = load_metrics(names, settings, suite.site, partial(_budget, suite), nodes)
    for metric in metrics:
        if metric.label is not None and metric.label not in labels:
            cause = f'{metric.name} needs the label "{metric.label}", which no case has'
            raise suite.error(cause, "Label some cases, or take the metric out.")
    if not suite.narrowed:
        check_gate({metric.name: metric.kind for metric in metrics}, settings.gate, suite.site)
    return metrics


def _budget(suite: Suite, name: str) -> Metric:
    family = name.partition(":")[0]
    if family != "steps" and not suite.shows_calls and (family == "latency" or not suite.is_logged):
        cause = f"{name} counts model calls, which cannot be seen here"
        raise suite.error(
            cause, "Take the metric out, or give the suite a target, with proxy_port for a URL."
        )
    return budget(name, suite.prices, suite.is_logged)


def meter_of(suite: Suite) -> Meter:
    return Meter(suite.execution.allowance, suite.prices, suite.settings.jobs)


def new_session(suite: Suite, mode: Mode, limiter: Limiter) -> Session:
    settings = suite.settings
    secrets = Secrets.of_suite(suite.root, suite.name, settings.redact, settings.keep)
    store = CassetteStore(suite.cassettes, settings.normalise, secrets)
    swap = None
    if variant := suite.variant:
        from evalkit.replay.variant_store import VariantStore

        store = VariantStore(settings.normalise, secrets, replace(suite, variant=None).cassettes, variant)
        swap = store.swap
    network = Network(Hosts(settings.allow_hosts, store.model_base_urls), settings.timeout, limiter)
    network.swap = swap
    network.commands = settings.allow_commands
    network.recorded_tools.kept_since = suite.tools_kept_since
    network.recorded_tools.entries = () if suite.is_logged else settings.recorded_tools
    return Session(store, network, mode, datetime.fromisoformat(settings.clock) if settings.clock else None)


def _check_startup(suite: Suite, session: Session) -> None:
    """A target that missed a call while it was imported is not the one that was recorded."""
    for incident in session.incidents:
        text = f"{suite.name}: while it was imported, the target {incident.text}"
        if incident.kind == "damaged":  # a sentence of its own
            text = f"{suite.name}: {incident.text}"
        if incident.kind == "miss":
            raise MissedAtImport(f"{text}\nRecord it with:\n  evalkit record {suite.argument()}")
        raise EvalkitError(text)
