import pytest

from tests.report import desk


@pytest.fixture
def shop(project, model):
    """The desk project, with nothing recorded yet."""
    model.reply = desk.reply
    project.write("evalkit.toml", desk.SETTINGS)
    project.goldset("desk", desk.cases())
    desk.write_graph(project)
    return project


@pytest.fixture
def recorded(shop):
    shop.run("record", code=0)
    return shop
