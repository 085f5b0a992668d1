"""Cases with `user`."""

import json
import shutil

import pytest
from openpyxl import load_workbook

from tests.fake_model import FakeModel, completion
from tests.project import REPOSITORY, Project
from tests.scripted_user import SETTINGS, seen_by_user, simulated, with_user

pytestmark = pytest.mark.in_process


SHOP = """
    from evalkit import ModelError, OpenAIChatModel
    from evalkit.graph import END, START, StateGraph, pause, tool

    model = OpenAIChatModel("clerk")

    @tool
    def stock(item):
        return "plenty"

    @tool
    def order(item, colour):
        return "sent"

    @tool
    def refund():
        return "paid"

    def hear(state):
        return {"heard": model.complete(state["input"]).text}

    def look(state):
        return {"item": state["heard"], "answer": f"We have {stock(state['heard'])}. Which colour?"}

    def sell(state):
        if pause(f"Order a {state['heard']} one?") != "yes":
            return {"answer": "Dropped."}
        order(state["item"], state["heard"])
        return {"answer": "It is ordered."}

    def choose(state):
        return "sell" if "item" in state else "look"

    def build():
        builder = StateGraph(dict)
        for node in (hear, look, sell):
            builder.add_node(node.__name__, node)
        builder.add_edge(START, "hear")
        builder.add_conditional_edges("hear", choose, ["look", "sell"])
        builder.add_edge("look", END)
        builder.add_edge("sell", END)
        return builder.compile()

    graph = build()
"""
ORDER = {"name": "order", "arguments": {"item": "lamp", "colour": "red"}}
LABELS = {
    "path": ["hear", "look", "hear", "sell", "sell"],
    "tools": ["stock", ORDER],
    "contains": ["plenty", "ordered"],
    "answer": "ordered",
}
BUY = simulated("buy", "lamp", "red | yes => ordered", **LABELS)
STUCK = simulated("stuck", "desk", "blue | no => ordered", 3, forbidden=["order", "refund"])
METRICS = (
    '["path_match:exact", "tool_match:ordered", "contains", "answer_match", "forbidden_avoided", "goal_met"'
)


def echo(body):
    return body["messages"][-1]["content"]


def values(suite):
    return {name: figure["value"] for name, figure in suite["metrics"].items()}


def baseline(project, name="s"):
    return {
        row["id"]: row
        for row in map(json.loads, project.read(f"reports/baselines/{name}.jsonl").splitlines())
    }


def configure(project, target="agent:graph", more=""):
    project.write("evalkit.toml", f'{SETTINGS}[suites.s]\ntarget = "{target}"\n{more}')


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("shop"))
    project.write("agent.py", SHOP)
    project.goldset("s", [BUY, STUCK])
    configure(project, more=f'metrics = {METRICS}, "tokens", "model_calls"]\n')
    with FakeModel() as model:
        model.reply = with_user(echo)
        project.run("record", code=0, OPENAI_BASE_URL=model.url)
    project.run("accept", code=0)
    return project


@pytest.fixture
def shop(recorded, project, model):
    shutil.copytree(recorded.root, project.root, dirs_exist_ok=True)
    model.reply = with_user(echo)
    return project


def test_it_replays_to_its_end_and_the_labels_cover_the_conversation(shop, model):
    suite = shop.run("score", "--json", code=0).suite
    assert model.requests == []
    assert suite["endings"] == {"buy": "goal met", "stuck": "out of turns"}
    assert suite["wrong_turns"] == {"buy": None, "stuck": 3}
    scores = values(suite)
    # The agent made two calls in each case, and the user three.
    assert [scores.pop(name) for name in ("goal_met", "model_calls", "tokens")] == [0.5, 2, 24]
    assert set(scores.values()) == {1}
    assert (suite["usage"]["(user)"]["calls"], suite["calls"]["replayed"]) == (6, 10)
    line = baseline(shop)["buy"]
    assert [turn["user"] for turn in line["output"]] == ["lamp", "red", "yes"]
    assert (line["ending"], line["spent"]["tokens"], line["calls"]) == ("goal met", 24, {"hear": ["chat"]})


def test_show_reports_and_review_have_the_conversation_and_its_ending(shop):
    assert "1 of 2 simulated users met the goal; out of turns: stuck" in shop.run("score", code=0).out
    shown = " ".join(shop.run("show", "s", "stuck", code=0).out.split())
    assert all(text in shown for text in ("blue | no => ordered", "turn 3 input no", "ending: out of turns"))
    shop.run("review", "s", "--output", "review.html", code=0)
    page = shop.read("review.html")
    assert all(text in page for text in ("agent: Order a red one?", "user: yes", "out of turns"))


