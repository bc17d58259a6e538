"""What a node sees. A node type imports what it needs from here."""

from kovan_engine.node.node_type import NodeType

__all__ = ["NodeType"]
