"""For nodes that call a sub-workflow: finding it, where it starts, and what it gives back once it has ended."""

from collections.abc import Iterator
from typing import Any

from kovan_engine.errors import WorkflowRefused
from kovan_engine.model.run import Run
from kovan_engine.node import Call, Items, Node, NodeError, Outputs, pairs
from kovan_engine.workflow import MANUAL_TRIGGERS, Workflow

TRIGGER = "n8n-nodes-base.executeWorkflowTrigger"


async def find_stored(call: Call, workflow_id: str) -> Workflow:
    try:
        found: Workflow = await call.services.children.find(workflow_id)
    except WorkflowRefused as refused:
        raise _cannot_run(refused) from None
    return found


def parse_inline(call: Call, export: Any) -> Workflow:
    if not isinstance(export, dict):
        raise NodeError("The workflow JSON is not valid. Paste a whole export.")
    inherited = {"id": call.workflow.id, "settings": call.workflow.settings}
    try:
        return Workflow.parse(inherited | {key: value for key, value in export.items() if value is not None})
    except WorkflowRefused as refused:
        raise _cannot_run(refused) from None


def _cannot_run(refused: WorkflowRefused) -> NodeError:
    return NodeError(f"The sub-workflow cannot run. {refused}")


def start_of(workflow: Workflow) -> Node:
    starts = [node for kind in (TRIGGER, *MANUAL_TRIGGERS) for node in workflow.nodes.values() if node.type == kind]
    if not starts:
        raise NodeError("Missing node to start execution", "Give the sub-workflow an Execute Workflow Trigger.")
    return starts[0]


def outputs_of(child: Run, *, all_runs: bool) -> Outputs:
    """Every output of the child's last node. Raises the child's error."""
    if child.status != "success":
        error = child.error or {"message": f"The sub-workflow ended as {child.status}"}
        description = error.get("description")
        if "node" in error and "executionId" not in error:  # an error from a deeper child names its node already
            description = f"It failed in node {error['node']['name']!r} of a sub-workflow. {description or ''}".strip()
        raise NodeError(error["message"], description, executionId=child.id)
    node_runs = child.run_data.get(child.last_node or "", [])
    outputs: Outputs = [[]]
    for node_run in node_runs if all_runs else node_runs[-1:]:
        extend_outputs(outputs, node_run["data"]["main"])
    return outputs


def extend_outputs(outputs: Outputs, more: Outputs) -> None:
    outputs += ([] for _ in range(len(outputs), len(more)))
    for collected, items in zip(outputs, more, strict=False):
        collected += items


def paired_through(child: Run, items: Items, sent: int) -> Items:
    """Pair the child's items with the `sent` items that it was given, as n8n does.

    n8n follows only each run's first source, from the last run, and falls back on the item's own position wherever
    a step gives no single pair. That is cruder than `$('Node').item`, and workflows see the result.
    """
    traced = {at: item["pairedItem"] for at, item in enumerate(items) if item.get("pairedItem")}
    for outputs in _earlier_outputs(child):
        # An item whose trail was lost finds it again only where the output reaches its position.
        positions = {*traced, *range(min(len(items), len(outputs[0]) if outputs else 0))}
        traced = {at: pair for at in positions if (pair := _step(outputs, traced.get(at), at)) is not None}
    everything = pairs(sent)
    return [
        {**item, "pairedItem": traced.get(at, item["pairedItem"])}
        if item.get("pairedItem")
        else {**item, "pairedItem": {"item": at} if len(items) == sent else everything}
        for at, item in enumerate(items)
    ]


def _earlier_outputs(child: Run) -> Iterator[Outputs]:
    sources = child.node_runs[-1][1]["source"] if child.node_runs else []
    while sources and (source := sources[0]):
        node_run = child.run_data[source["previousNode"]][source["previousNodeRun"]]
        yield node_run["data"]["main"]
        sources = node_run["source"]


def _step(outputs: Outputs, pair: Any, position: int) -> Any:
    pair = {"item": pair} if type(pair) is int else pair if isinstance(pair, dict) else {}
    try:
        return outputs[pair.get("input") or 0][pair.get("item", position)].get("pairedItem")
    except (LookupError, TypeError):
        return None