def test_a_regression_that_shows_in_the_last_turn_is_blamed_on_the_first(shop):
    shop.edit("agent.py", '{"item": state["heard"],', '{"item": "sofa",')
    [loss] = shop.run("score", "--json", code=1).suite["regressions"]
    assert (loss["case"], loss["metric"], loss["node"]) == ("buy", "tool_match:ordered", "look")


def test_a_changed_answer_is_a_miss_and_record_asks_only_from_there(shop, model):
    shop.edit("agent.py", "It is ordered.", "Done, ordered.")
    finished = shop.run("score", "--json", code=2)
    assert finished.suite["regressions"] == []
    assert "s/buy: the simulated user made a call" in finished.json["reasons"][0]
    assert "evalkit record" in finished.json["reasons"][0]
    shop.run("record", code=0)
    assert len(model.requests) == 1
    shop.run("score", code=0)


def test_a_forbidden_tool_in_the_first_turn_fails_even_if_the_user_then_misses(shop):
    shop.edit("agent.py", "Which colour?", "I {refund()}. Which colour?")
    assert 'the forbidden "refund" ran where it did not before: stuck' in shop.run("score").out
    shop.run("record", code=0)
    assert shop.run("score", "--json", code=1).suite["metrics"]["forbidden_avoided"]["value"] == 0


def test_a_goal_that_is_no_longer_met_fails(shop):
    shop.edit("agent.py", 'return {"answer": "It is ordered."}', 'return {"answer": "Hm."}')
    shop.run("record", code=0)
    suite = shop.run("score", "--json", code=1).suite
    assert ("buy", "goal_met") in [(loss["case"], loss["metric"]) for loss in suite["regressions"]]


def test_a_crash_gets_no_label_right(shop):
    shop.edit("agent.py", 'order(state["item"], state["heard"])', "1 / 0")
    suite = shop.run("score", "--json", code=1).suite
    assert ("buy" in suite["crashed"], "buy" in suite["endings"], suite["wrong_turns"]["buy"]) == (
        True,
        False,
        3,
    )
    assert values(suite)["contains"] == values(suite)["goal_met"] == 0


def test_the_users_calls_are_no_evidence_that_the_agent_calls_a_model(shop):
    shop.edit("agent.py", 'model.complete(state["input"]).text', 'state["input"]')
    assert "made model calls in the baseline, and makes none now" in shop.run("score", code=2).out


def test_another_model_needs_accept_and_another_address_does_not(shop, model):
    shop.edit("evalkit.toml", '"actor"', f'"actor"\nbase_url = "{model.url}"')
    shop.run("score", code=0)
    shop.edit("evalkit.toml", '[user]\nmodel = "actor"', '[judge]\nmodel = "understudy"')
    shop.run("record", code=0)
    assert {body["model"] for body in model.requests} == {"understudy"}
    assert "the simulated user's model, sampling or prompt changed" in shop.run("score", code=2).out
    shop.edit("evalkit.toml", "[judge]", "[embeddings]")
    assert "Add a [user] table" in shop.run("score", code=2).text


@pytest.mark.in_process(False)
def test_prune_matrix_and_stress_leave_the_user_alone(shop, model):
    files = shop.files()
    shop.run("prune", "--delete", code=0)
    assert shop.files() == files
    shop.write("evalkit.toml", shop.read("evalkit.toml") + '[suites.s.variants.other]\nmodel = "big"\n')
    [variant] = shop.run("matrix", "s", "--record", "--json", code=0).json["variants"][-1:]
    assert ({body["model"] for body in model.requests}, variant["name"]) == ({"big"}, "other")
    shop.edit(
        "agent.py", "def hear(state):", "def hear(state):\n    return careful(state)\ndef unguarded(state):"
    )
    careful = """
def careful(state):
    try:
        return unguarded(state)
    except ModelError:
        return {"heard": refund() if "item" in state else "lamp"}
"""
    shop.write("agent.py", shop.read("agent.py") + careful)
    found = shop.run("stress", "s", code=1).out  # only a fault in the second turn shows it
    assert ('"refund" ran' in found, "(user)" in found, "ModelError" in found) == (True, False, False)


