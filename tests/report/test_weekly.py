import json
from datetime import date

import pytest

from evalkit.core.errors import EvalkitError
from evalkit.report.weekly.history import week_of
from evalkit.settings.project import parse_settings
from tests.report.desk import SETTINGS, TODAY, WEEK, cases, earlier, history, write_graph, write_history

pytestmark = pytest.mark.in_process


PAGES = [f"reports/weekly/{WEEK}.html", f"reports/weekly/{WEEK}.md"]


def report(project, *arguments, code=0, day=TODAY):
    return project.run("report", "--json", "--date", day, *arguments, code=code).json


def alarm(result, name):
    found = next(each for each in result["alarms"] if each["name"] == name)
    return found["state"], " ".join(found["details"])


@pytest.mark.parametrize(
    ("day", "week"),
    [
        ("2024-12-29", "2024-W52"),
        ("2024-12-30", "2025-W01"),
        ("2026-12-31", "2026-W53"),
        ("2027-01-03", "2026-W53"),
        ("2027-01-04", "2027-W01"),
    ],
)
def test_weeks_around_the_new_year(day, week):
    assert week_of(date.fromisoformat(day)) == week


@pytest.mark.in_process(False)
def test_a_week_is_replayed_marked_and_replaced(recorded, model):
    model.requests.clear()
    assert report(recorded)["files"] == [*PAGES, "reports/history.jsonl"]
    first = recorded.files()
    report(recorded)
    assert recorded.files() == first
    assert not model.requests
    (week,) = history(recorded)
    suite = week["suites"]["desk"]
    assert (week["format"], week["week"], week["live"]) == (1, WEEK, False)
    assert (suite["metrics"]["routing_accuracy"]["value"], suite["tokens"], suite["cost"]) == (0.8, 12, None)
    for page in map(recorded.read, PAGES):
        assert "Replayed week" in page and "unknown" in page and "$0" not in page

    recorded.write("evalkit.toml", SETTINGS + "[prices]\nsmall-model = { input = 100, output = 500 }")
    report(recorded, "--live", day="2026-06-14")
    (week,) = history(recorded)
    assert (week["live"], week["suites"]["desk"]["cost"]) == (True, 0.002)
    for page in map(recorded.read, PAGES):
        assert "Live week" in page and "Replayed week" not in page and "$2.00" in page
    assert "replaced the live run" in recorded.run("report", "--date", TODAY, code=0).out


def test_a_regression_is_told_across_the_new_year_and_still_writes_the_page(recorded):
    recorded.run("accept", code=0)
    report(recorded, day="2027-01-03")
    recorded.edit(
        "desk.py", "model.complete(asked).text", "model.complete(asked).text.replace('help', 'chat')"
    )
    result = report(recorded, day="2027-01-04", code=1)
    assert result["changes"] == [
        "desk went from pass to fail.",
        "desk: routing_accuracy fell from 0.800 to 0.200.",
    ]
    assert [week["week"] for week in history(recorded)] == ["2026-W53", "2027-W01"]
    page = recorded.read("reports/weekly/2027-W01.html")
    assert "Since last week" in page and "The suite failed" in page
    for text in (page, recorded.read("reports/weekly/2027-W01.md")):
        assert "Hold the release." in text and "4 of 20 test cases fully right (20%)" in text
        assert "It did worse than before on 12." in text
    before = recorded.read("reports/weekly/2026-W53.html")
    assert "No action is needed." in before and "same as baseline" in before and ", unchanged" not in before
    assert page.index('data-status="got worse"') < page.index('data-status="wrong"')


def test_the_opening_counts_only_checked_cases_and_doubts_a_chance_judge(project, model):
    model.reply = lambda body: '{"reason": "Fine.", "verdict": "yes"}'
    project.write("evalkit.toml", '[suites.qa]\n[judge]\nmodel = "j"')
    checked = {"input": "a", "output": "A", "expected": {"rubric": "Is it?"}}
    project.goldset("qa", [checked, {"input": "b", "output": "B"}])
    project.write("rows.jsonl", json.dumps(checked | {"label": False}))
    for command in (["record"], ["accept"], ["calibrate", "rows.jsonl", "--record"]):
        project.run(*command, code=0)
    report(project)
    page = project.read(PAGES[1])
    assert "1 of 1 test case fully right" in page
    assert "Have the grading checked." in page and "No action" not in page


