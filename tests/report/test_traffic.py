import json
import shlex
from collections import Counter
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from evalkit.core.errors import EvalkitError
from evalkit.goldset.traffic import Log
from tests.report.desk import TODAY, WEEK, history

pytestmark = pytest.mark.in_process


NOW = datetime(2026, 6, 10, 12, tzinfo=UTC)


def row(text="Hi", time="2026-06-09T08:00:00Z", output="A fine answer."):
    return {"input": text, "output": output, "time": time, "user": 7}


def write_log(folder, rows):
    path = folder / "log.jsonl"
    path.write_text("".join(json.dumps(each) + "\n" for each in rows))
    return path


@pytest.mark.parametrize(
    ("time", "zone", "inside"),
    [
        ("2026-06-03T12:00:00Z", None, False),
        ("2026-06-03T12:00:01Z", None, True),
        ("2026-06-03T19:00:00+08:00", None, False),
        ("2026-06-03T06:00:00-07:00", "Asia/Shanghai", True),
        ("2026-06-10T19:00:00.123456789+08:00", None, True),
        ("2026-06-10 19:00:00", None, False),
        ("2026-06-10 19:00:00", "Asia/Shanghai", True),
        (NOW.timestamp() - 1, None, True),
        (str(int(NOW.timestamp() * 1000)), None, True),
        (NOW.timestamp() * 1000 + 1000, None, False),
    ],
)
def test_the_last_seven_days_in_any_zone(tmp_path, time, zone, inside):
    log = Log(write_log(tmp_path, [row(time=time)]), NOW, zone and ZoneInfo(zone))
    assert len(log.sample(5, 0)) == inside
    assert ("read as UTC" in log.describe()) == (time == "2026-06-10 19:00:00" and not zone)


@pytest.mark.parametrize(
    "bad",
    [
        *(
            row(time=time)
            for time in ("06/09/2026", 46182, None, True, "", "0001-01-01T00:00+01:00", 10**400)
        ),
        row(text=None),
        row(output={"text": "Hello"}),
        {"input": "Hi", "output": "Hello"},
        ["Hi"],
    ],
    ids=lambda bad: str(bad)[:80],
)
def test_a_bad_row_is_named(tmp_path, bad):
    with pytest.raises(EvalkitError, match=r"log\.jsonl:2: "):
        Log(write_log(tmp_path, [row(), bad]), NOW).sample(5, 0)


def test_the_sample_is_seeded_even_and_blind_to_order(tmp_path):
    rows = [row(f"question {n}") for n in range(20)]
    forwards = Log(write_log(tmp_path, rows), NOW).sample(5, 1)
    path = write_log(tmp_path, rows[::-1])
    assert Log(path, NOW).sample(5, 1) == forwards != Log(path, NOW).sample(5, 2)
    picks = Counter(each.input for seed in range(400) for each in Log(path, NOW).sample(5, seed))
    assert len(picks) == 20 and all(65 < times < 135 for times in picks.values())


def test_traffic_needs_live_calls_or_recordings_and_says_how(recorded, model):
    write_log(recorded.root, [row("One"), row("Two", output="A poor one."), row("Old", "2026-05-01")])
    command = ["report", "--json", "--date", TODAY, "--traffic", "log.jsonl"]
    model.requests.clear()
    (reason,) = recorded.run(*command, code=2).json["reasons"]
    assert "--live" in reason and not model.requests
    assert history(recorded)[0]["verdict"] == "invalid"
    recorded.run(*shlex.split(reason.splitlines()[-1])[1:], code=0)
    model.requests.clear()
    traffic = recorded.run(*command, code=0, CI="").json["traffic"]
    assert (traffic["cases"], traffic["metrics"]["judge:format"]["value"]) == (2, 0.5)
    assert "2 of the 3 rows" in traffic["notes"][0] and not model.requests
    for suffix in ("html", "md"):
        page = recorded.read(f"reports/weekly/{WEEK}.{suffix}")
        assert "not gated" in page and "uncalibrated" in page and "evalkit accept .evalkit" not in page


def test_candidates_keep_their_labels_and_load_as_a_gold_set(shop, model):
    poor = [row(f"poor 问题 {model.key}"), row("No reply", output=None), row("No reply", output="poor")]
    write_log(shop.root, [row("Fine"), *poor])
    command = ["report", "--live", "--date", TODAY, "--traffic", "log.jsonl", "--candidates", "new.jsonl"]
    assert "Added 2 candidates" in shop.run(*command, code=0).out
    shop.edit("new.jsonl", '"expected": {}', '"expected": {"route": "help"}')
    labelled = shop.read("new.jsonl")
    write_log(shop.root, [*poor, row("Another poor one")])
    assert "Added 1 candidate " in shop.run(*command, code=0).out
    assert shop.read("new.jsonl").startswith(labelled)
    suite = shop.run("score", "new.jsonl", "--target", "desk:graph", "--live", "--json", code=0).suite
    assert (suite["cases"], suite["metrics"]["routing_accuracy"]["scored"]) == (3, 2)
    assert not any(
        model.key.encode() in content for name, content in shop.files().items() if name != "log.jsonl"
    )


def test_personal_data_reaches_no_judge_and_no_file_unless_it_is_kept(shop, model):
    write_log(shop.root, [row("A poor one, from ann@shop.com")])
    command = ["report", "--live", "--date", TODAY, "--traffic", "log.jsonl", "--candidates", "new.jsonl"]
    for flags in ([], ["--keep-personal-data"]):
        shop.run(*command, *flags, code=0)
        stored = b"".join(content for name, content in shop.files().items() if name != "log.jsonl")
        assert (b"ann@" in stored, "ann@" in str(model.requests)) == (bool(flags), bool(flags))


def test_traffic_that_judges_nothing_is_no_pass(shop, model):
    command = ["report", "--live", "--date", TODAY, "--traffic", "log.jsonl"]
    assert "cannot be read" in shop.run(*command, code=2).err
    assert not model.requests and not (shop.root / "reports").exists()
    write_log(shop.root, [row(time="2026-01-01")])
    assert "0 of the 1 rows" in shop.run(*command, code=2).out
    write_log(shop.root, [row()])
    model.reply = lambda body: "help"
    assert "unreadable" in shop.run(*command, code=2).out
