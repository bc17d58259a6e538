"""Lets a workflow run although kovan cannot run some of its nodes, because those are pinned or never reached."""

import re
from collections.abc import Collection
from typing import Any

from kovan_common.view.graph import reachable
from kovan_engine.errors import WorkflowRefused
from kovan_engine.model.definition import Export, check_shape
from kovan_engine.model.run import NodeRun
from kovan_engine.node import Call, Node, NodeError, NodeType, Outputs
from kovan_engine.node.registry import build
from kovan_engine.workflow import Workflow

# Without its package, only its name says that a type is a trigger.
_TRIGGER_TYPE = re.compile(r"trigger(V\d+)?$|\.emailReadImap$", re.IGNORECASE)
_NOT_PINNED = "The node cannot run, and is not pinned"


class StandIn(NodeType):
    """Holds a node's place in the graph. As the start of an execution it gives the input, and elsewhere it fails."""

    def __init__(self, node: Node, export: Export, why: str = "", *, is_trigger: bool = False) -> None:
        super().__init__(node)
        self.why = why  # the node cannot run
        self.is_trigger = is_trigger or bool(_TRIGGER_TYPE.search(node.type))  # type: ignore[misc]
        connected = len(export.connections.get(node.name, {}).get("main", ()))
        self.outputs = max(1, connected - (node.on_error == "continueErrorOutput"))

    async def run(self, call: Call) -> Outputs | None:
        if call.source is None and self.is_trigger:
            return [call.items]
        raise NodeError(_NOT_PINNED, self.why)

    def has_failed_in(self, node_run: NodeRun) -> bool:
        return bool(node_run.get("error", {}).get("message") == _NOT_PINNED)


def parse_with_pins(export: Any) -> Workflow:
    """`Workflow.parse` for a manual execution, in which a node with pinned data does not run, whatever its type."""
    if not (isinstance(export, dict) and export.get("pinData")):
        return Workflow.parse(export)
    checked = check_shape(export)
    idle = _with_sub_nodes(checked, checked.pin_data or {})

    def builder(node: Node) -> NodeType:
        try:
            return build(node)
        except WorkflowRefused as refused:
            if node.name not in idle:
                raise
            return StandIn(node, checked, str(refused))

    return Workflow.parse(export, builder)


def users_of_sub_nodes(export: Export) -> dict[str, set[str]]:
    """A sub-node, such as an agent's model or tool, has no main connection, and runs only within its users."""
    users, in_flow = dict[str, set[str]](), set()
    for sender, ports in export.connections.items():
        for kind, outputs in ports.items():
            targets = {target.node for connections in outputs for target in connections or ()}
            if kind != "main":
                users.setdefault(sender, set()).update(targets)
            elif targets:
                in_flow |= {sender, *targets}
    return {name: targets for name, targets in users.items() if name not in in_flow}


def _with_sub_nodes(export: Export, pinned: Collection[str]) -> set[str]:
    users = users_of_sub_nodes(export)

    def roots_of(name: str) -> set[str]:
        return reachable(name, lambda each: () if each in pinned else users.get(each, ())) - users.keys()

    return {*pinned, *(name for name in users if roots_of(name).issubset(pinned))}
