"""Laying a wired model out from top to bottom.

fast-sugiyama gives the rows and the order in each. It takes all nodes to be of one size, so the
places are worked out here. An unfolded part is laid out first, and is then one large node.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from h5studio.analysis.diagrams.records import HEADING, TOP, Box, Diagram, Parts, Wire, Wishes
from h5studio.core.errors import RefusedError, reason

_WIDTH, _TALL, _SHORT = 216, 56, 38
_ROW_GAP, _BEND_GAP, _SIDE_GAP, _PADDING = 18, 34, 18, 12
_SWEEPS = 4

Link = tuple[int, int]


@dataclass(eq=False)
class _Node:
    """A card, a frame, or with no `part` a point that a wire passes."""

    part: int | None = None
    width: float = 0
    height: float = 0
    x: float = 0  # of its middle
    y: float = 0
    row: int = 0
    inside: "list[_Node]" = field(default_factory=list)
    wires: list[Wire] = field(default_factory=list)
    # Where wires cross a frame's top and bottom, from its middle, by the card that they come from.
    entries: dict[int, float] = field(default_factory=dict)
    exits: dict[int, float] = field(default_factory=dict)
    above: "list[_Node]" = field(default_factory=list)
    below: "list[_Node]" = field(default_factory=list)


def layered(parts: Parts, wishes: Wishes) -> Diagram:
    folded = {
        n for n, x in enumerate(parts.all) if x.members and wishes.folded.get(n, x.starts_folded)
    }

    def card(leaf: int) -> int:
        return next((up for up in [*parts.lineage(leaf)][::-1] if up in folded), leaf)

    links = dict.fromkeys((card(source), card(target)) for source, target in parts.links)
    top = _node(parts, TOP, folded, [link for link in links if link[0] != link[1]])
    diagram = Diagram(parts, [], [], top.width, top.height)
    _flatten(top, 0, 0, diagram)
    return diagram


def _flatten(frame: _Node, left: float, top: float, diagram: Diagram) -> None:
    for wire in frame.wires:
        diagram.wires.append(
            wire._replace(points=tuple((x + left, y + top) for x, y in wire.points))
        )
    for node in frame.inside:
        assert node.part is not None
        x, y = left + node.x - node.width / 2, top + node.y
        diagram.boxes.append(Box(node.part, x, y, node.width, node.height, bool(node.inside)))
        _flatten(node, x, y, diagram)


def _node(parts: Parts, number: int, folded: set[int], links: list[Link]) -> _Node:
    """`links` are those with an end in this part."""
    part = parts.all[number]
    if number in folded or not part.members:
        return _Node(number, _WIDTH, _TALL if part.weights or part.members else _SHORT)
    homes = {
        end: next((up for up in parts.lineage(end) if parts.all[up].parent == number), None)
        for end in {end for link in links for end in link}
    }
    touching: dict[int | None, list[Link]] = defaultdict(list)
    for link in links:
        for home in {homes[link[0]], homes[link[1]]}:
            touching[home].append(link)
    nodes = {member: _node(parts, member, folded, touching[member]) for member in part.members}

    # What comes in passes `head` and a gate of its own; what goes out, a gate and `foot`.
    head, foot = _Node(), _Node()
    gates: dict[int, _Node] = defaultdict(_Node)
    hops: dict[tuple[_Node, _Node], dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for source, target in links:
        start, end = homes[source], homes[target]
        if start is None and end is not None:
            way = [head, gates[source], nodes[end]]
        elif start is not None and end is None:
            way = [nodes[start], gates[source], foot]
        else:
            way = [] if start is None or end is None or start == end else [nodes[start], nodes[end]]
        for hop in pairwise(way):
            hops[hop][source].add(target)
    rows, routes = _rows([*nodes.values()], [*hops])
    frame = _Node(number, inside=[*nodes.values()])
    frame.width = _spread(rows)
    bands = _stack(rows, frame)

    for (first, last), sources in hops.items():
        for source, targets in sources.items():
            route = [node for node in routes[first, last] if node not in (head, foot)]
            points = []
            for node in route:
                upper, lower = bands[node.row]
                if node.part is None:
                    points += [(node.x, upper)] * (node is not first) + [(node.x, lower)]
                elif node is first:
                    x = node.x + node.exits.get(source, 0)
                    points += [(x, node.y + node.height), (x, lower)]
                else:
                    x = node.x + node.entries.get(source, 0)
                    points += [(x, upper), (x, node.y)]
            if first is head:
                frame.entries[source] = points[0][0] - frame.width / 2
                points.insert(0, (points[0][0], 0))
            if last is foot:
                frame.exits[source] = points[-1][0] - frame.width / 2
                points.append((points[-1][0], frame.height))
            is_card = last.part is not None and not last.inside
            if points[0] != points[-1]:
                frame.wires.append(Wire(tuple(points), frozenset({source, *targets}), is_card))
    return frame


def _rows(
    members: list[_Node], hops: list[tuple[_Node, _Node]]
) -> tuple[list[list[_Node]], dict[tuple[_Node, _Node], list[_Node]]]:
    """The nodes of each row from left to right, and those that each hop passes."""
    try:
        from fast_sugiyama import from_edges
    except ImportError as error:
        raise RefusedError(
            f"the graph cannot be drawn, as its layout library does not load ({reason(error)})",
            advice="Install fast-sugiyama again. The other tabs do not need it",
        ) from None
    joined = dict.fromkeys(node for hop in hops for node in hop)
    given = list(joined)
    numbers = {node: number for number, node in enumerate(given)}
    known: dict[object, _Node] = dict(enumerate(given))
    edges = [(numbers[first], numbers[last]) for first, last in hops]
    rows: dict[int, list[_Node]] = defaultdict(list)
    pieces = from_edges(edges, vertex_spacing=100, dummy_vertices=True) if edges else []
    for places, _, _, steps in pieces:
        levels = sorted({y for _, (_, y) in places}, reverse=True)
        ranks = {y: rank for rank, y in enumerate(levels)}
        nodes = {key: known.get(key) or _Node() for key, _ in places}
        for key, (_, y) in sorted(places, key=lambda place: place[1][0]):
            nodes[key].row = ranks[y]
            rows[ranks[y]].append(nodes[key])
        for upper, lower in steps or ():
            nodes[upper].below.append(nodes[lower])
            nodes[lower].above.append(nodes[upper])
    rows[0] += [node for node in members if node not in joined]
    routes = {}
    for node in given:
        for step in node.below:
            route = [node, step]
            while route[-1] not in numbers:
                route.append(route[-1].below[0])
            routes[node, route[-1]] = route
    return [rows[rank] for rank in range(len(rows))], routes


def _spread(rows: list[list[_Node]]) -> float:
    """Bring each node under its neighbours, as far as its row allows. Gives the whole width."""
    for row in rows:
        _pack(row, [0] * len(row))
    for is_down in [True, False] * _SWEEPS + [True]:
        for row in rows if is_down else rows[::-1]:
            _pack(row, [_wanted(node, node.above if is_down else node.below) for node in row])
    nodes = [node for row in rows for node in row]
    left = min(node.x - node.width / 2 for node in nodes) - _PADDING
    for node in nodes:
        node.x -= left
    return max(node.x + node.width / 2 for node in nodes) + _PADDING


def _wanted(node: _Node, neighbours: list[_Node]) -> float:
    """Cards line up with cards, and leave it to the wires to go round."""
    cards = [other for other in neighbours if other.part is not None and node.part is not None]
    return median(other.x for other in cards or neighbours or [node])


def _pack(row: list[_Node], wanted: list[float]) -> None:
    """The nearest places that keep the order and the gaps, by pooling neighbours that collide."""
    offsets = [0.0]
    for left, right in pairwise(row):
        offsets.append(offsets[-1] + (left.width + right.width) / 2 + _SIDE_GAP)
    pools: list[tuple[float, float, int]] = []  # place, weight, nodes
    for node, x, offset in zip(row, wanted, offsets, strict=True):
        place, weight, count = x - offset, node.width or 1e-3, 1
        while pools and pools[-1][0] > place:
            before, more, others = pools.pop()
            place = (place * weight + before * more) / (weight + more)
            weight, count = weight + more, count + others
        pools.append((place, weight, count))
    places = (place for place, _, count in pools for _ in range(count))
    for node, place, offset in zip(row, places, offsets, strict=True):
        node.x = place + offset


def _stack(rows: list[list[_Node]], frame: _Node) -> list[tuple[float, float]]:
    """Give each node and the frame their heights. Gives the top and bottom of each row."""
    bands, y, is_started = [], 0.0 if frame.part == TOP else HEADING - 8.0, False
    for row in rows:
        height = max(node.height for node in row)
        shift = max((abs(node.x - up.x) for node in row for up in node.above), default=0)
        if height or is_started:
            y += _ROW_GAP * bool(height) if shift < 1 or not is_started else _BEND_GAP
        is_started = is_started or bool(height)
        for node in row:
            node.y = y
        bands.append((y, y + height))
        y += height
    frame.height = y + _PADDING
    return bands
