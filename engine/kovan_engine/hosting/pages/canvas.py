"""Lays a workflow out for drawing, at the positions that it has in n8n's editor."""

import textwrap
from collections import Counter
from typing import NamedTuple

from kovan_engine.hosting.pages import symbols
from kovan_engine.hosting.pages.record import Place, Record
from kovan_engine.model.graph import Connection, Graph
from kovan_engine.workflow import Workflow

SIZE = 64  # of a node's square
COLUMN, ROW = 220, 160
MARGIN_X, MARGIN_TOP, MARGIN_BOTTOM = 72, 36, 102
RETURN_BELOW = 76  # how far under the nodes an edge runs back
FIT_HEIGHT = 520
SMALLEST_SCALE = 0.7  # below it names cannot be read, so the drawing scrolls instead
LABEL_SPOTS = (0.5, 0.78, 0.22, 0.65, 0.35)  # along an edge, the best first
FARTHEST = 1e6

Point = tuple[float, float]


class Box(NamedTuple):
    place: Place
    x: float
    y: float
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


class Canvas(NamedTuple):
    width: float
    height: float
    widest: int  # on the screen, in pixels
    narrowest: int
    boxes: list[Box]  # in run order, which the Tab key follows
    edges: list[Edge]


def canvas_of(record: Record, explained: set[str]) -> Canvas:
    points = _points(record.workflow)
    boxes = [_box(record, name, point, name in explained) for name, point in points.items()]
    boxes.sort(key=lambda box: (box.order is None, box.order, box.x, box.y))
    edges = [_edge(record, link, points) for links in record.workflow.graph.outgoing.values() for link in links]
    width = max(x for x, _ in points.values()) + SIZE + MARGIN_X
    height = max(y for _, y in points.values()) + SIZE + MARGIN_BOTTOM
    scale = max(min(1, FIT_HEIGHT / height), SMALLEST_SCALE)
    edges.sort(key=lambda edge: edge.items > 0)
    return Canvas(width, height, round(width * scale), round(width * SMALLEST_SCALE), boxes, edges)


def _points(workflow: Workflow) -> dict[str, Point]:
    points = {name: node.position for name, node in workflow.nodes.items()}
    is_usable = all(abs(value) < FARTHEST for point in points.values() for value in point)
    if not is_usable or len(set(points.values())) < len(points):
        points = _in_columns(workflow)
    left, top = (min(values) for values in zip(*points.values(), strict=True))
    return {name: (round(x - left + MARGIN_X), round(y - top + MARGIN_TOP)) for name, (x, y) in points.items()}


def _in_columns(workflow: Workflow) -> dict[str, Point]:
    """For exports written by hand, whose nodes lie on top of each other: each goes to the right of its senders."""
    columns: dict[str, int] = {}
    points: dict[str, Point] = {}
    filled: Counter[int] = Counter()
    for name in _senders_first(workflow.graph):
        columns[name] = column = max((columns.get(each, -1) for each in workflow.graph.parents(name)), default=-1) + 1
        points[name] = (column * COLUMN, filled[column] * ROW)
        filled[column] += 1
    return points


def _senders_first(graph: Graph) -> list[str]:
    """A topological order, but for the edges that close loops."""
    seen, finished = set[str](), []
    pending = [(name, False) for name in sorted(graph.incoming, key=lambda name: not graph.incoming[name])]
    while pending:
        name, is_done = pending.pop()
        if is_done:
            finished.append(name)
        elif name not in seen:
            seen.add(name)
            pending += [(name, True), *((child, False) for child in graph.children(name))]
    return finished[::-1]


def _box(record: Record, name: str, point: Point, has_reasons: bool) -> Box:
    runs = record.run_count(name)
    lines = textwrap.wrap(name[:100], 20, max_lines=2, placeholder="…")
    order = record.position_of(Place(name, 0)) + 1 if runs else None
    icon = symbols.icon_of(record.workflow.types[name])
    return Box(record.run_to_show(name), *point, lines, icon, record.status_of(name), order, runs, has_reasons)


def _edge(record: Record, link: Connection, points: dict[str, Point]) -> Edge:
    workflow, sender = record.workflow, record.workflow.types[link.sender]
    (x1, top1), (x2, top2) = points[link.sender], points[link.target]
    x1 += SIZE
    y1 = top1 + _port_offset(link.output, symbols.output_count(sender))
    y2 = top2 + _port_offset(link.input, len(workflow.graph.incoming[link.target]))
    if x2 > x1:
        bend = max((x2 - x1) / 2, 30)
        path = f"M{x1} {y1}C{x1 + bend} {y1} {x2 - bend} {y2} {x2} {y2}"
        spots = [(_bezier(t, x1, x1 + bend, x2 - bend, x2), _bezier(t, y1, y1, y2, y2)) for t in LABEL_SPOTS]
        # A label must not cover a node. Only a long edge can pass under one, so short ones skip the search.
        others = points.values() if x2 - x1 > COLUMN else ()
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


def _covers(node: Point, spot: Point) -> bool:
    """Whether a label at `spot` would touch the node or its name."""
    return abs(spot[0] - node[0] - SIZE / 2) < SIZE and -10 < spot[1] - node[1] < SIZE + 50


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
