"""The nodes that only pass items on."""

from kovan_engine.node import NodeType


class ManualTrigger(NodeType):
    known = ("notice",)
    is_trigger = True


class NoOp(NodeType):
    pass
