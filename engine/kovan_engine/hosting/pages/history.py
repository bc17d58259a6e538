"""An execution's node runs, boiled down to the few numbers that the drawing and the timeline need."""

from array import array
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

PAUSE_MS = 1000  # a longer gap between two node runs is left out of the timeline


class Timing(Struct, rename="camel", gc=False):
    """The part of a node run that is read here."""

    start_time: float
    execution_time: float
    execution_status: str
    failed_item_count: int = 0


class NodeTimings:
    def __init__(self, name: str) -> None:
        self.name = name
        self.positions = array("l")  # of its runs, among those of all nodes
        self.starts = array("d")  # milliseconds along the timeline
        self.durations = array("d")
        self.items: Counter[int] = Counter()  # by output, over all runs
        self.failed_run: int | None = None  # the latest
        self.failed_items = 0  # on which it went on, over all runs
        self.run_with_failed_items: int | None = None  # the first


class History:
    """It only grows, so a page that follows a running execution reads each node run once."""

    def __init__(self) -> None:
        self.nodes: dict[str, NodeTimings] = {}  # in the order of their first runs
        self.order: list[NodeTimings] = []
        self.pauses: list[tuple[float, float]] = []  # where on the timeline, and how long
        self.length_ms = 0.0
        self._zero = 0.0  # the clock's time at the start of the timeline, were there no pauses

    def add(self, name: str, timing: Timing, item_counts: Sequence[int]) -> None:
        if not (node := self.nodes.get(name)):
            node = self.nodes[name] = NodeTimings(name)
        gap = timing.start_time - self._zero - self.length_ms
        if gap > PAUSE_MS or not self.order:
            if self.order:
                self.pauses.append((self.length_ms, gap))
            self._zero += gap
        # Starts are recorded in whole milliseconds and many nodes take less, so without `max` their bars would overlap.
        start = max(timing.start_time - self._zero, self.length_ms)
        self.length_ms = start + timing.execution_time
        if timing.execution_status == "error":
            node.failed_run = len(node.positions)
        if timing.failed_item_count and not node.failed_items:
            node.run_with_failed_items = len(node.positions)
        node.failed_items += timing.failed_item_count
        node.positions.append(len(self.order))
        node.starts.append(start)
        node.durations.append(timing.execution_time)
        for output, count in enumerate(item_counts):
            node.items[output] += count
        self.order.append(node)