def test_a_reply_that_cannot_be_read_is_invalid_whatever_may_go_unscored(shop, model):
    said = {"reason": "r", "goal_met": True, "message": ""}
    replies = {
        "prose": ("The goal is met.", "not one JSON object"),
        "cut": ((200, {}, completion(json.dumps(said), finish_reason="length")), "raise user.max_tokens"),
        "refused": ({"content": None, "refusal": "No."}, "refused"),
        "text": (json.dumps(said | {"goal_met": "false"}), "gives neither"),
        "silent": (json.dumps(said | {"goal_met": False}), "gives neither"),
    }
    model.reply = lambda body: replies[seen["goal"]][0] if (seen := seen_by_user(body)) else echo(body)
    shop.goldset("s", [simulated(goal, "lamp", goal, forbidden=["order"]) for goal in replies])
    configure(shop, more="gate = { max_unscored = 1.0 }")
    (shop.root / "reports/baselines/s.jsonl").unlink()
    shop.run("record", code=2)
    reasons = shop.run("score", "--json", code=2).json["reasons"]
    for goal, (_, cause) in replies.items():
        assert any(f"s/{goal}: the conversation stopped after turn 1" in r and cause in r for r in reasons)
    shop.run("accept", code=2)


def test_trials_may_differ_in_length(shop, model):
    answers = iter(["no", "red", "yes", "yes"])

    def reply(body):
        seen = seen_by_user(body)
        if seen and len(seen["conversation"]) > 2 and "ordered" not in seen["conversation"][-1]["assistant"]:
            return json.dumps({"goal_met": False, "message": next(answers)})
        return with_user(echo)(body)

    model.reply = reply
    shop.goldset("s", [simulated("buy", "lamp", "red => ordered", tools=["stock", ORDER])])
    configure(shop, more="repeat = 2")
    shop.run("record", "--all", code=0)
    shop.run("accept", code=0)
    assert values(shop.run("score", "--json", code=0).suite) == {"tool_match": 1, "goal_met": 1}
    shown = shop.run("show", "s", "buy", code=0).out
    assert ("trial 1, turn 5" in shown, "trial 2, turn 3" in shown, "trial 2, turn 4" in shown) == (
        True,
        True,
        False,
    )


TARGETS = """
    import operator
    from typing import Annotated, TypedDict

    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import MessagesState, StateGraph
    from langgraph.types import interrupt

    from evalkit import graph as own

    @own.tool
    def price():
        raise AssertionError("the case gives its result")

    def plain(text, history):
        return " ".join([*(turn["input"] for turn in history), text]) + f" costs {price()}"

    async def awaited(text, history):
        return plain(text, history)

    def chat(messages):
        assert [each["role"] for each in messages][:2] == ["system", "user"]
        return " ".join(each["content"] for each in messages if each["role"] == "user") + f" costs {price()}"

    def form(given, history):
        assert given["shop"] == 7
        return plain(given["text"], [{"input": turn["input"]["text"]} for turn in history])

    def talk(state):
        said = " ".join(each.content for each in state["messages"] if each.type == "human")
        return {"messages": [("assistant", f"{said} costs {price()}")]}

    def build(**options):
        return StateGraph(MessagesState).add_node(talk).set_entry_point("talk").compile(**options)

    bare, saved = build(), build(checkpointer=InMemorySaver())

    class State(TypedDict, total=False):
        input: str
        heard: Annotated[list, operator.add]
        answer: str

    def asking(kind, ask):
        builder = kind(State)
        builder.add_node("first", lambda state: {"heard": ["colour " + ask("Colour?")]})
        builder.add_node("second", lambda state: {"heard": ["size " + ask("Size?")]})
        builder.add_node("end", lambda state: {"answer": f"{sorted(state['heard'])} costs {price()}"})
        for node in ("first", "second"):
            builder.add_edge(own.START, node)
            builder.add_edge(node, "end")
        builder.add_edge("end", own.END)
        return builder.compile()

    interrupting, pausing = asking(StateGraph, interrupt), asking(own.StateGraph, own.pause)

    def mute(text):
        return {"route": "chat"}
"""


