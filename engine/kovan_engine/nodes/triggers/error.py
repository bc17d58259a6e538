"""Error Trigger: where an error workflow starts."""

from typing import Any

from kovan_engine.model.run import Run
from kovan_engine.node import Item, NodeType
from kovan_engine.workflow import Workflow


class ErrorTrigger(NodeType):
    known = ("notice",)
    is_trigger = True


def error_trigger_of(workflow: Workflow) -> str | None:
    triggers = (built.node for built in workflow.types.values() if isinstance(built, ErrorTrigger))
    return next((node.name for node in triggers if not node.disabled), None)


def trigger_failure_item(workflow: Workflow, error: dict[str, Any]) -> Item:
    """For a failure outside any execution."""
    about = {"id": workflow.id, "name": workflow.name}
    return {"json": {"trigger": {"error": error, "mode": "trigger"}, "workflow": about}}


def failure_item(workflow: Workflow, run: Run, base_url: str) -> Item:
    execution = {"id": run.id, "url": f"{base_url}executions/{run.id}"}
    if run.retry_of:
        execution["retryOf"] = run.retry_of
    failed = (run.error or {}).get("node", {}).get("name", run.last_node)
    return {
        "json": {
            "execution": execution | {"error": run.error, "lastNodeExecuted": failed, "mode": run.mode},
            "workflow": {"id": workflow.id, "name": workflow.name},
        }
    }
