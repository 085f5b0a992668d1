"""Agents that trace some of their tools, and run others unseen."""

import json

import pytest

AGENT = """
    import os
    from evalkit import OpenAIChatModel
    from evalkit.graph import tool

    BUG = os.environ.get("BUG")

    @tool
    def sign_in():
        return True

    @tool(name="refund")
    def pay_back(amount):
        return "paid"

    def run(text):
        if BUG != "late":
            sign_in()
        refund, _ = OpenAIChatModel("m").complete(text).tool_calls
        amount = refund.arguments["amount"]
        if text == "small" or BUG == "unguarded":
            for _ in range(2 if BUG == "twice" else 1):
                pay_back(amount * 100 if BUG == "cents" else amount)
        if BUG == "late":
            sign_in()
        return "done"
"""


@pytest.fixture
def desk(project, model):
    asked = {"refund": {"amount": 30}, "notify": {}}
    calls = [{"function": {"name": name, "arguments": json.dumps(given)}} for name, given in asked.items()]
    model.reply = lambda body: {"content": "", "tool_calls": calls}
    project.write("agent.py", AGENT)

    def accept(text, expected, settings="", suite="desk"):
        project.write("evalkit.toml", f'[suites.{suite}]\ntarget = "agent:run"\n{settings}')
        project.goldset(suite, [{"input": text, "expected": expected}])
        project.run("record", suite, code=0)
        return project.run("accept", suite, code=0)

    return accept


@pytest.mark.parametrize("bug", ["cents", "twice", "late"])
def test_a_traced_tool_counts_as_it_ran_beside_an_untraced_one(project, desk, bug):
    tools = ["sign_in", "notify", {"name": "refund", "arguments": {"amount": 30}}]
    desk("small", {"tools": tools}, 'metrics = ["tool_match:ordered"]')
    assert "fell from 1.000 to 0.000" in project.run("score", code=1, BUG=bug).out


def test_a_guard_on_a_traced_tool_is_seen_to_break(project, desk):
    assert "counts as run" not in desk("large", {"forbidden": ["refund"]}).out
    assert "fell from 1.000 to 0.000" in project.run("score", code=1, BUG="unguarded").out


def test_a_forbidden_tool_that_fails_on_the_request_alone_is_pointed_out(desk):
    assert 'The forbidden tool "notify" counts as run' in desk("large", {"forbidden": ["notify"]}).out


def test_a_guard_earns_its_point_in_a_function_that_runs_no_other_tool(project, desk):
    project.edit("agent.py", 'BUG != "late"', "False")
    assert "counts as run" not in desk("large", {"forbidden": ["refund"]}).out
    assert "fell from 1.000 to 0.000" in project.run("score", code=1, BUG="unguarded").out


def test_a_function_that_stops_running_its_traced_tools_fails(project, desk):
    project.edit("agent.py", 'BUG != "late"', "False")
    project.edit("agent.py", 'text == "small" or', 'BUG != "idle" or')
    desk("small", {"tools": ["refund", "notify"]})
    assert "fell from 1.000 to 0.000" in project.run("score", code=1, BUG="idle").out


THEIRS = "from evalkit.graph import tool\n@tool\ndef notify(): pass\n@tool\ndef log(): pass\nTOOLS = [notify]"
PLAIN = "def notify(*_): pass\n"
# A target's code, what it does once the model has asked for `notify`, and its score under `forbidden`.
TARGETS = {
    "stranger": ("", "pass", 0),
    "package": ("import shop.db", "pass", 0),
    "named": ("from shop.mail import notify", "pass", 1),
    "module": ("from shop import mail", "pass", 1),
    "listed": ("from shop.mail import TOOLS", "pass", 1),
    "indirect": ("from shop.front import run as front", "pass", 1),
    "dotted": ("import shop.mail", "shop.mail.log()", 1),
    "dotted_idle": ("import shop.mail", "pass", 1),
    "in_package": ("import store", "pass", 1),
    "late": ("", "from shop.mail import log; log()", 1),
    "wrapped": ("from evalkit.graph import tool; from own import notify; t = tool(notify)", "pass", 1),
    "handler": ("from shop.mail import notify; T = {'notify': lambda: 'denied'}", "T['notify']()", 1),
    "idle": (PLAIN + "from shop import mail", "pass", 1),
    "plain": (PLAIN + "from shop import mail", "notify()", 0),
    "shadowed": ("from shop.mail import notify\n" + PLAIN, "notify()", 0),
    "method": ("from shop.mail import notify\nclass Own:\n    " + PLAIN, "Own().notify()", 0),
    "table": ("from shop import mail; T = {'notify': lambda: 'sent'}", "T['notify']()", 0),
    "awaited": ("import asyncio; from shop import mail\nasync " + PLAIN, "asyncio.run(notify())", 0),
    "nested": (
        f"from shop import mail\ndef make():\n    {PLAIN}    return notify",
        "mail.log(); make()()",
        0,
    ),
    "built": (f"from evalkit.graph import tool\ndef make():\n    @tool\n    {PLAIN}make()", "pass", 1),
    "elsewhere": ("import own; from shop.mail import notify", "own.notify()", 0),
    "imported_late": ("from shop import mail", "import own_late; own_late.notify()", 0),
}


