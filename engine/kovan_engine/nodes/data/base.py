"""What the data nodes share."""

from typing import Any

from kovan_engine.node import UNDEFINED, Call, Node, NodeError, NodeType


class ListNode(NodeType):
    """One of the nodes that Item Lists was split into. `lists_version` is set when it stands in for that node."""

    def __init__(self, node: Node, lists_version: float | None = None) -> None:
        super().__init__(node)
        self.lists_version = lists_version

    def is_lists_before(self, version: float) -> bool:
        return self.lists_version is not None and self.lists_version < version


def is_absent(column: list[Any]) -> bool:
    return column.count(UNDEFINED) == len(column)


def field_not_found(name: str, *, literal: bool, item: int | None = None) -> NodeError:
    remedy = "Turn off 'Disable Dot Notation' to read a nested field." if literal and "." in name else None
    return NodeError(f"Couldn't find the field '{name}' in the input data", remedy, item=item)


def hint_not_found(call: Call, name: str) -> None:
    call.hint("fieldNotFound", f"No input item has the field '{name}'.")
