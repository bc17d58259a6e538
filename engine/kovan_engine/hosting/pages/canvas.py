"""A workflow as the boxes and lines of a drawing."""

import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from kovan_engine.hosting.pages import symbols
from kovan_engine.hosting.pages.layout import COLUMN, MARGIN_X, SIZE, Point, Spot, kinds_of, spots_of
from kovan_engine.hosting.pages.record import Place, Record
from kovan_engine.model.graph import Connection

MARGIN_BOTTOM = 102
SOCKET_NAME_HEIGHT = 26
RETURN_BELOW = 76  # how far under the nodes an edge runs back
FIT_HEIGHT = 520
SMALLEST_SCALE = 0.7  # below it names cannot be read, so the drawing scrolls instead
LABEL_SPOTS = (0.5, 0.78, 0.22, 0.65, 0.35)  # along an edge, the best first


class Box(NamedTuple):
    place: Place
    spot: Spot
    lines: list[str]
    icon: str
    status: str
    order: int | None  # of its first run, from 1
    runs: int
    has_reasons: bool


class Edge(NamedTuple):
    path: str
    start: Point
    end: Point
    label: Point
    name: str
    items: int


class Socket(NamedTuple):
    """Where the sub-nodes of one kind are attached, under their root."""

    x: float
    y: float
    name: str
    lines: list[tuple[str, bool]]  # each a path, and whether its sub-node ran


class Canvas(NamedTuple):
    width: float
    height: float
    widest: int  # on the screen, in pixels
    narrowest: int
    boxes: list[Box]  # in run order, which the Tab key follows
    edges: list[Edge]
    sockets: list[Socket]


def canvas_of(record: Record, explained: set[str]) -> Canvas:
    drawn, attachments = spots_of(record.workflow), record.workflow.attachments
    kinds = {each: kind for own in attachments.values() for kind in own for port in own[kind] for each in port}
    boxes = [_box(record, name, spot, kinds.get(name, ""), name in explained) for name, spot in drawn.items()]
    boxes.sort(key=lambda box: (box.order is None, box.order, box.spot))
    sockets = [socket for root in attachments for socket in _sockets(record, root, drawn)]
    edges = [_edge(record, link, drawn) for links in record.workflow.graph.outgoing.values() for link in links]
    width = max(spot.x + spot.width for spot in drawn.values()) + MARGIN_X
    height = max(spot.y for spot in drawn.values()) + SIZE + MARGIN_BOTTOM
    scale = max(min(1, FIT_HEIGHT / height), SMALLEST_SCALE)
    edges.sort(key=lambda edge: edge.items > 0)
    return Canvas(width, height, round(width * scale), round(width * SMALLEST_SCALE), boxes, edges, sockets)


def _box(record: Record, name: str, spot: Spot, connection: str, has_reasons: bool) -> Box:
    runs, line = record.run_count(name), 16 if spot.is_sub_node or spot.width > SIZE else 20
    lines = textwrap.wrap(name[:100], line, max_lines=2, placeholder="…")
    order = record.number_of(Place(name, 0)) if runs and not spot.is_sub_node else None
    icon = symbols.icon_of(record.workflow.types[name], connection)
    return Box(record.run_to_show(name), spot, lines, icon, record.status_of(name), order, runs, has_reasons)


def _sockets(record: Record, root: str, spots: dict[str, Spot]) -> Iterator[Socket]:
    kinds, own = kinds_of(record.workflow, root), spots[root]
    for index, kind in enumerate(kinds):
        x, y = round(own.x + own.width * (index + 0.5) / len(kinds)), own.y + SIZE
        lines = []
        for sender in dict.fromkeys(each for port in record.workflow.attachments[root][kind] for each in port):
            from_x, from_y = spots[sender].x + spots[sender].width // 2, spots[sender].y
            bend = max(abs(from_y - y - SOCKET_NAME_HEIGHT) // 2, 30)
            below = y + SOCKET_NAME_HEIGHT
            path = f"M{from_x} {from_y}C{from_x} {from_y - bend} {x} {below + bend} {x} {below}V{y}"
            lines.append((path, record.run_count(sender) > 0))
        yield Socket(x, y, symbols.connection_name(kind)[: own.width // len(kinds) // 6], lines)


def _edge(record: Record, link: Connection, drawn: dict[str, Spot]) -> Edge:
    workflow, sender = record.workflow, record.workflow.types[link.sender]
    (x1, top1, width, _), (x2, top2, *_) = drawn[link.sender], drawn[link.target]
    x1 += width
    y1 = top1 + _port_offset(link.output, symbols.output_count(sender))
    y2 = top2 + _port_offset(link.input, len(workflow.graph.incoming[link.target]))
    if x2 > x1:
        bend = max((x2 - x1) / 2, 30)
        path = f"M{x1} {y1}C{x1 + bend} {y1} {x2 - bend} {y2} {x2} {y2}"
        spots = [(_bezier(t, x1, x1 + bend, x2 - bend, x2), _bezier(t, y1, y1, y2, y2)) for t in LABEL_SPOTS]
        # A label must not cover a node. Only a long edge can pass under one, so short ones skip the search.
        others = drawn.values() if x2 - x1 > COLUMN else ()
        label = next((spot for spot in spots if not any(_covers(node, spot) for node in others)), spots[0])
    else:
        # The edge runs back to the left: between the two nodes' rows if there is room, else under both.
        has_room = abs(top2 - top1) > SIZE + RETURN_BELOW + 20
        level = (min if has_room else max)(top1, top2) + SIZE + RETURN_BELOW
        right, left = x1 + 52, x2 - 52
        path = _rounded([(x1, y1), (right, y1), (right, level), (left, level), (left, y2), (x2, y2)])
        label = ((x1 + x2) / 2, level)
    past = record.history.nodes.get(link.sender)
    name = symbols.output_name(sender, link.output)
    return Edge(path, (x1, y1), (x2, y2), label, name, past.items[link.output] if past else 0)


def _bezier(t: float, a: float, b: float, c: float, d: float) -> float:
    return round((1 - t) ** 3 * a + 3 * (1 - t) ** 2 * t * b + 3 * (1 - t) * t**2 * c + t**3 * d)


def _covers(node: Spot, spot: Point) -> bool:
    """Whether a label at `spot` would touch the node or its name."""
    return -SIZE / 2 < spot[0] - node.x < node.width + SIZE / 2 and -10 < spot[1] - node.y < SIZE + 50


def _port_offset(index: int, count: int) -> int:
    return round(SIZE * (index + 0.5) / max(count, index + 1))


def _rounded(points: list[Point], radius: float = 12) -> str:
    """A path of level and upright lines, with round corners."""

    def near(corner: Point, other: Point) -> str:
        return " ".join(str(at + max(-radius, min(radius, to - at))) for at, to in zip(corner, other, strict=True))

    corners = (
        f"L{near(corner, before)}Q{corner[0]} {corner[1]} {near(corner, after)}"
        for before, corner, after in zip(points, points[1:], points[2:], strict=False)
    )
    return f"M{points[0][0]} {points[0][1]}{''.join(corners)}L{points[-1][0]} {points[-1][1]}"
