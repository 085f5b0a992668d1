import shutil

import pytest

from tests.fake_model import FakeModel
from tests.project import Project
from tests.stress.scripted import reply

AGENT = """
import json

from evalkit import ModelError, OpenAIChatModel

MODEL = OpenAIChatModel("object", retries=0)


def ask(text):
    return MODEL.complete(text).text


def run(text):
    if "invoice" in text:
        return "billing"
    return json.loads(ask(text))["route"]


def careful(text):
    try:
        return str(run(text))
    except Exception:
        return "tech"
"""


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("recorded"))
    project.write("agent.py", AGENT)
    project.write("evalkit.toml", '[suites.desk]\ntarget = "agent:run"\n')
    rows = [("refund", "Refund me, please!"), ("invoice", "My invoice is wrong.")]
    project.goldset(
        "desk", [{"id": id, "input": text, "expected": {"route": "billing"}} for id, text in rows]
    )
    with FakeModel() as model:
        model.reply = reply
        project.run("record", code=0, OPENAI_BASE_URL=model.url)
    return project.root


@pytest.fixture
def desk(project, recorded):
    """A recorded suite whose agent handles no fault. One of its two cases is routed by a rule."""
    shutil.copytree(recorded, project.root, dirs_exist_ok=True)
    return project