def test_an_invalid_week_is_not_compared_and_clears_no_alarm(recorded):
    report(recorded, day="2026-06-03")
    write_graph(recorded, prompt="Another prompt.")
    result = report(recorded, "--fail-on-alarm", code=2)
    assert {each["state"] for each in result["alarms"]} == {"not checked"}
    assert "desk is not compared, since this week's run cannot be trusted." in result["changes"]
    suite = history(recorded)[1]["suites"]["desk"]
    assert (suite["trusted"], suite["tokens"]) == (False, None)
    assert not any(each in recorded.read(PAGES[0]) for each in ("No action", "fully right"))
    assert all("cannot be trusted" in recorded.read(page) for page in PAGES)
    write_graph(recorded)
    state, details = alarm(report(recorded, day="2026-06-17"), "token_rise")
    assert (state, "no trusted run" in details) == ("not checked", True)


def test_a_suite_that_cannot_run_still_gets_its_week(shop):
    shop.write("desk.py", "raise RuntimeError('broken')")
    assert report(shop, code=2)["verdict"] == history(shop)[0]["verdict"] == "invalid"
    assert "It did not run" in shop.read(PAGES[0])


def test_a_damaged_history_changes_no_file_and_calls_no_model(shop, model):
    report(shop, "--live")
    (week,) = history(shop)
    model.requests.clear()
    damage = {
        '{"format": 1, "we': "not valid JSON",
        "<<<<<<< HEAD": "merge-conflict",
        json.dumps(week): "is here twice",
        json.dumps(week | {"format": 2}): "newer release",
        json.dumps(week | {"week": "2025-W53"}): "week",
        json.dumps(earlier(week, 1, tokens="many")): "suites.desk.tokens",
    }
    for line, cause in damage.items():
        shop.write("reports/history.jsonl", f"{json.dumps(week)}\n{line}\n")
        before = shop.files()
        (reason,) = report(shop, "--live", code=2)["reasons"]
        assert reason.startswith("reports/history.jsonl:2") and cause in reason
        assert shop.files() == before
    assert not model.requests


@pytest.mark.parametrize(("crashing", "state", "code"), [(1, "clear", 0), (2, "raised", 1)])
def test_a_failing_node_is_an_alarm_past_its_limit(shop, crashing, state, code):
    rows = cases(crashing)
    shop.goldset("desk", [row | {"input": row["input"].replace("hello", "query")} for row in rows])
    shop.run("accept", "--live", "--allow-errors", code=0)
    result = report(shop, "--live", "--fail-on-alarm", code=code)
    assert alarm(result, "node_failure_rate")[0] == state
    assert f"failed on {crashing} of 20 calls" in alarm(result, "node_failure_rate")[1]
    assert result["verdict"] == history(shop)[0]["verdict"] == ("fail" if code else "pass")


def test_slow_routing_is_read_from_the_recorded_times(recorded):
    assert alarm(report(recorded), "routing_seconds")[0] == "clear"
    for path in (recorded.root / "cassettes" / "desk").glob("case-*.json"):
        cassette = json.loads(path.read_text())
        cassette["calls"][0]["latency"] = 3.5
        path.write_text(json.dumps(cassette))
    told = 'desk: node "route" took 3.50 s on average when recorded.'
    assert alarm(report(recorded), "routing_seconds") == ("raised", told)
    settings = {
        "routing_seconds = 4": "clear",
        "routing_seconds = false": "off",
        'routing_nodes = ["ruote"]': "not checked",
        'routing_nodes = ["chat"]': "not checked",
    }
    for setting, state in settings.items():
        recorded.write("evalkit.toml", f"{SETTINGS}[alarms]\n{setting}")
        assert alarm(report(recorded, "--fail-on-alarm"), "routing_seconds")[0] == state


def test_rising_tokens_are_measured_against_the_week_before(recorded):
    assert alarm(report(recorded), "token_rise") == ("not checked", "Not checked: there is no earlier week.")
    (week,) = history(recorded)
    for tokens, state, code in [(12 / 1.3, "clear", 0), (9, "raised", 1), (None, "not checked", 0)]:
        later = earlier(week, -1, tokens=1) | {"added_later": True}
        write_history(recorded, [later, earlier(week, 1, tokens=tokens), earlier(week, 2, tokens=1)])
        assert alarm(report(recorded, "--fail-on-alarm", code=code), "token_rise")[0] == state
        assert history(recorded)[3] == later


def test_zero_is_a_limit_and_true_is_not(tmp_path):
    file = tmp_path / "evalkit.toml"
    assert parse_settings("[alarms]\nnode_failure_rate = 0", file).alarms.node_failure_rate == 0
    for setting in ("node_failure_rate = 5", "token_rise = true"):
        with pytest.raises(EvalkitError, match=setting.split()[0]):
            parse_settings(f"[alarms]\n{setting}", file)
