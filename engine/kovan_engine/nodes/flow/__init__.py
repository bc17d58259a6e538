"""Nodes that steer items: they branch, join, loop, wait and call."""

_CLASSES = {
    "manualTrigger": "basic:ManualTrigger",
    "start": "basic:ManualTrigger",
    "noOp": "basic:NoOp",
    "limit": "basic:Limit",
    "stopAndError": "basic:StopAndError",
    "if": "branching:If",
    "filter": "branching:Filter",
    "switch": "switch:Switch",
    "merge": "merge:Merge",
    "splitInBatches": "loop:LoopOverItems",
    "wait": "wait:Wait",
    "executeWorkflow": "execute_workflow:ExecuteWorkflow",
    "executeWorkflowTrigger": "execute_workflow_trigger:ExecuteWorkflowTrigger",
}

NODES = {f"n8n-nodes-base.{name}": f"{__name__}.{reference}" for name, reference in _CLASSES.items()}
