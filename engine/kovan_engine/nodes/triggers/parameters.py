"""Expressions in parameters that are read outside an execution, such as a webhook's path or a cron expression."""

from typing import Any

from kovan_engine.model.items import Item
from kovan_engine.model.run import Run
from kovan_engine.node import Node
from kovan_engine.node.call import Call
from kovan_engine.node.expressions.parameters import Parameters
from kovan_engine.node.services import Services
from kovan_engine.workflow import Workflow


async def evaluate_outside(
    parameters: Parameters,
    workflow: Workflow,
    node: Node,
    services: Services,
    run: Run | None = None,
    item: Item | None = None,
) -> dict[str, Any]:
    """The parameters as `node` would see them with `item` as its input. Raises `NodeError`."""
    items = [item or {"json": {}}]
    run = run or Run.start(workflow, items, node=node.name, mode="trigger")
    call = Call.outside(workflow, run, services, node.name, items)
    values: dict[str, Any] = (await parameters.evaluate(call)).get(())
    return values
