"""Finds out what kind of target a suite names, and checks the settings against it."""

from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

from evalkit.core.errors import EvalkitError, suggest
from evalkit.core.outcome import NEXT
from evalkit.core.topology import Topology
from evalkit.integrations import registry
from evalkit.settings.checkout import put_first_on_path, refuse_stale_copies
from evalkit.settings.imports import import_named, module_of
from evalkit.settings.site import Site
from evalkit.settings.suite import SuiteSettings, is_url
from evalkit.targets import langgraph_json
from evalkit.targets.agent import AgentTarget, FactoryTarget
from evalkit.targets.base import Target
from evalkit.targets.fixtures import load_fixtures
from evalkit.targets.function import FunctionTarget
from evalkit.targets.logged import LoggedRows
from evalkit.targets.main_thread import remember_event_loop
from evalkit.targets.outputs import KEYS
from evalkit.tracing.definitions import OwnTools, current_tools
from evalkit.transports.session import Session


def load_target(given: Any, settings: SuiteSettings, site: Site, session: Session) -> Target:
    """`given` is a name, a URL, the function or agent itself, or None for logged rows."""
    target: Target
    if given is None:
        _check_settings(settings, site)
        remember_event_loop()
        return LoggedRows()
    if is_url(given):
        from evalkit.targets.http import HttpTarget

        _check_settings(settings, site, is_service=True)
        fixtures = load_fixtures(settings.setup, settings.context, site)
        target = HttpTarget(given, settings, site, session)
        target.fixtures = fixtures
        return target
    registry.install()
    tools, adapt = OwnTools(registry.is_agent), partial(_adapt, settings=settings, site=site)
    module: str | None
    if isinstance(given, str):
        token = current_tools.set(tools)
        try:
            module, target = _import_target(given, adapt, site)
        finally:
            current_tools.reset(token)
    else:
        refuse_stale_copies(site, put_first_on_path(site.root))
        module, target = given.__module__ if isinstance(given, FunctionType) else None, adapt(given)
    target.fixtures = load_fixtures(settings.setup, settings.context, site)
    remember_event_loop()
    tools.settle(given, module)
    target.tools = tools
    return target


def _import_target(spec: str, adapt: Callable[[Any], Target], site: Site) -> tuple[str, Target]:
    """The target, and the name of its module."""
    if langgraph_json.is_named(spec):
        module, found = langgraph_json.import_graph(spec, site)
        if registry.integration_for(found) or not callable(found):
            return module, adapt(langgraph_json.compiled(found))
        build = partial(langgraph_json.call_factory, found)
        return module, FactoryTarget(build, lambda graph: adapt(langgraph_json.compiled(graph)))
    name, bracket, arguments = spec.partition("(")
    if bracket and arguments.strip() != ")":
        raise site.error(f'the factory "{spec}" is given arguments', f'Write it as "{name}()".')
    found = import_named(name.strip(), "target", site)
    if not bracket:
        return module_of(name), adapt(found)
    if registry.integration_for(found) or not callable(found):
        raise site.error(f'the target "{spec}" is no factory', f'Write it as "{name}".')
    return module_of(name), FactoryTarget(lambda _: found(), adapt)


def _adapt(found: Any, settings: SuiteSettings, site: Site) -> Target:
    target: Target
    if integration := registry.integration_for(found):
        target = AgentTarget(integration, found, settings.inputs, settings.stop_after)
    elif callable(found) and not isinstance(found, type):
        target = FunctionTarget(found)
    else:
        for problem in registry.problems():  # it may be an agent of that very framework
            raise EvalkitError(problem)
        what = "a class" if isinstance(found, type) else f"a {type(found).__name__}"
        hint = (
            "Name the result of its compile()."
            if hasattr(found, "compile")
            else 'Name a function, an agent, a compiled graph, or a factory as in "agent:build()".'
        )
        raise site.error(f"the target is {what}, which cannot be run", hint)
    _check_settings(settings, site, target.topology)
    return target


def _check_settings(
    settings: SuiteSettings, site: Site, topology: Topology | None = None, is_service: bool = False
) -> None:
    for key in settings.outputs.keys() - set(KEYS):
        raise site.error(f'outputs has the unknown key "{key}"', suggest(key, KEYS))
    if settings.proxy_port is not None and not is_service:
        raise site.error("proxy_port is set, but the target is not a URL", "Take the setting out.")
    if settings.recorded_tools and is_service:
        cause = "recorded_tools is set, but the target is a service, whose tools evalkit cannot hold"
        raise site.error(cause, "Take the setting out.")
    if settings.context is not None and is_service:
        raise site.error("context is set, but the target is a URL", "Put its values in each case's input.")
    if settings.stop_after is not None and topology is None:
        raise site.error("stop_after is set, but the target is not a graph", "Take the setting out.")
    edges = [source.removeprefix(NEXT) for source in settings.outputs.values() if source.startswith(NEXT)]
    for node in filter(None, [settings.stop_after, *edges]):
        if topology and node not in topology.paths():
            raise site.error(f'the graph has no node "{node}"', suggest(node, topology.paths()))
