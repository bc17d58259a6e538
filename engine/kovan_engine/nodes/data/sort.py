"""Sort: by fields, by the user's comparator, or at random."""

import random
import re
from typing import Any

from kovan_engine import node as kit
from kovan_engine.model.values.paths import get_column
from kovan_engine.node import Call, Items, Node, NodeError, NodeType, Outputs, Parameter, Program, Values
from kovan_engine.nodes.data.lists import field_not_found, is_absent
from kovan_engine.nodes.data.ordering import order

_EXAMPLE = "return (a.json.myField > b.json.myField) - (a.json.myField < b.json.myField);"
_SORT = Program(__file__, "sort.js")


class Sort(NodeType):
    known = (
        kit.choice("type", "simple", "random", "code", late=True),
        Parameter("sortFieldsUi", when={"type": "simple"}),
        Parameter("code", _EXAMPLE, when={"type": "code"}),
        *kit.options("disableDotNotation"),
    )
    reads_once = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._type = self.parameters["type"]
        fields = kit.entries(self.parameters.get("sortFieldsUi"), "sortField", fieldName="", order="ascending")
        if any(field["fieldName"] == "" for field in fields):
            self.missing.append("fieldName")
        self.uses_sandbox = self._type == "code"
        self.compiled = self.compile(self.parameters | {"sortFieldsUi": fields})

    async def run(self, call: Call) -> Outputs:
        if self._type == "random":
            return [random.sample(call.items, len(call.items))]
        values = await self.evaluate(call)
        if self._type == "code":
            return [await _by_code(call, values.text("code"))]
        return [await _by_fields(call, values)]


async def _by_fields(call: Call, values: Values) -> Items:
    fields = values.get("sortFieldsUi")
    if not fields:
        raise NodeError("No sorting specified. Please add a field to sort by")
    names, literal = [kit.to_text(field["fieldName"]) for field in fields], values.is_on("options.disableDotNotation")
    columns = await call.compute(lambda: _columns(call, names, literal=literal))
    positions = await order(call, columns, [field["order"] != "ascending" for field in fields])
    items = call.items
    return [items[position] for position in positions]


def _columns(call: Call, names: list[str], *, literal: bool) -> list[list[Any]]:
    rows, columns = call.fields, []
    for name in names:
        column = get_column(rows, name, literal=literal)
        if is_absent(column):
            raise field_not_found(name, literal=literal)
        columns.append([value.lower() if type(value) is str else value for value in column])
    return columns


async def _by_code(call: Call, code: str) -> Items:
    if not re.search(r"\breturn\b", code):
        raise NodeError("Sort code doesn't return. Please add a 'return' statement to your code")
    items = call.items
    positions: Any = await call.run_program(_SORT, code, items)
    if not isinstance(positions, list) or {*map(type, positions)} != {int} or sorted(positions) != [*range(len(items))]:
        raise NodeError("Sort code changed the list of items", "Only compare a and b in it.")
    return [items[position] for position in positions]
