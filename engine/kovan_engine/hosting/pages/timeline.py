"""A lane for each node that ran. Runs that touch are drawn as one bar, so a page's size does not grow with them."""

from bisect import bisect_right
from typing import NamedTuple

from kovan_engine.hosting.pages.history import NodeTimings
from kovan_engine.hosting.pages.record import Place, Record

WIDTH = 200
THINNEST = 2


class Lane(NamedTuple):
    place: Place
    order: int | None  # None for a sub-node
    status: str
    runs: int
    total_ms: float | None  # None for a node whose first run has not ended
    bars: list[tuple[float, float]]


class Timeline(NamedTuple):
    lanes: list[Lane]
    pauses: list[int]
    paused_ms: float


def timeline_of(record: Record) -> Timeline:
    history = record.history
    scale = (WIDTH - THINNEST) / max(history.length_ms, 0.01)
    lanes = []
    for name in _roots_first(record):
        past = history.nodes.get(name)
        order = None if past and past.is_sub_node else record.number_of(Place(name, 0))
        total_ms, bars = (sum(past.durations), _bars(past, scale)) if past else (None, [])
        lanes.append(
            Lane(record.run_to_show(name), order, record.status_of(name), record.run_count(name), total_ms, bars)
        )
    pauses = sorted({round(at * scale) for at, _ in history.pauses})
    return Timeline(lanes, pauses, sum(length for _, length in history.pauses))


def _roots_first(record: Record) -> list[str]:
    """In the order of their first runs, but for sub-nodes, which are recorded before their root and shown after it."""
    names, waiting = list[str](), list[str]()
    for name in dict.fromkeys([*record.history.nodes, *filter(None, [record.open_node])]):
        if (past := record.history.nodes.get(name)) and past.is_sub_node:
            waiting.append(name)
        else:
            names += [name, *waiting]
            waiting.clear()
    return names + waiting


def _bars(node: NodeTimings, scale: float) -> list[tuple[float, float]]:
    """The left edge and width of each."""
    bars: list[tuple[float, float]] = []
    run = 0
    while run < len(node.starts):
        left = node.starts[run] * scale
        # A loop can have a million runs. All that start within this bar's least width are skipped in one search.
        last = max(bisect_right(node.starts, (left + THINNEST) / scale) - 1, run)
        right = max((node.starts[last] + node.durations[last]) * scale, left + THINNEST)
        if bars and left - sum(bars[-1]) < 1:
            left = bars.pop()[0]
        bars.append((round(left, 1), round(right - left, 1)))
        run = last + 1
    return bars
