"""`_input`, `_json` and `_("Node")`. They give copies, made anew for each item, so that a write stays local."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from msgspec import Raw, Struct

from kovan_common import json_text
from kovan_common.view.errors import ViewError
from kovan_sandboxes.python.requester import Requester


class _Pairs(Struct):
    items: list[Raw]
    refs: list[Any]


class Nodes:
    """The answers that hold for a whole task, kept encoded."""

    def __init__(
        self, requester: Requester, encoded_input: Callable[[], json_text.Bytes], count: int, *, per_item: bool
    ) -> None:
        self.encoded_input = encoded_input
        self.count = count
        self.per_item = per_item
        self._requester = requester
        self._answers: dict[tuple[Any, ...], Any] = {}

    @cached_property
    def facts(self) -> Any:
        return self._requester.ask("facts")

    @cached_property
    def encoded_items(self) -> list[Raw]:
        items: list[Raw] = json_text.decode(self.encoded_input(), list[Raw])
        return items

    def answer(self, *query: Any, shape: Any = Raw) -> Any:
        if query not in self._answers:
            self._answers[query] = self._requester.ask(*query, shape=shape)
        return self._answers[query]

    def paired(self, name: str, index: int) -> Raw:
        """Code that asks for more than the first item's pair usually wants all, so those come in one answer."""
        start, count = (0, self.count) if 0 < index < self.count else (index, 1)
        pairs: _Pairs = self.answer("paired", name, start, count, shape=_Pairs)
        found = pairs.refs[index - start]
        if isinstance(found, dict):
            raise ViewError(found["message"], found["description"])
        item: Raw = pairs.items[found]
        return item


class Position:
    """The execution as one item sees it."""

    def __init__(self, nodes: Nodes, index: int, run: int | None = None, copies: dict[Any, Any] | None = None) -> None:
        self.nodes = nodes
        self.index = index
        self._run = run
        self._copies = copies or {}

    def copy(self, key: Any, encoded: Callable[[], json_text.Bytes]) -> Any:
        if key not in self._copies:
            self._copies[key] = json_text.decode(encoded())
        return self._copies[key]

    def read(self, *query: Any) -> Any:
        return self.copy(query, lambda: self.nodes.answer(*query))

    def input_item(self, index: int) -> Any:
        if not self.nodes.count:
            raise ViewError("This node has no input items", "Connect a node that gives items.")
        if "input" in self._copies:
            return self._copies["input"][index]
        return self.copy(index, lambda: self.nodes.encoded_items[index])

    def input_items(self) -> list[Any]:
        if "input" not in self._copies:
            whole = self.copy("input", self.nodes.encoded_input)
            for key, item in self._copies.items():
                if isinstance(key, int):  # read before, and perhaps changed
                    whole[key] = item
        items: list[Any] = self._copies["input"]
        return items

    @property
    def item(self) -> Any:
        if self.index in self._copies and "input" not in self._copies:
            return self._copies[self.index]
        return self.input_item(self.index)

    @property
    def json(self) -> Any:
        return self.item["json"]

    @property
    def binary(self) -> dict[str, Any]:
        return _without_data(self.item)

    @property
    def by_position(self) -> "_ByPosition":
        return _ByPosition(self)

    def node(self, name: str | None = None) -> "Node":
        name = self.previous_node() if name is None else name
        self.nodes.answer("exists", name)
        return Node(self, name)

    def items_of(self, name: str | None = None, output: int = 0, run: int | None = None) -> Any:
        return self.input_items() if name is None else self.read("all", name, output, run)

    def positional(self, name: str) -> dict[str, Any]:
        (item,) = self.read("positional", name, self.index, 1, self._run)
        about = self.read("node", name)
        of_item = {"json": item["json"], "data": item["json"], "binary": _without_data(item)}
        return of_item | {"runIndex": about["runIndex"], "parameter": about["parameters"], "context": about["context"]}

    def previous_node(self) -> str:
        if not (previous := self.nodes.facts["prevNode"]):
            raise ViewError("This node has no previous node")
        return str(previous["name"])

    def own_parameters(self) -> Any:
        return self.read("node", self.nodes.facts["node"]["name"])["parameters"]


def _without_data(item: dict[str, Any]) -> dict[str, Any]:
    files = item.get("binary") or {}
    return {name: {key: value for key, value in file.items() if key != "data"} for name, file in files.items()}


class Members:
    """Pyodide gave an object's members by subscript as well as by dot."""

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


class _ByPosition:
    def __init__(self, position: Position) -> None:
        self._position = position

    def __getitem__(self, name: str) -> dict[str, Any]:
        return self._position.positional(name)

    __getattr__ = __getitem__


class Input(Members):
    def __init__(self, position: Position) -> None:
        self._position = position

    def all(self) -> list[Any]:
        return self._position.input_items()

    def first(self) -> Any:
        return self._position.input_item(0)

    def last(self) -> Any:
        return self._position.input_item(self._position.nodes.count - 1)

    @property
    def item(self) -> Any:
        return self._position.item

    @property
    def params(self) -> Any:
        return self._position.node().params

    @property
    def context(self) -> Any:
        return self._position.node().context


class Node(Members):
    def __init__(self, position: Position, name: str) -> None:
        self._position = position
        self._name = name

    def all(self, output: int | None = None, run: int | None = None) -> Any:
        return self._position.read("all", self._name, output, run)

    def first(self, output: int | None = None, run: int | None = None) -> Any:
        return self._position.read("at", self._name, output, run, 0)

    def last(self, output: int | None = None, run: int | None = None) -> Any:
        return self._position.read("at", self._name, output, run, -1)

    def itemMatching(self, index: int) -> Any:
        position = self._position
        return position.copy(("paired", self._name, index), lambda: position.nodes.paired(self._name, index))

    def pairedItem(self, index: int | None = None) -> Any:
        return self.itemMatching(self._position.index if index is None else index)

    @property
    def item(self) -> Any:
        return self.pairedItem()

    @property
    def isExecuted(self) -> Any:
        return self._position.read("node", self._name)["isExecuted"]

    @property
    def params(self) -> Any:
        return self._position.read("node", self._name)["parameters"]

    @property
    def context(self) -> Any:
        return self._position.read("node", self._name)["context"]
