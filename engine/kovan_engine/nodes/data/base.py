"""What the data nodes share."""

from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.model.values.conversion import describe
from kovan_engine.model.values.kinds import UNDEFINED, without_dates
from kovan_engine.model.values.text import field_list, to_text
from kovan_engine.node.call import Call
from kovan_engine.node.node_type import Node, NodeType

Fields = dict[str, Any]


class ListNode(NodeType):
    """One of the nodes that Item Lists was split into. `lists_version` is set when it stands in for that node."""

    def __init__(self, node: Node, lists_version: float | None = None) -> None:
        super().__init__(node)
        self.lists_version = lists_version

    def is_lists_before(self, version: float) -> bool:
        return self.lists_version is not None and self.lists_version < version


def entries(collection: Any, name: str, /, **defaults: Any) -> list[Fields]:
    """The rows that the editor keeps under `name`, each with what an export leaves out."""
    rows = collection.get(name) if isinstance(collection, dict) else None
    return [defaults | row for row in rows or () if isinstance(row, dict)]


def names_in(value: Any, parameter: str) -> list[str]:
    """Field names, given as comma-separated text or as a list."""
    if isinstance(value, str):
        return field_list(value)
    if isinstance(value, list):
        return [to_text(name) for name in value]
    raise NodeError(
        f"The '{parameter}' parameter must be a string of fields separated by commas or an array of strings."
    )


def fields_of(call: Call) -> list[Fields]:
    return [item["json"] for item in call.received[0]]


def as_fields(json: Any) -> Fields:
    if not isinstance(json, dict):
        raise NodeError(
            f"An item is the bare value {describe(json)}, so it has no fields",
            "Put it in a field first: Edit Fields with {{ $json }}, and without other input fields.",
        )
    return json


def copy_of(json: Any) -> Fields:
    """An item's fields, to be changed with the functions of `paths`. As in n8n, a copy holds dates as text."""
    return dict(without_dates(as_fields(json)))


def is_absent(column: list[Any]) -> bool:
    return column.count(UNDEFINED) == len(column)


def field_not_found(name: str, *, literal: bool, item: int | None = None) -> NodeError:
    remedy = "Turn off 'Disable Dot Notation' to read a nested field." if literal and "." in name else None
    return NodeError(f"Couldn't find the field '{name}' in the input data", remedy, item=item)


def hint_not_found(call: Call, name: str) -> None:
    call.hint("fieldNotFound", f"No input item has the field '{name}'.")
