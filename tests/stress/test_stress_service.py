import json
from contextlib import closing
from http.client import IncompleteRead

import pytest

from tests.targets.service import Service, chat, post


@pytest.fixture
def service(project, model):
    with closing(Service()) as running:
        settings = {"target": running.url, "proxy_port": running.proxy_port, "upstream": model.url}
        lines = [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
        project.write("evalkit.toml", "\n".join(["[suites.s]", *lines]))
        project.goldset("s", [{"id": "a", "input": "a", "expected": {"route": "a"}}])
        project.run("record", code=0)
        yield running


def test_faults_reach_a_service_through_the_proxy(project, service):
    def handle(message, header):
        try:
            return {"route": service.ask(message["input"], header)}
        except ConnectionError:
            return 500, "text/plain", b"lost the model"
        except LookupError:
            return {"route": "none"}

    service.handle = handle
    [finding] = project.run("stress", "--budget=20", "--json", code=1).suite["findings"]
    assert finding["faults"] == ["dropped@chat#1"] and "lost the model" in finding["message"]


def test_a_stream_that_is_cut_breaks_the_services_connection(project, service, model):
    def handle(message, header):
        try:
            post(service.proxy_port, chat("a", stream=True))
        except IncompleteRead:
            return 500, "text/plain", b"the stream broke"
        return {"route": "a"}

    service.handle = handle
    model.reply = lambda body: (200, {"content-type": "text/event-stream"}, b'data: {"n": 1}\n\n' * 4)
    project.run("record", code=0)
    assert "the stream broke" in project.run("stress", "--case=a", "--fault=cut_stream@chat#1", code=1).out
    project.run("stress", "--case=a", "--fault=cut_stream:silently@chat#1", code=0)
