import json
from contextlib import closing

import pytest

from tests.targets.service import Service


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
