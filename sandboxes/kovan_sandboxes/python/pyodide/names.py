"""The names that Python Code nodes had in n8n 1.x, under Pyodide: JavaScript's `$` names, with `_` for `$`."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from kovan_common import json_text
from kovan_common.view.errors import ViewError
from kovan_sandboxes.python.pyodide import execution
from kovan_sandboxes.python.pyodide.helpers import Helpers
from kovan_sandboxes.python.pyodide.nodes import Input, Nodes, Position
from kovan_sandboxes.python.requester import Requester
from kovan_sandboxes.python.results import to_json
from kovan_sandboxes.python.rewriting import CALLED_FORMS


class PyodideNames(dict[str, Any]):
    """User code's built-ins. An old name is worked out when it is first read, so unused ones ask for no data."""

    def __init__(
        self,
        builtins: dict[str, Any],
        requester: Requester,
        encoded: Callable[[], json_text.Bytes],
        items: list[Any],
        *,
        per_item: bool,
        lends_items: bool,
    ) -> None:
        """`lends_items` says that the code has no other way to `items`, so `_input` need not decode copies."""
        super().__init__(builtins)
        self.requester = requester
        self._items = items
        self.nodes = Nodes(requester, encoded, len(items), per_item=per_item)
        self._lends_items = lends_items
        self.position = Position(self.nodes, 0, None, {"input": items} if lends_items and not per_item else None)
        self._bound: list[str] = []
        self._static_data: tuple[Any, json_text.Bytes] | None = None

    def __missing__(self, name: str) -> Any:
        if getter := _GETTERS.get(name):
            value = getter(self)
        elif name == ("item" if self.nodes.per_item else "items"):
            value = self._items[self.position.index] if self.nodes.per_item else self._items
        else:
            raise KeyError(name)
        self[name] = value
        self._bound.append(name)
        return value

    def move_to(self, index: int) -> None:
        self.position = Position(self.nodes, index, None, {index: self._items[index]} if self._lends_items else None)
        while self._bound:
            self.pop(self._bound.pop(), None)

    def static_data(self, kind: str) -> Any:
        if kind not in ("global", "node"):
            raise ViewError(f"There is no static data of the kind {kind!r}", "Ask for 'global' or 'node'.")
        if self._static_data is None:
            data = self.requester.ask("staticData")
            self._static_data = data, _without_empty_parts(data)
        key = "global" if kind == "global" else f"node:{self.nodes.facts['node']['name']}"
        return self._static_data[0].setdefault(key, {})

    def changed_static_data(self) -> Any:
        if self._static_data is None:
            return None
        data, before = self._static_data
        return None if _without_empty_parts(data) == before else data

    @cached_property
    def variables(self) -> json_text.Bytes:
        return json_text.encode(self.requester.ask("vars"))

    @property
    def dates(self) -> Any:
        """A `DateTime` class in the workflow's zone."""
        from kovan_sandboxes.python.pyodide.dates import date_time_class

        return date_time_class(self.nodes.facts["timezone"] or self.requester.default_timezone)


def _without_empty_parts(static_data: dict[str, Any]) -> json_text.Bytes:
    """Reading static data creates its empty part, which must not count as a change."""
    return to_json({key: part for key, part in static_data.items() if part})


def _fact(*path: str) -> Callable[[PyodideNames], Any]:
    def read(names: PyodideNames) -> Any:
        value = names.nodes.facts
        for key in path:
            value = value[key]
        return dict(value) if isinstance(value, dict) else value

    return read


def _luxon_only(name: str) -> Callable[[PyodideNames], Any]:
    def refuse(_: PyodideNames) -> None:
        raise NotImplementedError(f"Luxon's {name} is not available in Python. Use datetime, or a JavaScript node")

    return refuse


_GETTERS: dict[str, Callable[[PyodideNames], Any]] = {
    "_": lambda names: names.position.node,
    "_input": lambda names: Input(names.position),
    "_json": lambda names: names.position.item["json"],
    "_data": lambda names: names.position.json,
    "_binary": lambda names: names.position.binary,
    "_node": lambda names: names.position.by_position,
    "_thisItem": lambda names: names.position.item,
    CALLED_FORMS["_items"]: lambda names: names.position.items_of,
    CALLED_FORMS["_item"]: lambda names: lambda index, run=None: execution.ItemNames(Position(names.nodes, index, run)),
    "_getPairedItem": lambda names: lambda *arguments: names.requester.ask("walk", *arguments),
    **dict.fromkeys(("_itemIndex", "_thisItemIndex", "_position"), lambda names: names.position.index),
    **dict.fromkeys(("_runIndex", "_thisRunIndex"), _fact("runIndex")),
    "_prevNode": _fact("prevNode"),
    "_workflow": _fact("workflow"),
    "_mode": _fact("mode"),
    "_nodeId": _fact("node", "id"),
    "_nodeVersion": _fact("node", "typeVersion"),
    "_webhookId": _fact("node", "webhookId"),
    "_executionId": _fact("execution", "id"),
    "_resumeWebhookUrl": _fact("execution", "resumeUrl"),
    "_execution": lambda names: names.nodes.facts["execution"] | {"customData": execution.CustomData(names.requester)},
    **dict.fromkeys(("_parameter", "_rawParameter"), lambda names: names.position.own_parameters()),
    "_getNodeParameter": lambda names: lambda name, *_: names.position.own_parameters()[name],
    "_self": lambda names: names.requester.ask("self"),
    "_vars": lambda names: json_text.decode(names.variables),
    "_env": lambda names: names.requester.ask("env"),
    "_getWorkflowStaticData": lambda names: names.static_data,
    **dict.fromkeys(("_jmespath", "_jmesPath"), lambda _: execution.search_json),
    "_now": lambda names: names.dates.now(),
    "_today": lambda names: names.dates.now().startOf("day"),
    "DateTime": lambda names: names.dates,
    "Duration": _luxon_only("Duration"),
    "Interval": _luxon_only("Interval"),
    "helpers": lambda names: Helpers(names.requester),
}
NAMES = frozenset({*_GETTERS, "items", "item", "query"})
