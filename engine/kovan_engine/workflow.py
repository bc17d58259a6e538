"""A workflow that is ready for any number of runs: an export's definition, with each node built by its type."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import msgspec

from kovan_engine.errors import Refusal, WorkflowRefused
from kovan_engine.model.definition import STICKY_NOTE, Definition, Export, Node, check_shape, faults_of
from kovan_engine.model.run import NodeHistory
from kovan_engine.node import NodeType
from kovan_engine.node.registry import build

MANUAL_TRIGGERS = ("n8n-nodes-base.manualTrigger", "n8n-nodes-base.start")


class Workflow(Definition):
    def __init__(self, export: dict[str, Any], checked: Export, types: dict[str, NodeType]) -> None:
        nodes = {name: built.node for name, built in types.items()}
        super().__init__(export, checked, nodes, {name: built.parameters for name, built in types.items()})
        self.types = types
        self.starts_children = any(built.starts_children for built in types.values())

    @classmethod
    def parse(cls, export: Any, builder: Callable[[Node], NodeType] = build) -> Self:
        """Raises `WorkflowRefused`, which lists every node that cannot run and why. `builder` may pin nodes."""
        checked = check_shape(export)
        types: dict[str, NodeType] = {}
        refusals: list[Refusal] = []
        for position, entry in enumerate(checked.nodes):
            if entry.get("type") == STICKY_NOTE:
                continue
            name = str(entry.get("name") or f"number {position + 1}")
            try:
                if name in types:
                    raise WorkflowRefused("another node has the same name. Rename one of them.")
                types[name] = _build(entry, builder)
            except WorkflowRefused as refused:
                refusals += [Refusal(name, each.cause, entry.get("type")) for each in refused.refusals]
        if refusals := refusals + faults_of(checked):
            raise WorkflowRefused(*refusals)
        return cls(export, checked, types)

    @property
    def uses_sandbox(self) -> bool:
        return any(built.uses_sandbox and not built.node.disabled for built in self.types.values())

    def start_node(self, preferred: tuple[str, ...] = MANUAL_TRIGGERS) -> str:
        """The first enabled trigger of the earliest preferred type, else of any type, else the only first node."""
        triggers = [built.node for built in self.types.values() if built.is_trigger and not built.node.disabled]
        if not triggers:
            # Nodes copied from the editor often come without their trigger.
            sub_nodes = {sender for name in self.attachments for sender in self.senders_attached_to(name)}
            roots = [name for name, inputs in self.graph.incoming.items() if not inputs and name not in sub_nodes]
            if len(roots) == 1 and not self.nodes[roots[0]].disabled:
                return roots[0]
            raise WorkflowRefused("The workflow has no enabled trigger to start from. Add a Manual Trigger.")
        ranks = {kind: rank for rank, kind in enumerate(preferred)}
        return min(triggers, key=lambda node: ranks.get(node.type, len(ranks))).name

    def incomplete_nodes(self, start: str) -> list[NodeType]:
        """The enabled nodes that `start` reaches and that have an empty required parameter."""
        return self._reached(start, [built for built in self._doubtful if built.missing])

    def unprepared_nodes(self, start: str) -> list[NodeType]:
        return self._reached(start, [built for built in self._doubtful if built.needs_preparing])

    def _reached(self, start: str, nodes: list[NodeType]) -> list[NodeType]:
        reached = self.graph.descendants(start) | {start} if nodes else ()
        return [built for built in nodes if built.node.name in reached]

    @cached_property
    def _doubtful(self) -> list[NodeType]:
        """Those that are incomplete, or may turn out to be."""
        enabled = (built for built in self.types.values() if not built.node.disabled)
        return [built for built in enabled if built.missing or built.needs_preparing]

    def whole_context(self, name: str, history: NodeHistory) -> dict[str, Any]:
        return self.types[name].whole_context(history)


def _build(entry: dict[str, Any], builder: Callable[[Node], NodeType]) -> NodeType:
    try:
        node = msgspec.convert({key: value for key, value in entry.items() if value is not None}, Node, strict=False)
    except msgspec.ValidationError as error:
        raise WorkflowRefused(f"it is malformed: {error}.") from None
    try:
        return builder(node)
    except WorkflowRefused:
        if node.disabled:  # it only passes its input on, whatever its type
            return NodeType(node)
        raise
