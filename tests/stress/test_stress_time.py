"""Every wait here is far longer than a run may take, so one that was real would be reported as a hang."""

import pytest

WAITING = """
import asyncio
import threading
import time
from time import monotonic, sleep

from agent import MODEL, ModelError


def attempt(text):
    try:
        return MODEL.complete(text).text
    except ModelError:
        return None


def imported_sleep(text):
    return attempt(text) or sleep(900) or "tech"


def deadline_without_sleep(text):
    end = monotonic() + 600
    while monotonic() < end and not attempt(text):
        pass
    return "tech"


def deadline_by_date(text):
    end = time.time() + 600
    while time.time() < end and not attempt(text):
        time.sleep(0.01)
    return "tech"


def with_tenacity(text):
    import tenacity

    retrying = tenacity.Retrying(wait=tenacity.wait_fixed(100), stop=tenacity.stop_after_delay(900))
    try:
        return retrying(MODEL.complete, text).text
    except tenacity.RetryError:
        return "tech"


async def with_anyio(text):
    import anyio

    with anyio.move_on_after(500) as scope:
        while not attempt(text):
            await anyio.sleep(200)
    return "tech" if scope.cancelled_caught else "billing"


async def timers_keep_their_order(text):
    order = []

    async def after(seconds):
        await asyncio.sleep(seconds)
        order.append(seconds)

    attempt(text)
    await asyncio.gather(after(900), after(300), asyncio.wait_for(after(600), 700))
    assert order == [300, 600, 900]
    return "tech"


def heartbeat(text):
    done = threading.Event()

    def beat():
        while not done.is_set():
            sleep(1000)

    threading.Thread(target=beat, daemon=True).start()
    attempt(text)
    done.set()
    return "tech"


def bare_except(text):
    while True:
        try:
            return MODEL.complete(text).text
        except:
            pass


def polling(text):
    said = attempt(text)
    while not said:
        sleep(10)
    return said


def spinning(text):
    said = attempt(text)
    while not said:
        pass
    return said


async def spinning_on_the_loop(text):
    return spinning(text)


def blocked(text):
    return attempt(text) or threading.Event().wait()
"""
FAST_PROCESSOR = "time.process_time = lambda used=time.process_time: 10 * used()"


def outage(desk, name, timeout, code):
    # A busy loop is found by the processor time that it uses, which here counts ten times.
    desk.write("waiting.py", WAITING + FAST_PROCESSOR * name.startswith("spinning"))
    arguments = ("--case=refund", "--fault=server_error@chat#1*", f"--timeout={timeout}", "--json")
    return desk.run("stress", f"--target=waiting:{name}", *arguments, code=code).suite["findings"]


@pytest.mark.parametrize(
    "name",
    [
        "imported_sleep",
        "deadline_without_sleep",
        "deadline_by_date",
        "with_tenacity",
        "with_anyio",
        "timers_keep_their_order",
        "heartbeat",
    ],
)
def test_waits_cost_no_time_and_deadlines_pass(desk, name):
    assert outage(desk, name, 30, code=0) == []


@pytest.mark.parametrize(
    ("name", "timeout", "words"),
    [
        ("bare_except", 200, "after 101 calls"),
        ("polling", 200, "over an hour"),
        ("spinning_on_the_loop", 200, "making no call"),
        ("blocked", 2, "within 2 seconds"),
    ],
)
def test_a_hang_is_found_with_its_line(desk, name, timeout, words):
    [finding] = outage(desk, name, timeout, code=1)
    assert finding["kind"] == "hang" and words in finding["message"]
    assert finding["line"].startswith("waiting.py:")
