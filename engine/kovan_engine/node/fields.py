"""Reading the fields of items, and the lists that the editor keeps in parameters."""

from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.model.items import Fields
from kovan_engine.model.values.conversion import describe
from kovan_engine.model.values.kinds import without_dates
from kovan_engine.model.values.text import field_list, to_text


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
