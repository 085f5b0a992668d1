"""Which of the nodes that are due must wait for a branch that is still on its way to them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set

from evalkit.topology import START, Edge


def reachable(links: Mapping[str, Sequence[str]], origin: str, avoiding: Set[str] = frozenset()) -> set[str]:
    found, frontier = {origin}, [origin]
    while frontier:
        for node in links.get(frontier.pop(), ()):
            if node not in found and node not in avoiding:
                found.add(node)
                frontier.append(node)
    return found


class Joins:
    def __init__(self, edges: Iterable[Edge]) -> None:
        self.targets: dict[str, list[str]] = defaultdict(list)
        self._sources: dict[str, list[str]] = defaultdict(list)
        for source, target, _ in edges:
            self.targets[source].append(target)
            self._sources[target].append(source)
        self._feeders: dict[str, set[str]] = {}

    def waiting(self, due: Set[str]) -> set[str]:
        """Nodes that could each lead to the other run together, so something always runs."""
        waiting = {
            node
            for node in due
            if any(node not in self._feeding(other) for other in self._feeding(node) & due)
        }
        return set() if waiting == due else waiting

    def _feeding(self, node: str) -> set[str]:
        """The nodes that can lead here without going round again through the fork that started them."""
        if node not in self._feeders:
            is_join = len(self._sources[node]) > 1
            found = reachable(self._sources, node, self._dominators(node)) if is_join else set()
            self._feeders[node] = found - {node}
        return self._feeders[node]

    def _dominators(self, node: str) -> set[str]:
        """The nodes that every way from the start to this one passes."""
        before = reachable(self._sources, node) - {node, START}
        return {START} | {other for other in before if node not in reachable(self.targets, START, {other})}
