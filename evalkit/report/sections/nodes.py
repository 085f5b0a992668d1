"""What each node did and spent, and the graph as a drawing."""

from collections.abc import Iterator

from evalkit.core.run import Run
from evalkit.gate.figures import number
from evalkit.gate.verdict import SuiteVerdict
from evalkit.report.blocks import Block, Drawing, Section, Table

_HEADERS = ["node", "visits", "errors", "model calls", "tokens in", "tokens out", "model seconds", "dollars"]


def blocks(suite: SuiteVerdict) -> Iterator[Block]:
    run = suite.run
    if run.shows_spend:
        yield _table(run, "What each node spent")
    graph = [Drawing("graph", run)] if run.topology else []
    yield Section("Nodes", graph if run.shows_spend else [*graph, _table(run)], extra=True)


def _table(run: Run, title: str = "") -> Table:
    rows = []
    for node, use in sorted(run.usage.items()):
        spent = (use.calls, use.input_tokens, use.output_tokens, use.latency, use.cost)
        visits = [_known(n) if use.visits else "" for n in (use.visits, use.errors)]
        if use.visits or use.calls:
            rows.append([node, *visits, *(_known(amount) if use.calls else "" for amount in spent)])
    return Table(title, _HEADERS, rows)


def _known(amount: float | None) -> str:
    return "unknown" if amount is None else f"{amount:,}" if isinstance(amount, int) else number(amount)
