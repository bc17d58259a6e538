"""Items, and how they are paired with the items that they came from.

An item is a plain dict, `{json, binary?, pairedItem?}`. Records, and later nodes, share items and their parts,
so nothing changes one in place.
"""

from typing import Any

Fields = dict[str, Any]  # an item's `json`
Item = dict[str, Any]
Items = list[Item]
Outputs = list[Items]

_SHARED_PAIRS_LIMIT = 20_000
_shared_pairs: list[dict[str, int]] = []


def pairs(count: int) -> list[dict[str, int]]:
    """`{"item": i}` for the first `count` positions. Most are shared, which saves a dict per item and node."""
    global _shared_pairs
    shared = _shared_pairs
    if count <= len(shared):
        return shared[:count]
    made = shared + [{"item": index} for index in range(len(shared), count)]
    _shared_pairs = made[:_SHARED_PAIRS_LIMIT]
    return made


def paired_to_position(items: Items, input_index: int = 0) -> Items:
    """The items as a node receives them: each paired to its own input and position."""
    if input_index:
        return [{**item, "pairedItem": {"item": index, "input": input_index}} for index, item in enumerate(items)]
    return [
        item if item.get("pairedItem") is pair else {**item, "pairedItem": pair}
        for item, pair in zip(items, pairs(len(items)), strict=True)
    ]


def paired(index: int, fields: Fields, files: dict[str, Any] | None = None) -> Item:
    """A new item that came from the input item at `index`."""
    item = {"json": fields, "pairedItem": {"item": index}}
    return item | {"binary": files} if files else item


def error_item(message: str, index: int) -> Item:
    """What stands for a failed item when its node continues on errors."""
    return {"json": {"error": message}, "pairedItem": {"item": index}}


def as_items(entries: list[dict[str, Any]]) -> Items:
    """Take whole items as they are, and wrap bare objects. Pinned data and input files come in both forms."""
    if all(isinstance(entry.get("json"), dict) for entry in entries):
        return entries
    return [{"json": entry} for entry in entries]
