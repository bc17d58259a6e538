"""Split Out: one item for each element of a list."""

from dataclasses import dataclass
from typing import Any

from kovan_engine import node as kit
from kovan_engine.model.sizes import check_amount
from kovan_engine.model.values.kinds import in_key_order, keys
from kovan_engine.model.values.paths import reader, remove, set_key
from kovan_engine.node import UNDEFINED, Call, Fields, Item, Items, NodeError, NodeType, Outputs, Parameter, Values
from kovan_engine.nodes.data.lists import field_not_found, hint_not_found, is_lists_before

_FILES = "$binary"


@dataclass(slots=True)
class _Plan:
    sources: list[str]
    destinations: list[str]
    include: Any
    spreads: bool  # an object element becomes the item itself
    others: list[str]
    literal: bool
    keeps_files: bool


@dataclass(slots=True)
class _Made:
    items: int = 0
    fields: int = 0

    def add(self, items: int, fields_each: int) -> None:
        self.items += items
        self.fields += items * fields_each
        check_amount(self.items, self.fields, "Split shorter lists, or include fewer other fields.")


class SplitOut(NodeType):
    known = (
        Parameter("fieldToSplitOut", required=True),
        # A template may give none of the three, and n8n then keeps each element under its name.
        Parameter("include", "noOtherFields", choices=("noOtherFields", "allOtherFields", "selectedOtherFields")),
        Parameter("fieldsToInclude", ""),
        *kit.options("disableDotNotation", "destinationFieldName", "includeBinary"),
    )

    async def run(self, call: Call) -> Outputs:
        values = await self.evaluate(call)
        return [await call.compute(lambda: self._split_all(call, values))]

    def _split_all(self, call: Call, values: Values) -> Items:
        shared = self._plan(values, 0) if self.compiled.is_constant() else None
        items: Items = []
        made = _Made()
        for index, source in enumerate(call.received[0]):
            items += self._split(source, index, shared or self._plan(values, index), made)
        for name in shared.sources if shared and not items else ():
            read = reader(literal=values.is_on("options.disableDotNotation"))
            if name != _FILES and all(read(source["json"], name) is UNDEFINED for source in call.received[0]):
                hint_not_found(call, name)
        return items

    def _plan(self, values: Values, index: int) -> _Plan:
        written = values.get("fieldToSplitOut", index)
        destination = values.get("options.destinationFieldName", index) or ""
        if is_lists_before(self.node, 2):
            sources, destinations = [kit.to_text(written)], [kit.to_text(destination)] if destination else []
        else:
            prefix = "" if is_lists_before(self.node, 3) else "$json."
            sources = [name.removeprefix(prefix) for name in kit.names_in(written, "Fields To Split Out")]
            destinations = kit.names_in(destination, "Destination Field Name")
        if destinations and len(destinations) != len(sources):
            raise NodeError(
                "If multiple fields to split out are given, the same number of destination fields must be given"
            )
        include = values.get("include", index)
        selects = include == "selectedOtherFields"
        return _Plan(
            sources,
            destinations or sources,
            include=include,
            spreads=include == "noOtherFields" and len(sources) == 1 and not destinations,
            others=kit.names_in(values.get("fieldsToInclude", index), "Fields To Include") if selects else [],
            literal=values.is_on("options.disableDotNotation", index),
            keeps_files=values.is_on("options.includeBinary", index),
        )

    def _split(self, source: Item, index: int, plan: _Plan, made: _Made) -> Items:
        pair = {"item": index}
        if plan.spreads and plan.sources != [_FILES]:
            name, elements = plan.sources[0], self._elements(source, plan.sources[0], index, plan)
            made.add(len(elements), 0)
            items: Items = [
                {"json": element if type(element) is dict else self._spread(element, name), "pairedItem": pair}
                for element in elements
            ]
        else:
            items = self._side_by_side(source, index, plan, made)
        if plan.keeps_files and "binary" in source:
            for item in items:
                item.setdefault("binary", source["binary"])
        return items

    def _spread(self, element: Any, name: str) -> Fields:
        if isinstance(element, list):
            return {str(position): inner for position, inner in enumerate(element)}
        return {} if element is None and is_lists_before(self.node, 2) else {name: element}

    def _side_by_side(self, source: Item, index: int, plan: _Plan, made: _Made) -> Items:
        files = list((source.get("binary") or {}).items()) if _FILES in plan.sources else []
        columns = [
            (destination, self._elements(source, name, index, plan))
            for name, destination in zip(plan.sources, plan.destinations, strict=True)
            if name != _FILES
        ]
        count = max([len(files), *(len(elements) for _, elements in columns)])
        if not count:
            return []
        others, pair = self._other_fields(source["json"], plan), {"item": index}
        made.add(count, len(others) + len(columns))
        # Selected fields come after the split ones, and win over one of the same name.
        others_last = plan.include == "selectedOtherFields" and not is_lists_before(self.node, 2)
        items: Items = [{"json": {} if others_last else others.copy(), "pairedItem": pair} for _ in range(count)]
        for destination, elements in columns:
            if not others_last or destination not in plan.others or destination in others:
                for item, element in zip(items, elements, strict=False):
                    item["json"][destination] = element
        for item in items if others_last else ():
            item["json"] |= others
        for item in items if any(map(str.isdigit, (*plan.destinations, *plan.others))) else ():
            item["json"] = in_key_order(item["json"])
        for item, (name, file) in zip(items, files, strict=False):
            item["binary"] = {name: file}
        return items

    def _other_fields(self, fields: Fields, plan: _Plan) -> Fields:
        others: Fields = {}
        if plan.include == "allOtherFields":
            others = kit.copy_of(fields)
            for name in plan.sources:
                remove(others, name, literal=plan.literal)
        elif plan.include == "selectedOtherFields":
            if not plan.others:
                raise NodeError("No fields specified", "Name at least one field in 'Fields To Include'.")
            for name in plan.others:
                if name not in plan.sources or not is_lists_before(self.node, 2):
                    set_key(others, name, reader(literal=plan.literal)(fields, name))
        return others

    def _elements(self, source: Item, name: str, index: int, plan: _Plan) -> list[Any]:
        value = reader(literal=plan.literal)(source["json"], name)
        if isinstance(value, list):
            return value
        if value is UNDEFINED:
            if is_lists_before(self.node, 2.1):
                raise field_not_found(name, literal=plan.literal, item=index)
            return []
        if is_lists_before(self.node, 2):
            raise NodeError(f"The provided field '{name}' is not an array", item=index)
        if isinstance(value, dict):
            return [value[key] for key in keys(value)]
        if is_lists_before(self.node, 2.2):
            raise NodeError(f"The provided field '{name}' is not an array or object", item=index)
        return [value]
