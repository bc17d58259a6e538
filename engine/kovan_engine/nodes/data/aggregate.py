"""Aggregate: many items into one."""

from collections import Counter
from typing import Any

from kovan_engine import node as kit
from kovan_engine.model.values.paths import get_column, writer
from kovan_engine.node import UNDEFINED, Call, Fields, Item, Items, NodeError, NodeType, Outputs, Parameter, Values
from kovan_engine.nodes.data.lists import field_not_found, hint_not_found, is_absent, is_lists_before

_WHOLE_ITEMS = {"aggregate": "aggregateAllItemData"}
_FILE_FACTS = ("mimeType", "fileType", "fileSize", "fileExtension")


class Aggregate(NodeType):
    known = (
        kit.choice("aggregate", "aggregateIndividualFields", "aggregateAllItemData", late=True),
        Parameter("fieldsToAggregate", {"fieldToAggregate": [{}]}, when={"aggregate": "aggregateIndividualFields"}),
        Parameter("destinationFieldName", "data", when=_WHOLE_ITEMS),
        kit.choice("include", "allFields", "specifiedFields", "allFieldsExcept", late=True, when=_WHOLE_ITEMS),
        Parameter("fieldsToInclude", "", when={"include": "specifiedFields"}),
        Parameter("fieldsToExclude", "", when={"include": "allFieldsExcept"}),
        *kit.options("disableDotNotation", "mergeLists", "keepMissing", "includeBinaries", "keepOnlyUnique"),
    )
    reads_once = True

    async def run(self, call: Call) -> Outputs:
        values = await self.evaluate(call)
        is_whole = self.parameters["aggregate"] == "aggregateAllItemData"
        item = await call.compute(lambda: (self._whole_items if is_whole else self._single_fields)(call, values))
        if values.is_on("options.includeBinaries"):
            sources = [call.received[0][pair["item"]] for pair in item["pairedItem"]]
            if files := _all_files(sources, only_unique=values.is_on("options.keepOnlyUnique")):
                item["binary"] = files
        if is_whole and is_lists_before(self.node, 2):
            del item["pairedItem"]
        return [[item]]

    def _whole_items(self, call: Call, values: Values) -> Item:
        rows = call.fields
        sources = kit.pairs(len(rows))
        keeps = self.parameters["include"] == "specifiedFields"
        listed = "fieldsToInclude" if keeps else "fieldsToExclude"
        if self.parameters["include"] != "allFields" and (names := set(kit.names_in(values.get(listed), listed))):
            rows = [
                {key: value for key, value in kit.as_fields(row).items() if (key in names) == keeps} for row in rows
            ]
            sources = [pair for pair, row in zip(sources, rows, strict=True) if row]
            rows = [row for row in rows if row]
        return {"json": {values.text("destinationFieldName"): rows}, "pairedItem": sources}

    def _single_fields(self, call: Call, values: Values) -> Item:
        literal, merges, keeps_missing = (
            values.is_on(f"options.{name}") for name in ("disableDotNotation", "mergeLists", "keepMissing")
        )
        rows = call.fields
        lists = {}
        for name, output in _outputs(values.get("fieldsToAggregate"), literal=literal):
            if not name:
                if is_lists_before(self.node, 2.1):
                    raise NodeError("Field to aggregate is blank", "Name the field.")
                continue
            column = get_column(rows, name, literal=literal)
            if is_absent(column):
                if is_lists_before(self.node, 2.1) and (not keeps_missing or (literal and "." in name)):
                    raise field_not_found(name, literal=literal)
                hint_not_found(call, name)
            lists[output] = _collected(column, merges=merges, keeps_missing=keeps_missing)
        fields: Fields = {}
        for output, collected in lists.items():
            writer(literal=literal)(fields, output, collected)
        return {"json": fields, "pairedItem": kit.pairs(len(rows))}


def _outputs(collection: Any, *, literal: bool) -> list[tuple[str, str]]:
    """Each field to collect, and the name to put it under."""
    rows = kit.entries(collection, "fieldToAggregate", fieldToAggregate="", renameField=False, outputFieldName="")
    if not rows:
        raise NodeError("No fields specified", "Add a field to aggregate.")
    outputs, taken = [], set()
    for row in rows:
        name, renamed = (
            kit.to_text(row["fieldToAggregate"]),
            kit.to_text(row["outputFieldName"]) if row["renameField"] else None,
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
            facts = tuple(kit.to_text(file.get(fact)) for fact in _FILE_FACTS)
            if only_unique and facts in seen:
                continue
            seen.add(facts)
            free = name
            while free in files:
                repeats[name] += 1
                free = f"{name}_{repeats[name]}"
            files[free] = file
    return files
