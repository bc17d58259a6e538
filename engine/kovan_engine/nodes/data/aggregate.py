"""Aggregate: many items into one."""

from collections import Counter
from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.model.items import Item, Items, Outputs, pairs
from kovan_engine.model.values.kinds import UNDEFINED, truthy
from kovan_engine.model.values.paths import get_column, writer
from kovan_engine.model.values.text import to_text
from kovan_engine.node.call import Call
from kovan_engine.node.expressions.parameters import Values
from kovan_engine.node.node_type import Node
from kovan_engine.nodes.data.base import (
    Fields,
    ListNode,
    as_fields,
    entries,
    field_not_found,
    fields_of,
    hint_not_found,
    is_absent,
    names_in,
)

_FILE_FACTS = ("mimeType", "fileType", "fileSize", "fileExtension")


class Aggregate(ListNode):
    known = (
        *("aggregate", "fieldsToAggregate", "destinationFieldName", "include", "fieldsToInclude", "fieldsToExclude"),
        *("options.disableDotNotation", "options.mergeLists", "options.keepMissing"),
        *("options.includeBinaries", "options.keepOnlyUnique"),
    )
    late_choices = ("aggregate", "include")
    defaults = {"destinationFieldName": "data", "fieldsToAggregate": {"fieldToAggregate": [{}]}}

    def __init__(self, node: Node, lists_version: float | None = None) -> None:
        super().__init__(node, lists_version)
        self._whole = self.choice("aggregate", "aggregateIndividualFields", "aggregateAllItemData").endswith("Data")
        self._include = self.choice("include", "allFields", "specifiedFields", "allFieldsExcept") if self._whole else ""
        self.compiled = self.compile(self.parameters, first_item=True)

    async def run(self, call: Call) -> Outputs:
        values = await self.compiled.evaluate(call)
        item = await call.compute(lambda: (self._whole_items if self._whole else self._single_fields)(call, values))
        if truthy(values.get("options.includeBinaries")):
            sources = [call.received[0][pair["item"]] for pair in item["pairedItem"]]
            if files := _all_files(sources, only_unique=truthy(values.get("options.keepOnlyUnique"))):
                item["binary"] = files
        if self._whole and self.is_lists_before(2):
            del item["pairedItem"]
        return [[item]]

    def _whole_items(self, call: Call, values: Values) -> Item:
        rows = fields_of(call)
        paired = pairs(len(rows))
        keeps = self._include == "specifiedFields"
        listed = "fieldsToInclude" if keeps else "fieldsToExclude"
        if self._include != "allFields" and (names := set(names_in(values.get(listed, 0, ""), listed))):
            rows = [{key: value for key, value in as_fields(row).items() if (key in names) == keeps} for row in rows]
            paired = [pair for pair, row in zip(paired, rows, strict=True) if row]
            rows = [row for row in rows if row]
        return {"json": {to_text(values.get("destinationFieldName")): rows}, "pairedItem": paired}

    def _single_fields(self, call: Call, values: Values) -> Item:
        literal, merges, keeps_missing = (
            truthy(values.get(f"options.{name}")) for name in ("disableDotNotation", "mergeLists", "keepMissing")
        )
        rows = fields_of(call)
        lists = {}
        for name, output in _outputs(values.get("fieldsToAggregate"), literal=literal):
            if not name:
                if self.is_lists_before(2.1):
                    raise NodeError("Field to aggregate is blank", "Name the field.")
                continue
            column = get_column(rows, name, literal=literal)
            if is_absent(column):
                if self.is_lists_before(2.1) and (not keeps_missing or (literal and "." in name)):
                    raise field_not_found(name, literal=literal)
                hint_not_found(call, name)
            lists[output] = _collected(column, merges=merges, keeps_missing=keeps_missing)
        fields: Fields = {}
        for output, collected in lists.items():
            writer(literal=literal)(fields, output, collected)
        return {"json": fields, "pairedItem": pairs(len(rows))}


def _outputs(collection: Any, *, literal: bool) -> list[tuple[str, str]]:
    """Each field to collect, and the name to put it under."""
    rows = entries(collection, "fieldToAggregate", fieldToAggregate="", renameField=False, outputFieldName="")
    if not rows:
        raise NodeError("No fields specified", "Add a field to aggregate.")
    outputs, taken = [], set()
    for row in rows:
        name, renamed = (
            to_text(row["fieldToAggregate"]),
            to_text(row["outputFieldName"]) if row["renameField"] else None,
        )
        if (label := name if renamed is None else renamed) in taken:
            raise NodeError(f"The '{label}' output field is used more than once", "Give each output its own name.")
        taken.add(label)
        outputs.append((name, renamed or (name if literal else name.rpartition(".")[2])))
    return outputs


def _collected(column: list[Any], *, merges: bool, keeps_missing: bool) -> list[Any]:
    collected: list[Any] = []
    for value in column:
        if type(value) is list:
            elements = value if keeps_missing else [element for element in value if element is not None]
            collected += elements if merges else [elements]
        elif value is not None and value is not UNDEFINED:
            collected.append(value)
        elif keeps_missing:
            collected.append(None)
    return collected


def _all_files(sources: Items, *, only_unique: bool) -> Fields:
    files: Fields = {}
    seen = set()
    repeats: Counter[str] = Counter()
    for source in sources:
        for name, file in (source.get("binary") or {}).items():
            facts = tuple(to_text(file.get(fact)) for fact in _FILE_FACTS)
            if only_unique and facts in seen:
                continue
            seen.add(facts)
            free = name
            while free in files:
                repeats[name] += 1
                free = f"{name}_{repeats[name]}"
            files[free] = file
    return files
