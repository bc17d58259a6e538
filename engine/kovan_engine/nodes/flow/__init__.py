"""Nodes that steer items and leave their fields alone."""

_BASE = "n8n-nodes-base"

NODES = {
    f"{_BASE}.manualTrigger": f"{__name__}.basic:ManualTrigger",
    f"{_BASE}.start": f"{__name__}.basic:ManualTrigger",
    f"{_BASE}.noOp": f"{__name__}.basic:NoOp",
}