def test_every_kind_of_target(project, model):
    model.reply = with_user(echo)
    project.write("agent.py", TARGETS)
    messages = [{"role": "system", "content": "a secret"}, {"role": "user", "content": "a"}]
    openings = dict.fromkeys(["plain", "awaited", "bare", "saved", "build()", "interrupting", "pausing"], "a")
    openings |= {"chat": messages, "form": {"shop": 7, "text": "a"}}
    tables = []
    for target, opening in [*openings.items(), ("saved", {"messages": messages})]:
        asks = target.endswith("ing")
        goal = f"b | c => {'size c' if asks else 'a b c costs 9'}"
        answer = "'colour b', 'size c'] costs 9" if asks else "a b c costs 9"
        row = simulated("c", opening, goal, answer=answer, tools=["price"] * (1 if asks else 3))
        project.goldset(f"s{len(tables)}", [row | {"tool_results": [{"name": "price", "result": 9}]}])
        tables.append(f'[suites.s{len(tables)}]\ntarget = "agent:{target}"\n')
    project.write("evalkit.toml", SETTINGS + "".join(tables))
    suites = project.run("record", "--json", code=0).json["suites"]
    assert [values(suite) for suite in suites] == [{"tool_match": 1, "answer_match": 1, "goal_met": 1}] * 10
    assert "a secret" not in json.dumps(model.requests)
    project.goldset("mute", [simulated("c", "a", "b => c")])
    finished = project.run("score", "goldsets/mute.jsonl", "--target", "agent:mute", code=2)
    assert 'no "answer" for the simulated user to read' in " ".join(finished.out.split())


def test_judges_see_the_turns_so_far_and_no_turn_hides_behind_the_others(project, model):
    def verdict(body):
        return json.dumps({"reason": "r", "verdict": "no" if '"answer": "A"' in echo(body) else "yes"})

    model.reply = with_user(verdict)
    project.write("agent.py", "def run(text):\n    return text.upper()")
    scripted = {"id": "scripted", "turns": [{"input": "x"}, {"input": "y", "expected": {"rubric": "Kind?"}}]}
    project.goldset(
        "s", [scripted, simulated("played", "a", "b | c => C", rubric="Brief?", not_contains="A")]
    )
    more = 'metrics = ["judge:format", "rubric", "not_contains"]\njudge = { model = "j" }'
    configure(project, "agent:run", more)
    project.run("record", code=0)
    asked = [echo(body).split("\n") for body in model.requests if body["model"] == "j"]
    questions = {
        (json.loads(data)["answer"], rubric[:4]): json.loads(data)["question"] for data, rubric in asked
    }
    so_far = [{"user": "a", "assistant": "A"}, {"user": "b", "assistant": "B"}]
    assert questions["C", "Brie"] == questions["C", "Is t"] == {"conversation_so_far": so_far, "user": "c"}
    assert questions["Y", "Kind"] == {"conversation_so_far": [{"user": "x", "assistant": "X"}], "user": "y"}
    assert (questions["A", "Is t"], questions["X", "Is t"], len(questions)) == ("a", "x", 7)
    project.run("accept", code=0)
    assert baseline(project)["played"]["scores"] == {"judge:format": 0, "not_contains": 0, "rubric": 1}


def test_only_a_new_message_from_the_user_lets_a_gain_offset_a_loss(project, model):
    model.reply = with_user(echo)
    project.write(
        "agent.py", "def run(text):\n    return {'answer': text, 'route': 'b' if text == 'b!' else 'c'}"
    )
    project.goldset("s", [simulated(case, "a", f"{case}! => !", route="b") for case in "bc"])
    configure(project, "agent:run", 'metrics = ["routing_accuracy"]')
    project.run("record", code=0)
    project.run("accept", code=0)
    project.edit("agent.py", "==", "!=")
    assert "no fresh reply" in project.run("score", code=1).out
    project.edit("agent.py", "!=", "==")
    model.reply = lambda body: with_user(echo)(body).translate(str.maketrans("bc", "cb"))
    project.run("record", "--all", code=0)
    assert len(project.run("score", "--json", code=0).suite["regressions"]) == 1


@pytest.mark.in_process(False)
def test_a_key_that_the_user_is_given_reaches_no_file_and_replays(project, model):
    key = "sk-proj-" + "Ab3dE9" * 8
    model.reply = with_user(echo)
    project.write(
        "agent.py", f"def run(text):\n    return 'Welcome' if text.endswith('{key}') else 'Your key?'"
    )
    project.goldset("s", [simulated("c", "Hi", f"It is {key} => Welcome")])
    configure(project, "agent:run")
    project.run("record", code=0)
    assert values(project.run("accept", "--json", code=0).suite) == {"goal_met": 1}
    assert key not in project.run("show", "s", "c", code=0).text
    assert [name for name, text in project.files().items() if key.encode() in text and "." in name] == [
        name for name in project.files() if name in ("agent.py", "goldsets/s.jsonl")
    ]


