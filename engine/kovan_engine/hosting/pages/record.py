"""One execution as the pages read it, whether from the store or from memory. Items are read only when asked for."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

from anyio import to_thread

from kovan_engine.hosting.pages.history import History, NodeTimings
from kovan_engine.hosting.redaction import Redaction
from kovan_engine.model.run import NodeRun, Run
from kovan_engine.workflow import Workflow

Port = Sequence[Any]  # items, each a dict or undecoded JSON


class Place(NamedTuple):
    """One run of one node."""

    node: str
    run: int


class Child(NamedTuple):
    id: int
    workflow_name: str
    status: str


class Record(ABC):
    """Of `run`, only the state is used. A node that has begun and not ended counts as one more node run, the last.

    All that it gives out has passed `redaction`.
    """

    def __init__(self, workflow: Workflow, run: Run, history: History, redaction: Redaction) -> None:
        self.workflow = workflow
        self.redaction = redaction
        self.run = redaction.state(run)
        self.history = history
        has_open_node = run.stack and run.status not in ("success", "error")
        self.open_node = run.stack[-1].node if has_open_node else None
        self.steps = len(history.order) + (self.open_node is not None)
        self.last_number = len(history.main_positions) + (self.open_node is not None)

    def run_count(self, node: str) -> int:
        return len(self._positions(node)) + (node == self.open_node)

    def position_of(self, place: Place) -> int:
        positions = self._positions(place.node)
        return positions[place.run] if place.run < len(positions) else len(self.history.order)

    def place_at(self, position: int) -> Place | None:
        if not 0 <= position < self.steps:
            return None
        order = self.history.order
        node = order[position].name if position < len(order) else str(self.open_node)
        return Place(node, bisect_left(self._positions(node), position))

    def number_of(self, place: Place) -> int:
        """Its place in the execution's order, from 1. Sub-nodes' runs do not count, and have their root's number."""
        return bisect_left(self.history.main_positions, self.position_of(place)) + 1

    def numbered(self, number: int) -> Place | None:
        positions = self.history.main_positions
        if not 1 <= number <= self.last_number:
            return None
        return self.place_at(positions[number - 1] if number <= len(positions) else len(self.history.order))

    def steps_of(self, root: Place) -> list[int]:
        """The positions of its sub-nodes' runs, in the order in which they began. They are recorded just before it."""
        order, number = self.history.order, self.number_of(root)
        if self.numbered(number) != root:
            return []
        positions = range(self.history.main_positions[number - 2] + 1 if number > 1 else 0, self.position_of(root))
        return sorted(positions, key=lambda at: order[at].starts[bisect_left(order[at].positions, at)])

    def opening_place(self) -> Place:
        """Where the execution is, or ended. If it succeeded in spite of a failure, where that was."""
        if self.run.status == "success" and (continued := self.continued_nodes()):
            return self.run_to_show(continued[0].name)
        return self.place_at(self.steps - 1) or Place(next(iter(self.workflow.nodes)), 0)

    def continued_nodes(self) -> list[NodeTimings]:
        """Those that failed, as a whole or on some items, and did not stop the execution."""
        culprit = self.history.order[-1] if self.run.status != "success" and self.history.order else None
        # An agent deals with a failed tool itself, or else fails. Its steps show which.
        nodes = [each for each in self.history.nodes.values() if not each.is_sub_node]
        return [each for each in nodes if each.failed_items or (each.failed_run is not None and each is not culprit)]

    def status_of(self, node: str) -> str:
        if node == self.open_node:
            return self.run.status
        if self.workflow.nodes[node].disabled:
            return "disabled"
        if past := self.history.nodes.get(node):
            return "error" if past.failed_run is not None else "continued" if past.failed_items else "success"
        return "waiting" if node in self.run.waiting else "idle"

    def run_to_show(self, node: str) -> Place:
        """The run to show first: one that is under way, else one that failed, else the last."""
        past = self.history.nodes.get(node)
        for failed in (past.failed_run, past.run_with_failed_items) if past and node != self.open_node else ():
            if failed is not None:
                return Place(node, failed)
        return Place(node, max(self.run_count(node) - 1, 0))

    async def node_run(self, place: Place) -> NodeRun:
        """In n8n's shape, without its `data`: that is `outputs`."""
        if (position := self.position_of(place)) < len(self.history.order):
            return self.redaction.node_run(
                {key: value for key, value in (await self._node_run(position)).items() if key != "data"}
            )
        entry = self.run.stack[-1]
        begun = {"executionStatus": self.run.status, "source": [each and each.record() for each in entry.sources]}
        return (
            begun if entry.items is None else begun | {"inputOverride": {"main": self.redaction.ports([entry.items])}}
        )

    async def outputs(self, place: Place) -> Sequence[Port | None]:
        position = self.position_of(place)
        outputs = await self._outputs(position) if position < len(self.history.order) else ()
        return await to_thread.run_sync(self.redaction.ports, outputs) if self.redaction else outputs

    async def inputs(self, node_run: NodeRun) -> list[Port]:
        if "inputOverride" in node_run:
            return list(node_run["inputOverride"]["main"])
        inputs: list[Port] = []
        for source in node_run["source"]:
            outputs = await self.outputs(place_of(source)) if source else ()
            output = source["previousNodeOutput"] if source else 0
            inputs.append((outputs[output] if output < len(outputs) else None) or ())
        return inputs

    async def children(self, place: Place, limit: int) -> list[Child]:
        """The executions that this node run started."""
        return []

    def _positions(self, node: str) -> Sequence[int]:
        return self.history.nodes[node].positions if node in self.history.nodes else ()

    @abstractmethod
    async def _node_run(self, position: int) -> NodeRun: ...

    @abstractmethod
    async def _outputs(self, position: int) -> Sequence[Port | None]: ...


def place_of(source: dict[str, Any]) -> Place:
    return Place(source["previousNode"], source["previousNodeRun"])
