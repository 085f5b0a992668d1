import gzip
import json
import signal
import socket
import sys
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from tests.fake_model import FakeModel, completion
from tests.services import free_port
from tests.targets.service import chat, post

AGENT = """
    import sys
    from openai import OpenAI

    client = OpenAI()

    def run(text, **options):
        client.embeddings.create(model="e", input=[text, "other"], **options)
        messages = [{"role": "user", "content": text}]
        reply = client.chat.completions.create(model="m", messages=messages, **options)
        return reply.choices[0].message.content

    if __name__ == "__main__":
        print(run(sys.argv[1], extra_headers={"X-Evalkit-Case": "c"}))
"""


@contextmanager
def serving(project, *arguments, stop=signal.SIGTERM):
    """Yields the proxy's `port`. Its `code` and `text` are set once it has stopped."""
    with project.start_forked("-m", "evalkit", "proxy", *arguments) as process:
        try:
            proxy = SimpleNamespace(port=urlsplit(process.stdout.readline().split()[-1]).port)
            yield proxy
            process.send_signal(stop)
            proxy.text = "".join(process.communicate(timeout=60))
            proxy.code = process.returncode
        finally:
            process.kill()
    assert "Traceback" not in proxy.text


def said(response):
    return json.loads(response.content)["choices"][0]["message"]["content"]


def test_it_records_and_replays_by_case(project, model):
    events = b'data: {"n": 1}\n\ndata: {"n": "\xe4\xba\x8c"}\n\ndata: [DONE]\n\n'
    replies = [
        (
            200,
            {"content-encoding": "gzip", "set-cookie": "a=b"},
            gzip.compress(json.dumps(completion("一")).encode()),
        ),
        "two",
        "three",
        "four",
        (200, {"content-type": "text/event-stream"}, events),
    ]
    model.reply = lambda body: replies.pop(0)

    def calls(port, case):
        content = json.dumps(chat("hi")).encode()
        assert said(post(port, iter([content[:7], content[7:]]))) == "一"  # sent in chunks
        assert said(post(port, chat("hi"))) == "two"
        assert said(post(port, chat("hi"), {"X-Evalkit-Case": case})) == "three"
        assert said(post(port, chat("hi"), {"X-Evalkit-Case": case + b";trial=2"})) == "four"
        stream = post(port, chat("hi", stream=True))
        assert (stream.content, stream.headers["transfer-encoding"]) == (events, "chunked")

    with serving(project, "--record", stop=signal.SIGINT) as proxy:
        calls(proxy.port, "../张".encode())
    assert (proxy.code, "5 live" in proxy.text) == (0, True)
    stored = project.files()
    cassettes = [content for name, content in stored.items() if name.startswith("cassettes/proxy/")]
    assert sorted(json.loads(content)["case"] for content in cassettes) == ["../张", "default"]
    assert len(stored) == 3  # with .gitattributes
    assert FakeModel.key.encode() not in b"".join(stored.values())

    with serving(project) as proxy:
        calls(proxy.port, b"..%2F%E5%BC%A0")
    assert (proxy.code, "5 replayed" in proxy.text, project.files()) == (0, True, stored)

    with serving(project) as proxy:
        missed = post(proxy.port, chat("ho"))
    assert (missed.status, missed.headers["x-should-retry"]) == (400, "false")
    assert (proxy.code, "1 missed" in proxy.text, len(model.requests)) == (2, True, 5)


def test_a_call_that_it_cannot_take_is_refused_and_reported(project):
    with serving(project) as proxy:
        assert post(proxy.port, b"", {"content-length": "64000001"}).status == 413
        assert post(proxy.port, b"", {"content-length": "-1"}).status == 400
        assert post(proxy.port, b"zz\r\n", {"transfer-encoding": "chunked"}).status == 400
        assert "the port is in use" in project.run("proxy", "--port", proxy.port, code=2).err
    assert (proxy.code, "over the limit" in proxy.text) == (2, True)


def test_it_takes_the_requests_of_plainer_clients(project, model):
    content = json.dumps(chat("hi")).encode()
    key = f"authorization: Bearer {model.key}\r\n"
    rest = f"host: here\r\n{key}content-length: {len(content)}\r\n\r\n".encode()

    def exchange(head, body=b""):
        with (
            socket.create_connection(("127.0.0.1", proxy.port), 60) as caller,
            caller.makefile("rb") as reply,
        ):
            caller.sendall(head)
            if b"expect" in head:
                assert b" 100" in reply.readline() + reply.readline()
            caller.sendall(body)
            return reply.read()

    with serving(project, "--record") as proxy:
        socket.create_connection(("127.0.0.1", proxy.port)).close()  # as tools that wait for a port do
        assert b" 501 " in exchange(b"HEAD / HTTP/1.1\r\nhost: here\r\n\r\n")
        for version in (b"1.0\r\n", b"1.1\r\nexpect: 100-continue\r\n"):
            reply = exchange(b"POST /v1/chat/completions HTTP/" + version + rest, content)
            assert json.loads(reply.partition(b"\r\n\r\n")[2])["choices"]
    assert (proxy.code, "2 live" in proxy.text) == (0, True)


def test_an_upstream_that_fails_is_reported_and_not_stored(project):
    with serving(project, "--record", "--upstream", f"http://127.0.0.1:{free_port()}/v1") as proxy:
        failed = post(proxy.port, chat("hi"))
    assert (failed.status, failed.headers["x-should-retry"]) == (502, "false")
    assert (proxy.code, "1 failed" in proxy.text, project.files()) == (2, True, {})


def test_its_cassettes_equal_those_made_in_process(project, model):
    def stored():
        calls = json.loads(project.read("cassettes/s/c.json"))["calls"]
        return [
            {key: value for key, value in call.items() if key not in ("latency", "take")} for call in calls
        ]

    project.write("agent.py", AGENT)
    project.write("evalkit.toml", '[suites.s]\ntarget = "agent:run"')
    project.goldset("s", [{"id": "c", "input": "hi", "expected": {"answer": "hi"}}])
    project.run("proxy", "s", "--record", "--", *project.stand_in(), "agent.py", "hi", code=0)
    by_proxy = stored()
    project.run("record", "--all", code=0)
    assert (stored(), len(by_proxy)) == (by_proxy, 3)

    model.requests.clear()
    del project.env["OPENAI_API_KEY"]
    assert project.run("proxy", "s", "--", *project.stand_in(), "agent.py", "hi", code=0).out == "hi\n"
    assert model.requests == []
    project.run("proxy", "s", "--record", "--", *project.stand_in(), "agent.py", "new", code=0)
    assert model.requests[0]["input"] == ["new"]


@pytest.mark.parametrize(
    ("arguments", "code", "text"),
    [
        (["--", sys.executable, "-c", "raise SystemExit(7)"], 7, "0 missed"),
        (["--", sys.executable, "-c", "pass"], 2, "No call reached the proxy"),
        (["--", "./no-such-program"], 2, "cannot be run"),
        (["../elsewhere"], 2, "no such gold set or suite"),
        (["--record", "--upstream", "127.0.0.1"], 2, "not a usable URL"),
        (["--record", "--port", "{port}", "--upstream", "http://127.0.0.1:{port}"], 2, "is the proxy itself"),
    ],
)
def test_exit_codes(project, arguments, code, text):
    port = free_port()
    assert text in project.run("proxy", *(each.format(port=port) for each in arguments), code=code).err
