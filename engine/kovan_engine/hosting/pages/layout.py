"""Where each node is drawn: at its position in n8n's editor, if the export has usable ones.

As there, a node that has sub-nodes is wide and holds its own name, so that their lines can reach it from below.
"""

from collections import Counter
from typing import NamedTuple

from kovan_engine.model.graph import Graph
from kovan_engine.workflow import Workflow

SIZE = 64  # of a node's square
WIDE = 184
COLUMN, ROW = 220, 160
SUB_COLUMN, SUB_ROW = 130, 190
MARGIN_X, MARGIN_TOP = 72, 36
FARTHEST = 1e6

Point = tuple[float, float]


class Spot(NamedTuple):
    x: float
    y: float
    width: int
    is_sub_node: bool


def spots_of(workflow: Workflow) -> dict[str, Spot]:
    points = {name: node.position for name, node in workflow.nodes.items()}
    sub_nodes = {sender for name in workflow.attachments for sender in workflow.senders_attached_to(name)}
    is_usable = all(abs(value) < FARTHEST for point in points.values() for value in point)
    if not is_usable or len(set(points.values())) < len(points) or _is_too_tight(workflow, points):
        points = _in_columns(workflow, sub_nodes)
    left, top = (min(values) for values in zip(*points.values(), strict=True))
    return {
        name: Spot(round(x - left + MARGIN_X), round(y - top + MARGIN_TOP), _width(workflow, name), name in sub_nodes)
        for name, (x, y) in points.items()
    }


def _width(workflow: Workflow, name: str) -> int:
    return WIDE if name in workflow.attachments else SIZE


def _is_too_tight(workflow: Workflow, points: dict[str, Point]) -> bool:
    """Whether a wide node would cover another."""
    wide = [points[name] for name in workflow.attachments]
    return any(0 < x - left < WIDE and abs(y - top) < SIZE for left, top in wide for x, y in points.values())


def _in_columns(workflow: Workflow, sub_nodes: set[str]) -> dict[str, Point]:
    """For exports written by hand: each node goes to the right of its senders, with its sub-nodes under it."""
    columns: dict[str, int] = {}
    clusters: dict[str, dict[str, Point]] = {}
    placed: set[str] = set()
    # Sub-nodes come last. One is still unplaced then only if it is attached in a circle.
    for name in sorted(_senders_first(workflow.graph), key=sub_nodes.__contains__):
        if name not in placed:
            columns[name] = max((columns.get(each, -1) for each in workflow.graph.parents(name)), default=-1) + 1
            clusters[name] = _cluster(workflow, name, placed)
    widths: Counter[int] = Counter()
    for name, cluster in clusters.items():
        right = max(x + _width(workflow, each) for each, (x, _) in cluster.items())
        widths[columns[name]] = max(widths[columns[name]], round(right) + COLUMN - SIZE)
    lefts = [0]
    for column in range(len(widths)):
        lefts.append(lefts[-1] + widths[column])
    points: dict[str, Point] = {}
    filled: Counter[int] = Counter()
    for name, cluster in clusters.items():
        column = columns[name]
        points |= {each: (lefts[column] + x, filled[column] + y) for each, (x, y) in cluster.items()}
        filled[column] += round(max(y for _, y in cluster.values())) + ROW
    return points


def _cluster(workflow: Workflow, root: str, placed: set[str]) -> dict[str, Point]:
    """The root, and level by level those of its sub-nodes that are not `placed` yet, from the cluster's corner."""
    points: dict[str, Point] = {}
    level, y = {root: 0.0}, 0  # each with the left edge of its parent
    placed.add(root)
    while level:
        below: dict[str, float] = {}
        x = 0.0
        for name, under in level.items():
            points[name] = (x := max(x, under), y)
            below |= (fresh := {each: x for each in _senders_of(workflow, name) if each not in placed})
            placed.update(fresh)
            x += _width(workflow, name) + SUB_COLUMN - SIZE
        level, y = below, y + SUB_ROW
    row_end = max(x + _width(workflow, name) for name, (x, y) in points.items() if y <= SUB_ROW)
    return points | {root: (max((row_end - _width(workflow, root)) / 2, 0), 0)}


def kinds_of(workflow: Workflow, name: str) -> list[str]:
    """The kinds of connection under a node, from the left, in the order that n8n's agent has."""
    order = ("ai_languageModel", "ai_memory", "ai_tool")
    return sorted(workflow.attachments.get(name, ()), key=lambda kind: ((*order, kind).index(kind), kind))


def _senders_of(workflow: Workflow, name: str) -> list[str]:
    return [each for kind in kinds_of(workflow, name) for port in workflow.attachments[name][kind] for each in port]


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
