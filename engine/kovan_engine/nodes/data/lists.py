"""What the list nodes share: the quirks of Item Lists, and how they report a missing field."""

from typing import Any

from kovan_engine.node import UNDEFINED, Call, Node, NodeError


def lists_version(node: Node) -> float | None:
    """The node's version if it is an Item Lists, for which one of the six types that replaced it stands in."""
    return node.type_version if node.type == "n8n-nodes-base.itemLists" else None


def is_lists_before(node: Node, version: float) -> bool:
    return lists_version(node) is not None and node.type_version < version


def is_absent(column: list[Any]) -> bool:
    return column.count(UNDEFINED) == len(column)


def field_not_found(name: str, *, literal: bool, item: int | None = None) -> NodeError:
    remedy = "Turn off 'Disable Dot Notation' to read a nested field." if literal and "." in name else None
    return NodeError(f"Couldn't find the field '{name}' in the input data", remedy, item=item)


def hint_not_found(call: Call, name: str) -> None:
    call.hint("fieldNotFound", f"No input item has the field '{name}'.")
