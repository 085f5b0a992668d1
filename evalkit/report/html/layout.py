"""Lays a directed graph out in layers, top to bottom, so that no edge passes through a box."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

Link = tuple[str, str]
Point = tuple[float, float]

_GAP_ACROSS = 18
_GAP_DOWN = 40
_PORT_GAP = 22
_SWEEPS = 4


@dataclass(eq=False)
class Box:
    """A node, or with no size the place where a long edge crosses a layer. `x` is its middle."""

    width: float = 0
    height: float = 0
    x: float = 0
    y: float = 0
    above: "list[Box]" = field(default_factory=list)
    below: "list[Box]" = field(default_factory=list)


class Layout(NamedTuple):
    boxes: dict[str, Box]
    routes: dict[Link, list[Point]]  # from the source to the target
    width: float
    height: float


def lay_out(sizes: Mapping[str, Point], links: Sequence[Link], last: str) -> Layout:
    """The first of `sizes` goes at the top, and `last` at the bottom. No link may be a loop on one node."""
    boxes = {name: Box(*size) for name, size in sizes.items()}
    downward = _without_cycles(list(sizes), links)
    depths = _depths(list(sizes), list(downward.values()), last)
    layers: list[list[Box]] = [[] for _ in range(max(depths.values()) + 1)]
    for name, box in boxes.items():
        layers[depths[name]].append(box)
    chains = {}
    for link, (upper, lower) in downward.items():
        crossed = layers[depths[upper] + 1 : depths[lower]]
        chain = chains[link] = [boxes[upper], *(Box() for _ in crossed), boxes[lower]]
        for layer, crossing in zip(crossed, chain[1:-1], strict=True):
            layer.append(crossing)
        for one, other in pairwise(chain):
            one.below.append(other)
            other.above.append(one)
    width, height = _place_across(layers), _place_down(layers)
    bands = {box: (layer[0].y, max(each.height for each in layer)) for layer in layers for box in layer}
    routes = _routes(chains, bands)
    return Layout(
        boxes, {link: r if downward[link] == link else r[::-1] for link, r in routes.items()}, width, height
    )


def _without_cycles(names: list[str], links: Sequence[Link]) -> dict[Link, Link]:
    """Each link as it is drawn: one that leads back to a node on the way to it is turned round."""
    turned: dict[Link, Link] = {}
    seen: set[str] = set()

    def visit(name: str, way: tuple[str, ...]) -> None:
        if name in seen:
            return
        seen.add(name)
        for source, target in (link for link in links if link[0] == name):
            turned[source, target] = (target, source) if target in way else (source, target)
            visit(target, (*way, name))

    for name in names:
        visit(name, ())
    return turned


def _depths(names: list[str], links: Sequence[Link], last: str) -> dict[str, int]:
    parents = {name: [upper for upper, lower in links if lower == name] for name in names}
    depths: dict[str, int] = {}
    for name in TopologicalSorter(parents).static_order():
        depths[name] = max((depths[parent] + 1 for parent in parents[name]), default=int(name != names[0]))
    if last in depths:
        depths[last] = max((depth + 1 for name, depth in depths.items() if name != last), default=0)
    return depths


def _place_across(layers: list[list[Box]]) -> float:
    """Sweep down and up, moving each box towards its neighbours. Returns the width."""
    for layer in layers:
        _pack(layer, dict.fromkeys(layer, 0.0))
    for sweep in range(2 * _SWEEPS + 1):
        for layer in layers[:: -1 if sweep % 2 else 1]:
            near = {box: (box.below if sweep % 2 else box.above) or [box] for box in layer}
            wishes = {box: fmean(each.x for each in near[box]) for box in layer}
            layer.sort(key=wishes.__getitem__)
            _pack(layer, wishes)
    boxes = [box for layer in layers for box in layer]
    left = min(box.x - box.width / 2 for box in boxes)
    for box in boxes:
        box.x -= left
    return max(box.x + box.width / 2 for box in boxes)


def _pack(layer: list[Box], wishes: Mapping[Box, float]) -> None:
    """As near to the wishes as the order allows: boxes that would overlap move together, as one block."""
    offsets = [0.0]
    for one, other in pairwise(layer):
        offsets.append(offsets[-1] + (one.width + other.width) / 2 + _GAP_ACROSS)
    blocks: list[list[float]] = []
    for box, offset in zip(layer, offsets, strict=False):
        blocks.append([wishes[box] - offset])
        while len(blocks) > 1 and fmean(blocks[-2]) > fmean(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    starts = [fmean(block) for block in blocks for _ in block]
    for box, start, offset in zip(layer, starts, offsets, strict=False):
        box.x = start + offset


def _place_down(layers: list[list[Box]]) -> float:
    top = 0.0
    for layer in filter(None, layers):
        for box in layer:
            box.y = top
        top += max(box.height for box in layer) + _GAP_DOWN
    return top - _GAP_DOWN


def _routes(chains: Mapping[Link, list[Box]], bands: Mapping[Box, Point]) -> dict[Link, list[Point]]:
    """An edge runs straight down within a layer, and changes its place only in the gaps between them."""
    routes = {}
    for link, chain in chains.items():
        upper, *crossings, lower = chain
        leaving = _port(upper, link, {k: c[1].x for k, c in chains.items() if c[0] is upper})
        arriving = _port(lower, link, {k: c[-2].x for k, c in chains.items() if c[-1] is lower})
        points = [(leaving, upper.y + upper.height), (leaving, sum(bands[upper]))]
        points += [(box.x, y) for box in crossings for y in (box.y, sum(bands[box]))]
        routes[link] = list(dict.fromkeys([*points, (arriving, lower.y)]))
    return routes


def _port(box: Box, link: Link, far_ends: Mapping[Link, float]) -> float:
    """The edges on one side of a box are spread along it, in the order of their other ends."""
    order = sorted(far_ends, key=lambda each: (far_ends[each], sorted(each), each))
    gap = min(_PORT_GAP, box.width * 0.8 / len(order))
    return box.x + gap * (order.index(link) - (len(order) - 1) / 2)
