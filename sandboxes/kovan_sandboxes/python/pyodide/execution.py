"""The smaller objects behind the Pyodide-era names."""

from typing import Any

from kovan_sandboxes.python.pyodide.nodes import Input, Position
from kovan_sandboxes.python.requester import Requester


class CustomData:
    def __init__(self, requester: Requester) -> None:
        self._requester = requester

    def set(self, key: str, value: Any) -> None:
        self._requester.ask("setCustomData", key, value)

    def setAll(self, entries: dict[str, Any]) -> None:
        for key, value in entries.items():
            self.set(key, value)

    def get(self, key: str) -> Any:
        return self.getAll().get(key)

    def getAll(self) -> Any:
        return self._requester.ask("customData")


class ItemNames:
    """`_item(i)`. It was JavaScript's object, so its keys begin with `$`; `_` is taken too, which a dot can reach."""

    def __init__(self, position: Position) -> None:
        self._position = position

    def __getitem__(self, name: str) -> Any:
        position = self._position
        match name[1:]:
            case "":
                return position.node
            case "input":
                return Input(position)
            case "node":
                return position.by_position
            case "json" | "binary" as part:
                return getattr(position, part)
        raise AttributeError(f"_item(i) has no {name!r} in Python. It has $, $input, $node, $json and $binary")

    __getattr__ = __getitem__


def search_json(data: Any, query: str) -> Any:
    import jmespath

    if not isinstance(data, dict | list) or not isinstance(query, str):
        raise TypeError("_jmespath takes a dict or a list, and then a query as text")
    return jmespath.search(query, data)
