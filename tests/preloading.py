"""What each kind of fork server loads, and builds ahead, so that its forks need not."""

import inspect
import pkgutil
import re
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec

from tests.fake_model import FakeModel

# These would bring a large library that few commands need, or would run something.
_NOT_PLAIN = re.compile(
    r"evalkit\.(__main__|starter|pytest_plugin|testing|strategies|stress\.combinations|runner\.cluster|cli\.watch"
    r"|replay\.vcr|goldset\.sheet_edits|.*\.(workbook|redis)|transports\.(aiohttp|dspy|urllib3)"
    r"|integrations\.(?!base|graph|registry))"
)
_SDKS = (
    *("anthropic.resources", "aiohttp", "langgraph.prebuilt", "langchain_openai", "agents"),
    *("langchain.agents", "pydantic_ai.models.openai", "google.adk.runners", "google.adk.models.google_llm"),
)


def preload(kind):
    {"plain": plain, "pytest": pytest, "openai": openai, "sdks": sdks}[kind]()
    for name in [name for name in sys.modules if name.partition(".")[0] == "tests"]:
        del sys.modules[name]  # a project may have tests of its own


def load(*modules):
    """Those of them that are installed."""
    for name in modules:
        with suppress(ModuleNotFoundError):
            import_module(name)


def load_plain(package):
    for each in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
        if not _NOT_PLAIN.match(each.name):
            (load_plain if each.ispkg else load)(each.name)


def plain():
    load_plain("evalkit")
    load("numpy.random", "genai_prices.data", "_strptime", "regex", "tqdm", "multiprocessing.synchronize")
    load(*(f"encodings.{name}" for name in ("ascii", "idna", "unicode_escape", "utf_8_sig")))
    load("snowballstemmer")
    compile_templates()
    build_validators()
    read_entry_points()


def pytest():
    plain()
    load("pytest", *(f"_pytest.{name}" for name in import_module("_pytest.config").default_plugins))
    load("execnet.gateway_io", "filelock", "pdb", "evalkit.testing.collection", "evalkit.testing.results")
    load("evalkit.testing.other_projects", "faulthandler", "readline", "_pytest._code.source")


def openai():
    plain()
    load("evalkit.stress.combinations")
    load("httpx", "httpcore", "requests", "evalkit.transports.urllib3", "anyio._backends._asyncio")
    warm_openai()


def sdks():
    openai()
    load(*_SDKS, "psycopg")
    load(*(f"evalkit.integrations.{name}" for name in ("langchain", "langgraph", "opentelemetry")))
    load("evalkit.transports.aiohttp")
    warm_langchain()
    # A command does this before any framework is imported. After that, it means a search of every module.
    import_module("evalkit.integrations.registry").install()


def warm_openai():
    load("tqdm", "multiprocessing.synchronize", "netrc", "hypothesis.strategies")
    with FakeModel() as model, import_module("openai").OpenAI(base_url=model.url, api_key="none") as client:
        call = {"id": "1", "type": "function", "function": {"name": "greet", "arguments": "{}"}}
        tool = {"name": "greet", "description": "hello", "parameters": {"properties": {}}}
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hello"}]
        for reply in ("hello", {"tool_calls": [call]}):
            model.reply = lambda body, reply=reply: reply
            tools = [{"type": "function", "function": tool}]
            client.chat.completions.create(model="small", messages=messages, tools=tools).model_dump()
        client.embeddings.create(model="small", input="hello")


def warm_langchain():
    """No agent's tools are built here, as they would stay registered."""
    if find_spec("langchain_openai"):
        with FakeModel() as model, import_module("httpx").Client() as own:
            place = {"base_url": model.url, "api_key": "none", "http_client": own}
            chat = import_module("langchain_openai").ChatOpenAI(model="small", **place)
            builder = import_module("langgraph.graph").StateGraph(dict)
            builder.add_node("ask", lambda state: {"reply": chat.invoke("hello")})
            builder.set_entry_point("ask").compile().invoke({})


def compile_templates():
    templates = import_module("evalkit.report.html.blocks").environment()
    for name in templates.list_templates(extensions=["html"]):
        templates.get_template(name)


def read_entry_points():
    import_module("evalkit.core.plugins").plugin_names("evalkit.providers")


def build_validators():
    base = import_module("pydantic").BaseModel
    for name, module in list(sys.modules.items()):
        for each in list(vars(module).values()) if name.startswith("evalkit.") else ():
            if inspect.isclass(each) and base in each.__mro__[1:]:
                each.model_rebuild(raise_errors=False)
