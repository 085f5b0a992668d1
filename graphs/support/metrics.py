"""The web app's Prometheus metrics. Each instance counts its own turns."""

from prometheus_client import CollectorRegistry, Counter, Histogram

from evalkit.graph import Result


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self._seconds = Histogram(
            "support_subgraph_seconds", "Time in each subgraph.", ["subgraph"], registry=registry
        )
        self._tools = Counter(
            "support_tool_calls",
            "Tool calls, retries included in each.",
            ["tool", "outcome"],
            registry=registry,
        )
        self._started = Counter("support_conversations_started", "First turns.", registry=registry)
        self._completed = Counter(
            "support_conversations_completed",
            "Conversations, at their first answer that is not a question.",
            ["status"],
            registry=registry,
        )

    def count(self, turn: Result) -> None:
        state = turn.state
        self._seconds.labels(state["intent"]).observe(state["answered_at"] - state["routed_at"])
        for call in turn.trace.tools:
            self._tools.labels(call.name, "failure" if call.error else "success").inc()
        if state["turns"] == 1:
            self._started.inc()
        if state["settled"] == 1 and state["status"] != "waiting":
            self._completed.labels(state["status"]).inc()
