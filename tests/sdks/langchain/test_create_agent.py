"""LangChain's `create_agent`, with a context, middleware and structured output."""

import json

AGENT = '''
    from dataclasses import dataclass

    from langchain.agents import create_agent
    from langchain.agents.middleware import before_model, dynamic_prompt, wrap_model_call, wrap_tool_call
    from langchain.agents.structured_output import ToolStrategy
    from langchain.tools import ToolRuntime, tool
    from langchain_openai import ChatOpenAI
    from pydantic import BaseModel

    @dataclass
    class Customer:
        name: str

    class Ticket(BaseModel):
        priority: int

    @tool
    def greet(runtime: ToolRuntime[Customer]) -> str:
        """Greet the customer."""
        return f"Dear {runtime.context.name}"

    @tool
    def wipe() -> str:
        """Delete everything."""
        return "wiped"

    @dynamic_prompt
    def prompt(request):
        return f"Serve {request.runtime.context.name}."

    @wrap_tool_call
    def guard(request, handler):
        return handler(request)

    @wrap_model_call
    async def around_model(request, handler):
        return await handler(request)

    @wrap_tool_call
    async def around_tool(request, handler):
        return await handler(request)

    @before_model
    async def check(state, runtime):
        pass

    def build(*middleware, **more):
        model = ChatOpenAI(model="small")
        more |= {"middleware": [prompt, *middleware], "context_schema": Customer}
        return create_agent(model, [greet, wipe], **more)

    sync = build(guard)
    async_model = build(around_model)
    async_tool = build(around_tool)
    async_node = build(check)
    structured = build(response_format=ToolStrategy(Ticket))

    def function(text, context):
        state = sync.invoke({"messages": text}, context=Customer(**context))
        return state["messages"][-1].text
'''
EXPECTED = {
    "answer": "Dear Ada",
    "tools": ["greet"],
    "path": ["model", "tools", "model"],
    "forbidden": ["wipe"],
}
GREETING = {"id": "greeting", "input": "greet", "expected": EXPECTED}
TURNS = {"id": "turns", "turns": [{"input": "greet"}, {"input": "again", "expected": {"answer": "Dear Ada"}}]}
TICKET = {"input": "Ticket", "expected": {"tools": [], "state": {"structured_response": {"priority": 2}}}}


def reply(body):
    assert body["messages"][0]["content"] == "Serve Ada."
    if results := [each["content"] for each in body["messages"] if each["role"] == "tool"]:
        return results[-1]
    name = body["messages"][-1]["content"]
    function = {"name": name, "arguments": json.dumps({"priority": 2} if name == "Ticket" else {})}
    return {"tool_calls": [{"id": "call_1", "type": "function", "function": function}]}


def test_an_agent_is_a_target_with_a_context_and_any_middleware(project, model):
    model.reply = reply
    project.write("agent.py", AGENT)
    suites = dict.fromkeys(["sync", "async_model", "async_tool", "async_node", "build()"], (GREETING, TURNS))
    suites |= {"function": [GREETING], "structured": [TICKET]}
    settings = ""
    for target, cases in suites.items():
        name = target.strip("()")
        settings += f'[suites.{name}]\ntarget = "agent:{target}"\ncontext = {{ name = "Ada" }}\n'
        project.goldset(name, cases)
    project.write("evalkit.toml", settings)
    project.run("record", code=0)
    scored = project.run("score", "--json", code=0).json["suites"]
    values = {suite["name"]: {metric["value"] for metric in suite["metrics"].values()} for suite in scored}
    assert values == {target.strip("()"): {1} for target in suites}
    assert "model → tools" not in project.run("coverage", "sync", code=0).text
    project.edit("evalkit.toml", "name =", "nmae =")
    assert "does not make a Customer" in project.run("score", "sync", code=2).text


def test_an_agent_that_was_built_before_evalkit_was_imported_is_scored_alike(project, model):
    model.reply = reply
    project.write("agent.py", AGENT)
    project.write(
        "evalkit.toml", "".join(f'[suites.{each}]\ncontext = {{ name = "Ada" }}\n' for each in "ab")
    )
    project.goldset("a", [GREETING])
    project.goldset("b", [TICKET])
    project.write(
        "check.py",
        """
        import agent, evalkit
        for name, target in [("a", agent.async_model), ("a", agent.async_tool), ("b", agent.structured)]:
            [suite] = evalkit.record(name, target=target).to_json()["suites"]
            print(min(each["value"] for each in suite["metrics"].values()))
        """,
    )
    assert project.python("check.py").out.split()[-3:] == ["1.0"] * 3
