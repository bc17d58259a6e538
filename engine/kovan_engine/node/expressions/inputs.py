"""Cutting a node's input down to what its expressions can read, before it goes to the sandbox."""

from typing import Any

from kovan_engine.model.items import paired_to_position
from kovan_engine.node.call import Call

# Names that hand out whole items, and names that run code which is not known beforehand.
_WHOLE_ITEMS = frozenset({"$input", "$items", "$item", "$thisItem", "$data"})
_OPEN = frozenset({"$evaluateExpression", "$parameter"})

# The keys that are read, each with what is read below it. None stands for everything.
Tree = dict[str, "Tree"] | None


class Needs:
    """`names` are those that the code mentions, and `reads` the paths in `$json` below which it may look."""

    def __init__(self, names: set[str], reads: list[list[str]]) -> None:
        self.names = names
        self.is_open = not names.isdisjoint(_OPEN)
        self._is_whole = self.is_open or not names.isdisjoint(_WHOLE_ITEMS)
        self.wants_items = self._is_whole or "$binary" in names
        self._tree = _tree(reads)

    def input(self, call: Call, start: int, stop: int) -> list[Any]:
        """All the items if `wants_items`, and else only the fields of those from `start` to `stop`."""
        if self._is_whole:
            return paired_to_position(call.main_items, call.main_input)
        items = call.main_items if self.wants_items else call.main_items[start:stop]
        rows = _pruned([item["json"] for item in items], self._tree)
        if not self.wants_items:
            return rows
        return [{"json": row, "binary": file_facts(item)} for row, item in zip(rows, items, strict=True)]


def file_facts(item: dict[str, Any]) -> dict[str, Any]:
    """`$binary`: an item's files without their content."""
    files = (item.get("binary") or {}).items()
    return {name: {key: fact for key, fact in file.items() if key != "data"} for name, file in files}


def _tree(paths: list[list[str]]) -> Tree:
    if [] in paths:
        return None
    return {key: _tree([path[1:] for path in paths if path[0] == key]) for key in sorted({path[0] for path in paths})}


def _pruned(column: list[Any], tree: Tree) -> list[Any]:
    if tree is None:
        return column
    if set(map(type, column)) != {dict}:
        objects = iter(_pruned([value for value in column if type(value) is dict] or [{}], tree))
        return [next(objects) if type(value) is dict else value for value in column]
    rows: list[dict[str, Any]] = [{} for _ in column]
    for key, below in tree.items():
        try:
            holders, values = rows, [fields[key] for fields in column]
        except KeyError:
            holders = [row for row, fields in zip(rows, column, strict=True) if key in fields]
            values = [fields[key] for fields in column if key in fields]
        for row, value in zip(holders, _pruned(values, below), strict=True):
            row[key] = value
    return rows
