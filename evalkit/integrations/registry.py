"""Loads each integration when its framework is imported."""

from collections.abc import Callable
from functools import cache, partial
from pkgutil import resolve_name
from types import ModuleType

from evalkit.core.errors import EvalkitError, describe
from evalkit.core.plugins import load_plugin, plugin_names
from evalkit.integrations.base import HooksMoved, Integration
from evalkit.transports.imports import when_imported

GROUP = "evalkit.integrations"
# By the module whose import activates each. A plug-in's entry point is named after that module too.
_BUILT_IN = {
    "agents": "openai_agents:OpenAIAgents",
    "evalkit.graph": "graph:Graph",
    "google.adk": "adk:ADK",
    "langchain_core.tools.base": "langchain:LangChain",
    "langchain_core.retrievers": "langchain_retrievers:Retrievers",
    "langgraph.pregel": "langgraph:LangGraph",
    "opentelemetry.trace": "opentelemetry:Api",
    "opentelemetry.sdk.trace": "opentelemetry:Sdk",
    "smolagents.agents": "smolagents:Smolagents",
    "mcp.client.sse": "mcp:Sse",
    "mcp.client.stdio": "mcp:Stdio",
    "mcp.client.streamable_http": "mcp:StreamableHttp",
    "pydantic_ai": "pydantic_ai:PydanticAI",
}

_active: dict[str, Integration] = {}
_packages: set[str] = set()  # of the active integrations' frameworks
_problems: dict[str, str] = {}


@cache
def install() -> None:
    """Once for the process, since an agent that is built at import outlives any one suite."""
    for module, name in _BUILT_IN.items():
        when_imported(module, partial(_activate, name, partial(_built_in, name)))
    for module in plugin_names(GROUP):
        when_imported(module, partial(_activate, module, partial(load_plugin, GROUP, module, Integration)))


def integration_for(agent: object) -> Integration | None:
    return next((each for each in list(_active.values()) if each.recognises(agent)), None)


def is_agent(value: object) -> bool:
    """It may be asked of any variable, so it leaves alone what no framework made, such as a lazy proxy."""
    packages = (str(kind.__module__).partition(".")[0] for kind in type(value).__mro__)
    return not _packages.isdisjoint(packages) and integration_for(value) is not None


def problems() -> list[str]:
    """Why a framework that is in use cannot be traced. Its empty trace would avoid all that is forbidden."""
    return sorted(_problems.values())


def _built_in(name: str) -> Integration:
    integration: Integration = resolve_name(f"{GROUP}.{name}")()
    return integration


def _activate(name: str, load: Callable[[], Integration], framework: ModuleType) -> None:
    """Nothing is raised, since this runs inside the agent's `import`, which the agent may guard."""
    package = framework.__name__.partition(".")[0]
    try:
        integration = load()
        integration.install()
    except EvalkitError as error:
        _problems[name] = str(error)
    except Exception as error:
        _problems[name] = str(HooksMoved(package, describe(error)))
    else:
        _active[name] = integration
        _packages.add(package)
