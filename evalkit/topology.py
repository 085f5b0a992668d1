"""The shape of a graph, whichever runtime it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

START = "__start__"
END = "__end__"


class Edge(NamedTuple):
    source: str
    target: str
    conditional: bool = False


@dataclass(frozen=True)
class Topology:
    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    subgraphs: "Mapping[str, Topology]" = field(default_factory=dict)  # by the node that each one is
    open_ended: frozenset[str] = frozenset()  # nodes that may lead to places that `edges` does not show

    def paths(self) -> list[str]:
        """Every node, named as a trace names it: "rag/rerank" inside a subgraph."""
        inner = [f"{node}/{path}" for node, graph in self.subgraphs.items() for path in graph.paths()]
        return [*self.nodes, *inner]
