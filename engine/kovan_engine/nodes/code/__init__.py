"""Nodes that run their author's code in a sandbox."""

NODES = {
    "n8n-nodes-base.code": f"{__name__}.code:Code",
    "n8n-nodes-base.function": f"{__name__}.function:Function",
    "n8n-nodes-base.functionItem": f"{__name__}.function:FunctionItem",
}