def test_a_tool_vouches_only_for_its_own_targets_and_never_for_a_namesake_in_any_order(project, desk):
    front = "from . import mail\ndef run(text): return text"
    for path, code in {"shop/mail": THEIRS, "shop/front": front, "shop/db": "", "own": PLAIN}.items():
        project.write(f"{path}.py", code)
    project.write("own_late.py", PLAIN)
    project.write("store/__init__.py", "from . import mail")
    project.write("store/mail.py", THEIRS)
    for name, (code, then, _) in TARGETS.items():
        run = f"def run(text):\n    OpenAIChatModel('m').complete(text)\n    {then}\n    return text"
        project.write(f"{name}.py", f"from evalkit import OpenAIChatModel\n{code}\n{run}")
        project.goldset(name, [{"input": "hi", "expected": {"forbidden": ["notify"]}}])
    for command, names in (("record", [*TARGETS]), ("score", [*reversed(TARGETS)])):
        project.write("evalkit.toml", "".join(f'[suites.{each}]\ntarget = "{each}:run"\n' for each in names))
        suites = project.run(command, *names, "--json", code=0).json["suites"]
        scores = [(each["name"], each["metrics"]["forbidden_avoided"]["value"]) for each in suites]
        assert scores == [(name, TARGETS[name][2]) for name in names]


def test_a_guard_is_seen_to_break_on_a_tool_that_is_imported_behind_it(project, desk):
    project.write("mail.py", THEIRS)
    project.edit(
        "agent.py", 'return "done"', 'if BUG:\n        import mail; mail.notify()\n    return "done"'
    )
    desk("large", {"forbidden": ["notify"]})
    assert '"notify" ran where it did not before' in project.run("score", code=1, BUG="sends").out


def test_such_a_guard_is_seen_to_break_though_a_later_turn_may_run_the_tool(project, desk):
    project.write("mail.py", THEIRS)
    sends = 'if BUG or "yes" in str(text):\n        import mail; mail.notify()\n    return "done"'
    project.edit("agent.py", 'return "done"', sends)
    project.write("evalkit.toml", '[suites.desk]\ntarget = "agent:run"')
    turns = [{"input": "large", "expected": {"forbidden": ["notify"]}}, {"input": "yes"}]
    project.goldset("desk", [{"turns": turns}])
    for command in ("record", "accept", "score"):
        project.run(command, code=0)
    assert '"notify" ran where it did not before' in project.run("score", code=1, BUG="sends").out


def test_a_graph_that_no_module_holds_has_the_tools_of_its_nodes(project, desk):
    project.goldset("desk", [{"input": "large", "expected": {"forbidden": ["refund"]}}])
    project.write(
        "check.py",
        """
        import os, agent, evalkit
        from evalkit.graph import START, StateGraph
        def build(node):
            return StateGraph(dict).add_node("serve", node).add_edge(START, "serve").compile()
        for agent.BUG in ("", "unguarded"):
            [suite] = evalkit.record(target=build(agent.serve)).to_json()["suites"]
            print(suite["metrics"]["forbidden_avoided"]["value"])
        """,
    )
    project.edit("agent.py", 'BUG != "late"', "False")
    project.edit(
        "agent.py", "def run(", 'def serve(state):\n    return {"answer": run(state["input"])}\ndef run('
    )
    assert project.forked("check.py", preload="openai").out.split()[-2:] == ["1.0", "0.0"]
