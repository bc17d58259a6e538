"""Set, which the editor calls Edit Fields."""

from typing import Any

from kovan_engine import node as kit
from kovan_engine.model.files import descriptor_of
from kovan_engine.model.sizes import check_amount
from kovan_engine.model.values.kinds import comes_first, in_key_order, keys
from kovan_engine.model.values.paths import is_plain_key, reader, remove, writer
from kovan_engine.node import (
    Call,
    ExpressionError,
    Fields,
    Item,
    Items,
    Node,
    NodeError,
    NodeType,
    Outputs,
    Parameter,
    Values,
)
from kovan_engine.nodes.data.set_values import Converter
from kovan_engine.nodes.data.set_versions import invalid_constants, translate

MAX_DUPLICATES = 1_000_000
_STORED_AS_THEY_ARE = {str, int, float, bool, list, dict, type(None)}


class Set(NodeType):
    versions = (1, 2, 3, 3.1, 3.2, 3.3, 3.4, 3.5)
    known = (
        kit.choice("mode", "manual", "raw"),
        *("keepOnlySet", "values.boolean", "values.number", "values.string"),
        *("jsonOutput", "fields", "assignments", "duplicateItem", Parameter("duplicateCount", once=True)),
        *("includeOtherFields", "include", "includeFields", "excludeFields"),
        *kit.options("dotNotation", "includeBinary", "stripBinary", "ignoreConversionErrors"),
    )

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        translated = translate(self.parameters, self.version)
        self.compiled = self.compile(translated)
        self._fields: list[Fields] = translated["fields"]
        self.missing += invalid_constants(self._fields, self.version)
        self._same_layout = all(self.compiled.is_constant(name) for name in translated if name != "fields")
        self._name_paths = [("fields", position, "name") for position in range(len(self._fields))]
        self._same_names = all(map(self.compiled.is_constant, self._name_paths)) and not any(
            field["type"] in ("merge", "binary") for field in self._fields
        )

    async def run(self, call: Call) -> Outputs:
        check_amount(call.count, call.count * len(self._fields), "Set fewer fields, or work on fewer items at a time.")
        values = await self.evaluate(call)
        converter = Converter(call, values, self.version)
        columns = [await converter.column(position, field) for position, field in enumerate(self._fields)]
        # Writing by column is fast, but cannot go on after a failed item. One whose `json` is no object can fail.
        is_safe = not call.continue_on_fail or all(type(item["json"]) is dict for item in call.received[0])
        if is_safe and (by_key := self._by_key(values, columns)) is not None:
            items = await call.compute(lambda: self._write_columns(call, values, by_key))
        else:
            items = await self._write_items(call, values, columns)
        return [_duplicated(items, values) if call.mode == "manual" else items]

    def _by_key(self, values: Values, columns: list[list[Any]]) -> dict[str, list[Any]] | None:
        """Each key's column, in the usual case that every item only gains the same plain keys."""
        if not (self._same_layout and self._same_names):
            return None
        names = [values.text(path) for path in self._name_paths]
        if all(map(is_plain_key, names)) and all(set(map(type, column)) <= _STORED_AS_THEY_ARE for column in columns):
            return dict(zip(names, columns, strict=True))
        return None

    def _write_columns(self, call: Call, values: Values, columns: dict[str, list[Any]]) -> Items:
        layout, received = _Layout(values, 0, self.version), call.received[0]
        if layout.include == "none":
            rows: list[Fields] = [{} for _ in received]
        else:
            rows = [layout.kept_fields(item["json"]) for item in received]
        for name, column in columns.items():
            for row, value in zip(rows, column, strict=True):
                row[name] = value
        items: Items = [{"json": row, "pairedItem": pair} for row, pair in zip(rows, kit.pairs(len(rows)), strict=True)]
        if layout.keeps_files:
            for item, source in zip(items, received, strict=True):
                if "binary" in source:
                    item["binary"] = source["binary"]
        return items

    async def _write_items(self, call: Call, values: Values, columns: list[list[Any]]) -> Items:
        shared = _Layout(values, 0, self.version) if self._same_layout else None
        names = [values.column(path) for path in self._name_paths]
        has_failures = any(issubclass(kind, NodeError) for column in names + columns for kind in set(map(type, column)))

        def write(index: int) -> Item:
            row = [
                (field, name[index], column[index])
                for field, name, column in zip(self._fields, names, columns, strict=True)
            ]
            layout = shared or _Layout(values, index, self.version)
            return self._item(
                call.received[0][index], index, layout, self._without_failures(row) if has_failures else row
            )

        return await call.map_items(write, tolerant=self.version >= 3)

    def _item(self, source: Item, index: int, layout: "_Layout", row: list[tuple[Fields, Any, Any]]) -> Item:
        item: Item = {"json": layout.kept_fields(source["json"]), "pairedItem": {"item": index}}
        if layout.keeps_files and "binary" in source:
            item["binary"] = source["binary"]
        changes: list[tuple[str, Any]] = []
        for field, name, value in row:
            if field["type"] == "merge":
                changes += value.items()
            elif field["type"] == "binary":
                item["binary"] = {**item.get("binary", {}), kit.to_text(name): _file(source, value, index)}
            else:
                changes.append((kit.to_text(name), value))
        if self.version >= 3:
            latest = dict(changes)
            changes = [(name, latest[name]) for name in keys(latest)]
        write = writer(literal=layout.literal)
        # JavaScript lists whole-number keys first, so adding one reorders the object. Raw JSON may bring thousands, so
        # their places are all made in one pass.
        if numbers := {name: None for name, _ in changes if name.isdigit() and comes_first(name)}:
            item["json"] = in_key_order(numbers | item["json"])
        for name, value in changes:
            write(item["json"], name, value)
        return item

    def _without_failures(self, row: list[tuple[Fields, Any, Any]]) -> list[tuple[Fields, Any, Any]]:
        failures = [(field, part) for field, *parts in row for part in parts if isinstance(part, NodeError)]
        if not failures:
            return row
        # n8n evaluates all expressions before it converts any value, so an expression's failure is the one reported.
        failed = [(field, error) for field, error in failures if isinstance(error, ExpressionError)]
        field, error = (failed or failures)[0]
        if failed and self.node.continue_on_fail and field["type"] != "merge" and not 3 <= self.version < 3.3:
            # With the old continue-on-fail switch, n8n leaves out the list of fields that holds a failed expression.
            groups = {field.get("group") for field, _ in failed}
            return [entry for entry in row if entry[0].get("group") not in groups]
        raise error.with_traceback(None)


