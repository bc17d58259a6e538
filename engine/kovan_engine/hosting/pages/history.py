"""An execution's node runs, boiled down to the few numbers that the drawing and the timeline need."""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from kovan_engine.model.tokens import Tokens, total

PAUSE_MS = 1000  # a longer gap between two node runs is left out of the timeline


class Timing(Struct, rename="camel", gc=False):
    """The part of a node run that is read here."""

    start_time: float
    execution_time: float
    execution_status: str
    failed_item_count: int = 0
    connection: str | None = None  # of a sub-node
    tokens: Tokens | None = None


class NodeTimings:
    def __init__(self, name: str) -> None:
        self.name = name
        self.is_sub_node = False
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
        self.main_positions = array("l")  # of the runs that are no sub-node's
        self.pauses: list[tuple[float, float]] = []  # where on the timeline, and how long
        self.length_ms = 0.0
        self._zero = 0.0  # the clock's time at the start of the timeline, were there no pauses
        self.tokens: dict[int, Tokens] = {}  # by position
        self._ended_ms = 0.0  # where the last run of a node with main connections ends
        # A root is recorded after its sub-nodes' runs. Until then, these have the node, the run and the start of each.
        self._rootless: list[tuple[NodeTimings, int, float]] = []

    def add(self, name: str, timing: Timing, item_counts: Sequence[int]) -> None:
        if not (node := self.nodes.get(name)):
            node = self.nodes[name] = NodeTimings(name)
        start = self._place_step(node, timing) if timing.connection else self._place(timing)
        self.length_ms = max(self.length_ms, start + timing.execution_time)
        if timing.tokens:
            self.tokens[len(self.order)] = timing.tokens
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

    def tokens_of(self, positions: Iterable[int]) -> Tokens | None:
        return total(self.tokens[each] for each in positions if each in self.tokens)

    def _place(self, timing: Timing) -> float:
        gap = min([timing.start_time, *(at for _, _, at in self._rootless)]) - self._zero - self._ended_ms
        if gap > PAUSE_MS or not self.order:
            if self.order:
                self.pauses.append((self._ended_ms, gap))
            self._zero += gap
        # Starts are recorded in whole milliseconds and many nodes take less, so without `max` their bars would overlap.
        start = max(timing.start_time - self._zero, self._ended_ms)
        for node, run, started in self._rootless:
            node.starts[run] = max(started - self._zero, self._ended_ms)
        self._rootless.clear()
        self.main_positions.append(len(self.order))
        self.length_ms = self._ended_ms = start + timing.execution_time
        return start

    def _place_step(self, node: NodeTimings, timing: Timing) -> float:
        """For now. Only its root's start tells whether the time before it was a pause."""
        node.is_sub_node = True
        self._rootless.append((node, len(node.positions), timing.start_time))
        return self._ended_ms + max(timing.start_time - self._rootless[0][2], 0)
