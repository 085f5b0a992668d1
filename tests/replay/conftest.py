import hashlib
import json
import os

import pytest

import evalkit
from evalkit.replay import network, placeholders
from tests.replay.service import Service


class Suite:
    """A suite named "suite" in the working directory, run in this process. Each answer is its input."""

    def __init__(self, project, service):
        self.project = project
        self.service = service
        self.cases("hello")
        self.configure()

    def cases(self, *inputs):
        self.project.goldset(
            "suite", [{"id": each, "input": each, "expected": {"answer": each}} for each in inputs]
        )

    def configure(self, **settings):
        lines = [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
        self.project.write("evalkit.toml", "\n".join(["[suites.suite]", *lines, ""]))

    def record(self, target, **options):
        return evalkit.record("suite", target=target, **options).to_json()

    def score(self, target, **options):
        return evalkit.score("suite", target=target, **options).to_json()

    def round_trip(self, target, **options):
        """Record, then replay without the service. Both must get every answer right."""
        recorded = self.record(target, **options)
        asked = len(self.service.asked)
        replayed = self.score(target, **options)
        for result in (recorded, replayed):
            assert result["verdict"] == "pass", result["reasons"]
            assert result["suites"][0]["metrics"]["answer_match"]["value"] == 1, result["suites"][0]
        assert len(self.service.asked) == asked > 0
        assert replayed["suites"][0]["calls"]["live"] == 0 < replayed["suites"][0]["calls"]["replayed"]
        return replayed["suites"][0]

    def calls(self, case="hello"):
        return json.loads(self.project.read(f"cassettes/suite/{case}.json"))["calls"]

    def stored(self):
        return "".join(
            data.decode() for name, data in self.project.files().items() if name.startswith("cassettes/suite")
        )


@pytest.fixture
def service(project):
    with Service() as server:
        project.env["OPENAI_BASE_URL"] = f"{server.url}/v1"
        yield server


@pytest.fixture
def suite(project, service, monkeypatch, forked_helpers):
    monkeypatch.chdir(project.root)
    for name in set(os.environ) - set(project.env):
        monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{service.url}/v1")
    monkeypatch.setattr(network, "_FIRST_WAIT", 0)
    return Suite(project, service)


@pytest.fixture
def quick_fingerprints(monkeypatch):
    """scrypt at its lowest cost. The real cost is there to slow guessing, and has a test of its own."""
    monkeypatch.setattr(placeholders, "scrypt", lambda data, **how: hashlib.scrypt(data, **how | {"n": 2}))
    yield
    placeholders._fingerprint.cache_clear()


@pytest.fixture
def client(service):
    import openai

    with openai.OpenAI(base_url=f"{service.url}/v1", api_key="test") as client:
        yield client


@pytest.fixture
def ask(client):
    def ask(text):
        reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}])
        return reply.choices[0].message.content

    return ask