class _Layout:
    """What an item keeps of its input, and how names are read."""

    def __init__(self, values: Values, index: int, version: float) -> None:
        self.literal = values.get("dotNotation", index) is False
        if version < 3:
            self.include = "none" if values.is_on("keepOnlySet", index) else "all"
        else:
            self.include = values.get("include", index) if values.is_on("includeOtherFields", index) else "none"
        if self.include not in ("all", "none", "selected", "except"):
            raise NodeError(
                f'The include option "{kit.to_text(self.include)}" is not known', "Use all, selected or except."
            )
        listed = {"selected": "includeFields", "except": "excludeFields"}.get(self.include)
        self._names = kit.names_in(values.get(listed, index), listed) if listed else []
        if 3 <= version < 3.4:
            self.keeps_files = values.is_on("includeBinary", index)
        else:
            self.keeps_files = self.include != "none" and not values.is_on("stripBinary", index)

    def kept_fields(self, fields: Fields) -> Fields:
        if self.include == "none":
            return {}
        if self.include == "selected":
            kept: Fields = {}
            read, write = reader(literal=self.literal), writer(literal=self.literal)
            for name in self._names:
                write(kept, name if self.literal else name.rpartition(".")[2], read(fields, name))
            return kept
        kept = kit.copy_of(fields)
        for name in self._names:
            remove(kept, name, literal=self.literal)
        return kept


def _file(source: Item, value: Any, index: int) -> Fields:
    if isinstance(value, dict) and "mimeType" in value and ("data" in value or "id" in value):
        return value
    return descriptor_of(source, kit.to_text(value), index)


def _duplicated(items: Items, values: Values) -> Items:
    """The editor's way to make more test items."""
    copies = kit.to_number(values.get("duplicateCount", 0, 0))
    if not copies >= 1:
        return items
    if copies * len(items) > MAX_DUPLICATES:
        raise NodeError(f"'Duplicate Item' would make over {MAX_DUPLICATES:,} items", "Lower its count.")
    return [item for item in items for _ in range(int(copies) + 1)]