@pytest.mark.in_process(False)
def test_a_credential_in_an_answer_is_hidden_however_the_users_prompt_escapes_it(project, model):
    model.reply = with_user(echo)
    project.env["SHOP_PASSWORD"] = 'Tr0ub<4"dor77'
    answers = {
        "text": "os.environ['SHOP_PASSWORD']",
        "data": "{'yours': os.environ['SHOP_PASSWORD']}",
        "bearer": r"'Send:\nBearer ' + 'aB3dE9' * 4",
        "card": r"'Your card:\n' + '4111' * 4",
    }
    listed = ", ".join(f"{case!r}: {code}" for case, code in answers.items())
    project.write("agent.py", f"import os\ndef run(text):\n    return {{'answer': {{{listed}}}[text]}}")
    project.goldset("s", [simulated(case, case, "b => z", 1) for case in answers])
    configure(project, "agent:run", r"redact = ['\b\d{16}\b']")
    project.run("record", code=0)
    project.run("accept", code=0)
    parts = (b"dor77", b"aB3dE9" * 4, b"4111" * 4)
    assert [name for name, text in project.files().items() if any(map(text.__contains__, parts))] == []


def test_at_a_pause_the_judge_grades_the_question(shop, model):
    def reply(body):
        if body["model"] != "j":
            return echo(body)
        judged.append(json.loads(echo(body).split("\n")[0])["answer"])
        return json.dumps({"reason": "r", "verdict": "yes"})

    judged, model.reply = [], with_user(reply)
    shop.goldset("s", [BUY, simulated("paused", "lamp", "red => ordered", 2)])
    configure(shop, more='metrics = ["judge:format"]\njudge = { model = "j" }')
    shop.run("review", "s", "--output", "review.html", "--record", code=0)
    assert (judged.count("Order a red one?"), len(judged)) == (2, 5)
    shop.edit("agent.py", "f\"Order a {state['heard']} one?\"", '{"approve": "order"}')
    shop.run("record", code=0)
    shop.run("accept", code=0)
    # Data is not graded, but a conversation that ends there has no answer.
    assert [row["scores"]["judge:format"] for row in baseline(shop).values()] == [1, 0]


def test_the_baseline_shows_the_worst_trial_and_not_the_shortest(shop, model):
    def reply(body):
        text = with_user(echo)(body)
        return text.replace('"yes"', '"no"') if '"yes"' in text and next(refusals, False) else text

    refusals, model.reply = iter([True] * 3), reply
    shop.goldset("s", [simulated("buy", "lamp", "red | yes => ordered", forbidden=["refund"])])
    configure(shop, more="repeat = 2")
    shop.run("record", "--all", code=0)
    shop.run("accept", code=0)
    line = baseline(shop)["buy"]
    assert (line["scores"]["goal_met"], len(line["output"])) == (0.5, 5)


def test_a_forbidden_tool_in_the_first_turn_shows_in_the_review_and_the_outputs(shop):
    shop.goldset("s", [simulated("buy", "lamp", "red | yes => ordered", forbidden=["stock"])])
    configure(shop)
    shop.run("review", "s", "--output", "review.xlsx", code=0)
    cells = [cell for row in load_workbook(shop.root / "review.xlsx").active.values for cell in row]
    assert "forbidden_avoided: fail\ngoal_met: pass" in cells
    shop.run("score", "--save-outputs", "goldsets/logged.jsonl")
    row = json.loads(shop.read("goldsets/logged.jsonl"))
    assert [call["name"] for [call] in row["output"]["tools"]] == ["stock", "order"]


@pytest.mark.in_process(False)
def test_a_turn_that_hangs_is_a_crash(project, model):
    model.reply = with_user(echo)
    project.write("agent.py", "def run(text):\n    while text == 'b':\n        pass\n    return text")
    project.goldset("s", [simulated("c", "a", "b => z"), simulated("d", "a", "z => z")])
    configure(project, "agent:run", "timeout = 30")
    project.edit("agent.py", "while", "if")
    project.run("record", code=0)
    project.edit("agent.py", "if", "while")
    suite = project.run("score", "--json", "--timeout", 0.5, code=1).suite
    assert (suite["wrong_turns"], values(suite)) == ({"c": 2, "d": None}, {"goal_met": 0.5})


@pytest.mark.in_process(False)
def test_the_example_replays_as_the_docs_show(project):
    shutil.copytree(REPOSITORY / "examples/simulated-user", project.root, dirs_exist_ok=True)
    page = (REPOSITORY / "docs/simulated-user.md").read_text(encoding="utf-8")
    assert project.run("score", code=0, CI="true").out.startswith(page.split("```text\n")[1].split("```")[0])
    assert page.split("```json\n")[1].split("```")[0] in project.read("goldsets/booking.jsonl")
