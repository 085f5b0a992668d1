import shlex

import pytest

PARSING = ["--allow", "ValueError", "--allow", "LookupError", "--allow", "TypeError"]


def test_each_weakness_is_reported_once_with_its_line_and_a_command(desk):
    before = desk.files()
    suite = desk.run("stress", "--json", code=1).suite
    found = {(each["exception"], each["line"]) for each in suite["findings"]}
    assert len(found) == len(suite["findings"])
    assert found == {
        ("ModelError", "agent.py:10"),
        ("TypeError", None),  # a null route, which it returns as it is
        *((name, "agent.py:16") for name in ("JSONDecodeError", "TypeError", "KeyError")),
    }
    outage = suite["findings"][0]
    assert (outage["case"], outage["faults"]) == ("refund", ["server_error@chat#1"])
    assert {"rate_limit", "timeout", "dropped"} < set(outage["fault_kinds"])
    assert {"node": None, "kind": "timeout", "tried": 1, "survived": 0} in suite["survival"]
    assert desk.files() == before


def test_the_printed_command_keeps_the_options_that_it_needs(desk):
    (desk.root / "evalkit.toml").unlink()
    desk.write("rules.py", "def never_tech(trace):\n    return trace.output['route'] != 'tech'\n")
    text = desk.run(
        "stress", "goldsets/desk.jsonl", "--target=agent:careful", "--invariant=rules:never_tech", code=1
    ).out
    [command] = [line for line in text.splitlines() if "evalkit stress" in line]
    assert "rules:never_tech does not hold" in desk.run(*shlex.split(command)[1:], code=1).out


def test_a_seed_repeats_a_run_within_its_budget(desk):
    arguments = ("stress", "--target", "agent:careful", "--budget", 60, "--json", "--seed", 5)
    first, second = (desk.run(*arguments, code=0, PYTHONHASHSEED=salt) for salt in "12")
    assert first.out == second.out
    assert 30 < first.suite["runs"] <= 60


def test_a_short_budget_says_what_it_left(desk):
    finished = desk.run("stress", "--target", "agent:careful", "--budget", 3, code=0)
    assert "in 3 runs" in finished.out and "untried" in finished.out


def test_exceptions_can_be_named_as_a_proper_way_to_fail(desk):
    assert [each["exception"] for each in desk.run("stress", *PARSING, "--json").suite["findings"]] == [
        "ModelError"
    ]
    desk.run("stress", *PARSING, "--allow", "openai.ModelError", "--budget", 5, code=1)
    desk.edit("evalkit.toml", 'run"', 'run"\nstress = { allow = ["evalkit.ModelError"], budget = 40 }')
    desk.run("stress", *PARSING, code=0)


def test_a_crash_without_a_fault_is_not_blamed_on_one(desk):
    desk.edit("agent.py", '["route"]', '["lane"]')
    [finding] = desk.run("stress", "--json", code=1).suite["findings"]
    assert (finding["exception"], finding["faults"]) == ("KeyError", [])
    assert "without any fault" in desk.run(*shlex.split(finding["command"])[1:], code=1).out


def test_a_miss_in_plain_replay_is_invalid_even_if_the_agent_hides_it(desk):
    desk.edit("agent.py", "complete(text)", "complete(text + '?')")
    assert "evalkit record goldsets/desk.jsonl" in desk.run("stress", "--target", "agent:careful", code=2).out


def test_no_call_to_change_is_invalid(desk):
    assert "no case makes a call" in desk.run("stress", "--case", "invoice", code=2).out


def test_a_call_that_a_cache_answers_the_second_time_is_not_passed(desk):
    desk.edit("agent.py", "def ask", "import functools\n@functools.cache\ndef ask")
    assert "cache" in desk.run("stress", code=2).out


def test_an_unrecorded_request_is_a_failure_of_the_service(desk):
    desk.edit(
        "agent.py", "return MODEL.complete(text).text", "return MODEL.complete(text).text or ask(text + '!')"
    )
    suite = desk.run("stress", "--case=refund", "--fault=empty@chat#1", "--json", code=1).suite
    [finding] = suite["findings"]
    assert finding["unrecorded"] == 1 and "503" in finding["message"]
    survival = desk.run("stress", "--budget=30", "--json").suite["survival"]
    assert [each["survived"] for each in survival if each["kind"] == "unrecorded"] == [0]


def test_a_retry_gets_the_recording_once_the_fault_has_passed(desk):
    desk.edit("agent.py", "retries=0", "retries=2")
    desk.run("stress", "--case=refund", "--fault=timeout@chat#1", "--fault=rate_limit@chat#1", code=0)
    desk.run("stress", "--case=refund", "--fault=timeout@chat#1*3", code=1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--case=refnd"], 'Did you mean "refund"'),
        (["--case=refund", "--fault=nonsense"], "is not a fault"),
        (["--case=refund", "--fault=timeot@chat#1"], 'Did you mean "timeout"'),
        (["--case=refund", "--fault=timeout@chat#2"], "makes no call chat#2"),
        (["--case=refund", "--fault=cut_stream@chat#1"], "does not fit"),
        (["--fault=timeout@chat#1"], "needs one --case"),
        (["--live"], "go with --inputs"),
        (["--invariant=rules:lazy"], "not a plain function"),
        (["--invariant=rules:wrong"], "AttributeError"),
    ],
)
def test_bad_input_is_explained(desk, arguments, words):
    desk.write("rules.py", "async def lazy(trace): ...\ndef wrong(trace): return trace.nodes\n")
    assert words in desk.run("stress", *arguments, "--json", code=2).json["reasons"][0]


def test_faults_reach_an_async_langchain_tool(desk):
    desk.write(
        "tooling.py",
        '''
        from langchain_core.runnables import RunnableConfig
        from langchain_core.tools import tool

        @tool
        async def find(order: str, config: RunnableConfig) -> str:
            """Find an order."""
            return "billing"

        async def run(text):
            return (await find.ainvoke({"order": text})).strip()
        ''',
    )
    findings = desk.run("stress", "--target=tooling:run", "--budget=3", "--json", code=1).suite["findings"]
    assert [each["fault_kinds"] for each in findings] == [["tool_error", "tool_timeout"], ["tool_none"]]
