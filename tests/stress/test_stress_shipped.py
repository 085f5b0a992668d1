"""A quick seeded run on every shipped suite."""

import tomllib

from tests.project import REPOSITORY


def test_the_reference_graphs_survive(project):
    report = project.copy_shipped().run("stress", "--seed=1", "--budget=150", "--json").json
    configured = tomllib.loads((REPOSITORY / "evalkit.toml").read_text(encoding="utf-8"))["suites"]
    assert {suite["name"] for suite in report["suites"]} >= configured.keys()
    assert [reason for reason in report["reasons"] if "no case makes a call" not in reason] == []
    assert sum(suite["runs"] > 0 for suite in report["suites"]) >= 2
