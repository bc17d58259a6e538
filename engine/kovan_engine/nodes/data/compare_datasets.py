"""Compare Datasets: which items two inputs share, which differ, and which only one of them has."""

from functools import partial
from typing import Any

from kovan_engine import node as kit
from kovan_engine.model.values.comparison import deep_equal
from kovan_engine.model.values.kinds import in_key_order, type_of
from kovan_engine.model.values.paths import get_path, member, reader, remove, set_key, set_path, unset_path
from kovan_engine.node import UNDEFINED, Call, Fields, Item, Items, NodeError, NodeType, Outputs, Parameter, Values
from kovan_engine.nodes.flow.matching import Row, RowIndex, fuzzy_equal, rows_of

_RESOLUTIONS = ("includeBoth", "preferInput1", "preferInput2", "mix")


class CompareDatasets(NodeType):
    versions = (1, 2, 2.1, 2.2, 2.3)
    known = (
        Parameter("mergeByFields", {"values": [{}]}),
        kit.choice("resolve", "preferInput2", *_RESOLUTIONS, late=True, before=2.1),
        kit.choice("resolve", *_RESOLUTIONS, late=True),
        *kit.only(Parameter("preferWhenMix", "input1"), "exceptWhenMix", when={"resolve": "mix"}),
        "fuzzyCompare",
        *kit.options("skipFields", "fuzzyCompare", "disableDotNotation", "multipleMatches"),
    )
    reads_once = True
    outputs = 4

    async def run(self, call: Call) -> Outputs:
        comparison = _Comparison(self.version, self.parameters["resolve"], await self.evaluate(call))
        outputs = await call.compute(lambda: comparison.sort_out(call.input(0), call.input(1)))
        # n8n mixes into the sender's own item, so the sender's record and `$('Sender')` show the mix too.
        for item in outputs[2] if self.parameters["resolve"] == "mix" else ():
            call.rewrite_sent(item["pairedItem"], item["json"])
        return outputs


class _Comparison:
    def __init__(self, version: float, resolution: str, values: Values) -> None:
        self._version, self._resolution, self._values = version, resolution, values
        rows = kit.entries(values.get("mergeByFields"), "values", field1="", field2="")
        self._keys = [[kit.to_text(row[side]) for row in rows] for side in ("field1", "field2")]
        if "" in self._keys[0] + self._keys[1]:
            raise NodeError('You need to define both fields of every pair in "Fields to Match"')
        self._literal = values.is_on("options.disableDotNotation")
        self._fuzzy = int(version) * values.is_on("fuzzyCompare" if version >= 2 else "options.fuzzyCompare")
        self._equal = partial(fuzzy_equal, version=self._fuzzy) if self._fuzzy else deep_equal
        self._skipped = kit.names_in(values.get("options.skipFields") or "", "Fields to Skip Comparing")
        if self._literal and (dotted := [name for name in self._skipped if "." in name]):
            raise NodeError(f"Dot notation is disabled, but field to skip comparing '{dotted[0]}' contains dot")

    def sort_out(self, first: Items, second: Items) -> Outputs:
        """Only in A, the same, different, and only in B."""
        first, second = ([item for item in items if kit.as_fields(item["json"])] for items in (first, second))
        first_rows, second_rows = self._rows(first, 0), self._rows(second, 1)
        index = RowIndex(second_rows, fuzzy=self._fuzzy)
        most = None if self._values.get("options.multipleMatches") == "all" else 1
        only_first: Items = []
        same: Items = []
        different: Items = []
        matched: set[int] = set()
        for item, row in zip(first, first_rows, strict=True):
            positions = [] if UNDEFINED in row else index.find(row)[:most]
            matched.update(positions)
            if not positions:
                only_first.append(item)
            alike: Items = []
            for match in (second[position] for position in positions):
                if self._is_same(item["json"], match["json"]):
                    alike.append(match if self._fuzzy and self._resolution == "preferInput2" else item)
                else:
                    different.append(self._resolved(item, match))
            same += alike[:1]
        return [only_first, same, different, [item for position, item in enumerate(second) if position not in matched]]

    def _rows(self, items: Items, side: int) -> list[Row]:
        rows = rows_of(items, self._keys[side], literal=self._literal) or [()] * len(items)
        for position, name in enumerate(self._keys[side] if items and self._version < 2.2 else ()):
            if all(row[position] is UNDEFINED for row in rows):
                raise NodeError(f"Field '{name}' is not present in any of items in 'Input {'AB'[side]}'")
        return rows

    def _is_same(self, first: Fields, second: Fields) -> bool:
        first, second = first.copy(), second.copy()
        for name in self._skipped:
            remove(first, name, literal=self._literal)
            remove(second, name, literal=self._literal)
        if self._fuzzy:
            return all(self._equal(value, member(second, key)) for key, value in first.items())
        return deep_equal(first, second)

    def _resolved(self, first: Item, second: Item) -> Item:
        if self._resolution == "includeBoth":
            report = self._report(first["json"], second["json"])
            return {"json": report, "pairedItem": [first["pairedItem"], second["pairedItem"]]}
        if self._resolution != "mix":
            return first if self._resolution == "preferInput1" else second
        base, other = (first, second) if self._values.get("preferWhenMix") == "input1" else (second, first)
        fields = base["json"].copy()
        for name in kit.names_in(self._values.get("exceptWhenMix") or "", "For Everything Except"):
            value = reader(literal=self._literal)(other["json"], name)
            # n8n reads a dotted name as a path here, but writes it as one key.
            set_key(fields, name, None if value is UNDEFINED and not self._literal else value)
        return base | {"json": fields}

    def _report(self, first: Fields, second: Fields) -> Fields:
        same: Fields = {}
        different: Fields = {}
        skipped: Fields = {}
        labels = ("inputA", "inputB") if self._version >= 2 else ("input1", "input2")
        for key in in_key_order(first | second):
            sides = [member(first, key), member(second, key)]
            is_compared = UNDEFINED not in sides or (self._fuzzy and self._version >= 2.1)
            if is_compared and self._equal(*sides):
                same |= {} if sides[0] is UNDEFINED else {key: sides[0]}
                continue
            sides = [
                None if side is UNDEFINED or (self._version < 2 and not kit.truthy(side)) else side for side in sides
            ]
            if key in self._skipped:
                skipped[key] = dict(zip(labels, sides, strict=True))
                continue
            inner = [name for name in self._skipped if name.startswith(f"{key}.")] if self._version >= 2.1 else []
            if inner:
                parts = [_taken_out(key, side, inner) for side in sides]
                sides = [rest for rest, _ in parts]
                skipped[key] = {label: taken for label, (_, taken) in zip(labels, parts, strict=True)}
            different[key] = dict(zip(labels, sides, strict=True))
        keys = {name: first[name] for name in self._keys[0] if name in first}
        return {"keys": keys, "same": same, "different": different, **({"skipped": skipped} if skipped else {})}


def _taken_out(key: str, value: Any, paths: list[str]) -> tuple[Any, Fields]:
    """The value of the field `key` without these paths, and what they held."""
    if type_of(value) != "object":
        raise NodeError(f"The field '{key}' is not an object. It is not possible to use dot notation.")
    holder = {"value": value}
    taken: Fields = {}
    for path in (path.removeprefix(f"{key}.") for path in paths):
        set_path(taken, path, get_path(holder["value"], path))
        unset_path(holder, f"value.{path}")
    return holder["value"], taken
