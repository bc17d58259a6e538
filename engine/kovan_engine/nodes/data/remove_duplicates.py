"""Remove Duplicates: among the input's items, or against what earlier executions saw."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from kovan_engine import node as kit
from kovan_engine.model.items import paired_to_position
from kovan_engine.model.values.comparison import equality_key
from kovan_engine.model.values.kinds import type_of
from kovan_engine.model.values.paths import get_column, get_path, set_key, set_path
from kovan_engine.node import UNDEFINED, Call, Fields, Items, NodeError, NodeType, Outputs, Parameter, Values
from kovan_engine.nodes.data.history import LOGICS, History
from kovan_engine.nodes.data.lists import lists_version
from kovan_engine.nodes.data.ordering import has_total_order, order

_AMONG_INPUT, _AGAINST_HISTORY = "removeDuplicateInputItems", "removeItemsSeenInPreviousExecutions"
_TYPE_RANKS = {str: 1, int: 2, float: 2, bool: 3, dict: 4, list: 5}


class RemoveDuplicates(NodeType):
    versions = (1, 1.1, 2)
    known = (
        kit.choice("operation", _AMONG_INPUT, _AGAINST_HISTORY, "clearDeduplicationHistory"),
        kit.choice("compare", "allFields", "allFieldsExcept", "selectedFields", late=True),
        kit.choice("logic", *LOGICS, when={"operation": _AGAINST_HISTORY}),
        kit.choice("mode", "cleanDatabase"),
        *(Parameter(name, required=name == "dedupeValue", when={"logic": logic}) for logic, name in LOGICS.items()),
        *kit.only(Parameter("fieldsToExclude", ""), Parameter("fieldsToCompare", ""), once=True),
        *kit.options("disableDotNotation", "removeOtherFields", "scope", "historySize", once=True),
    )

    async def run(self, call: Call) -> Outputs:
        try:
            values = await self.evaluate(call)
            if self.parameters["operation"] == _AMONG_INPUT:
                return [await self._distinct(call, values)]
            history = History(call, values)
            if self.parameters["operation"] == _AGAINST_HISTORY:
                return await history.partition(self.parameters["logic"])
            await history.clear()
            return [call.items]
        except NodeError as error:
            if self.version < 2 or lists_version(self.node) or not call.continue_on_fail:
                raise
            return [[{"json": call.received[0][0]["json"], "error": error.record(self.node.name)}]]

    async def _distinct(self, call: Call, values: Values) -> Items:
        # n8n's editor offers the options only with a list of fields, and n8n ignores them without one.
        has_list, rows = self.parameters["compare"] != "allFields", call.fields
        literal = has_list and values.is_on("options.disableDotNotation")
        names = await call.compute(lambda: self._names(list(map(kit.as_fields, rows)), values, literal=literal))
        columns = await call.compute(
            lambda: [self._checked(get_column(rows, name, literal=literal), name) for name in names]
        )
        items = call.items
        kept = [items[position] for position in await self._firsts(call, columns)] if columns else items[:1]
        if has_list and values.is_on("options.removeOtherFields"):
            return paired_to_position([{"json": _picked(item["json"], names)} for item in kept])
        return kept

    def _names(self, rows: list[Fields], values: Values, *, literal: bool) -> list[str]:
        if self.parameters["compare"] == "allFields":
            return list(dict.fromkeys(name for row in rows for name in _leaves(row, "")))
        listed = "fieldsToCompare" if self.parameters["compare"] == "selectedFields" else "fieldsToExclude"
        if not (names := kit.names_in(values.get(listed), listed)):
            purpose = "compare on" if listed == "fieldsToCompare" else "exclude from comparison"
            raise NodeError(f"No fields specified. Please add a field to {purpose}")
        if listed == "fieldsToCompare":
            return names
        found = dict.fromkeys(name for row in rows for name in row) if literal else _leaves(rows[0], "")
        return [name for name in found if name not in names]

    def _checked(self, column: list[Any], name: str) -> list[Any]:
        if not name:
            raise NodeError("Name of field to compare is blank")
        if UNDEFINED in column:
            remedy = "Compare only fields that every item has."
            raise NodeError(f"'{name}' field is missing from some input items", remedy, item=column.index(UNDEFINED))
        allows_null = lists_version(self.node) is None and self.version > 1
        kinds = {type_of(value) for value in column if value is not None or not allows_null}
        if len(kinds) > 1 and lists_version(self.node) != 3.1:
            raise NodeError(f"'{name}' isn't always the same type", f"It holds: {', '.join(sorted(kinds))}.")
        return column

    async def _firsts(self, call: Call, columns: list[list[Any]]) -> list[int]:
        """The positions of the rows to keep."""
        if all(map(has_total_order, columns)):
            rows = list(zip(*columns, strict=True))
            return sorted(dict(zip(reversed(rows), reversed(range(len(rows))), strict=True)).values())
        # n8n sorts and compares neighbours, so values without an order can hide a repeat. Workflows get the same here.
        rows = await call.compute(lambda: list(zip(*(map(equality_key, column) for column in columns), strict=True)))
        if lists_version(self.node) == 3.1:
            columns = [each for column in columns for each in ([_TYPE_RANKS.get(type(v), 6) for v in column], column)]
        ranked = await order(call, columns, [False] * len(columns))
        repeats = {after for before, after in pairwise(ranked) if rows[before] == rows[after]}
        return [position for position in range(len(rows)) if position not in repeats]


def _leaves(value: Any, prefix: str) -> Iterator[str]:
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(inner, (dict, list)):
            yield from _leaves(inner, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}"


def _picked(fields: Fields, names: list[str]) -> Fields:
    picked: Fields = {}
    for name in names:
        (set_key if name in fields else set_path)(picked, name, get_path(fields, name))
    return picked
