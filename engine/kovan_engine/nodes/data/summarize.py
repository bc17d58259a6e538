"""Summarize: counts, sums and the like, as in a pivot table."""

import math
import re
from collections.abc import Callable, Hashable, Iterator
from functools import reduce
from operator import add
from typing import Any

from kovan_engine import node as kit
from kovan_engine.model.values.comparison import equality_key, less
from kovan_engine.model.values.conversion import as_string
from kovan_engine.model.values.kinds import in_key_order, keys, type_of
from kovan_engine.model.values.numbers import is_number, whole
from kovan_engine.model.values.paths import get_column, set_key
from kovan_engine.model.values.text import as_double, stringify
from kovan_engine.node import Call, Fields, Item, Items, Node, NodeError, NodeType, Outputs, Parameter, Values
from kovan_engine.nodes.data.lists import hint_not_found, is_absent, is_lists_before, lists_version

_PREFIXES = {
    "append": "appended",
    "average": "average",
    "concatenate": "concatenated",
    "count": "count",
    "countUnique": "unique_count",
    "max": "max",
    "min": "min",
    "sum": "sum",
}
_ENTRY = {"aggregation": "count", "field": "", "includeEmpty": False, "separateBy": ",", "customSeparator": ""}

Group = tuple[Any, list[int]]  # a value to split by, and the positions of the items that have it


class Summarize(NodeType):
    versions = (1, 1.1)
    known = (
        "fieldsToSummarize",
        Parameter("fieldsToSplitBy", ""),
        *kit.options("continueIfFieldNotFound", "disableDotNotation", "outputFormat", "skipEmptySplitFields"),
    )
    reads_once = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        summaries = kit.entries(self.parameters.get("fieldsToSummarize"), "values", **_ENTRY)
        for summary in summaries:
            if not kit.is_template(summary["aggregation"]) and summary["aggregation"] not in _PREFIXES:
                raise kit.Unsupported(_unknown(summary["aggregation"]))
        self.compiled = self.compile(self.parameters | {"fieldsToSummarize": summaries})

    async def run(self, call: Call) -> Outputs:
        values = await self.evaluate(call)
        return [await call.compute(lambda: _Table(self.node, call, values).items())]


class _Table:
    def __init__(self, node: Node, call: Call, values: Values) -> None:
        self._node, self._count = node, len(call.received[0])
        self._is_lists = lists_version(node) is not None
        self._is_single = values.get("options.outputFormat") == "singleItem"
        self._skips_empty = values.is_on("options.skipEmptySplitFields")
        literal, rows = values.is_on("options.disableDotNotation"), call.fields
        summaries = [summary | {"field": kit.to_text(summary["field"])} for summary in values.get("fieldsToSummarize")]
        if not any(summary["field"] for summary in summaries):
            raise NodeError("You need to add at least one aggregation to 'Fields to Summarize' with non empty 'Field'")
        is_strict = node.type_version < (2.1 if self._is_lists else 1.1)
        self._summaries = []
        for summary in summaries:
            column = get_column(rows, summary["field"], literal=literal)
            if summary["field"] and is_absent(column):
                if is_strict and not values.is_on("options.continueIfFieldNotFound"):
                    raise NodeError(f"The field '{summary['field']}' does not exist in any items")
                hint_not_found(call, summary["field"])
            if (aggregation := kit.to_text(summary["aggregation"])) not in _PREFIXES:
                raise NodeError(_unknown(aggregation))
            self._summaries.append((self._key(f"{_PREFIXES[aggregation]}_{summary['field']}"), summary, column))
        names = kit.names_in(values.get("fieldsToSplitBy"), "Fields to Split By")
        self._splits = [(self._key(name), get_column(rows, name, literal=literal)) for name in names]

    def items(self) -> Items:
        everything = list(range(self._count))
        if self._is_single:
            return [{"json": self._nested(everything, 0), "pairedItem": kit.pairs(self._count)}]
        return list(self._flat(everything, 0, kit.pairs(self._count)))

    def _key(self, name: str) -> str:
        return name if is_lists_before(self._node, 2) else re.sub(r"[ .]", "_", re.sub(r'[\[\]"]', "", name))

    def _nested(self, positions: list[int], depth: int) -> Fields:
        if depth == len(self._splits):
            return self._summary(positions)
        groups = self._groups(positions, depth)
        return in_key_order({kit.to_text(value): self._nested(group, depth + 1) for value, group in groups})

    def _flat(self, positions: list[int], depth: int, sources: list[Any]) -> Iterator[Item]:
        if depth == len(self._splits):
            yield {"json": self._summary(positions), "pairedItem": [sources[position] for position in positions]}
            return
        name = self._splits[depth][0]
        for value, group in self._groups(positions, depth):
            for item in self._flat(group, depth + 1, sources):
                if not self._is_lists:
                    set_key(item["json"], name, value)
                else:
                    item["json"] = {name: value} | item["json"]
                yield item

    def _groups(self, positions: list[int], depth: int) -> list[Group]:
        column, is_lists = self._splits[depth][1], self._is_lists
        groups: dict[Any, Group] = {}
        for position in positions:
            value = column[position]
            if type(value) is not str:
                if type_of(value) == "object" and (is_lists or value is not None):
                    value = stringify(value)
                elif not is_lists and self._node.type_version == 1:
                    value = kit.to_text(value)
            if self._skips_empty and not is_number(value) and not kit.truthy(value):
                continue
            value = kit.to_text(value) if is_lists else value
            groups.setdefault(equality_key(value), (value, []))[1].append(position)
        return [groups[key] for key in keys(groups)] if is_lists else list(groups.values())

    def _summary(self, positions: list[int]) -> Fields:
        return {
            key: self._aggregate([column[position] for position in positions], summary)
            for key, summary, column in self._summaries
        }

    def _aggregate(self, column: list[Any], summary: Fields) -> Any:
        aggregation, is_lists = summary["aggregation"], self._is_lists
        if aggregation in ("sum", "average"):
            numbers = [as_double(value) for value in column if is_number(value)]
            # `sum` corrects rounding errors since Python 3.12, and JavaScript does not.
            total = reduce(add, numbers, 0.0)
            return whole(total if aggregation == "sum" else total / len(numbers) if numbers else math.nan)
        if aggregation in ("min", "max"):
            only_numbers = is_lists_before(self._node, 3)
            return _extreme(list(filter(is_number if only_numbers else _is_filled, column)), aggregation)
        if not kit.truthy(summary["includeEmpty"]) or (is_lists and aggregation.startswith("count")):
            column = list(filter(_is_filled, column))
        if aggregation == "append":
            return [None if value is kit.UNDEFINED else value for value in column]
        if aggregation == "concatenate":
            separator = summary["customSeparator" if summary["separateBy"] == "other" else "separateBy"]
            return kit.to_text(separator).join(map(as_string, column))
        return len(column) if aggregation == "count" else len(set(map(_identity, column)))


def _is_filled(value: Any) -> bool:
    return value is not None and value is not kit.UNDEFINED and value != ""


def _identity(value: Any) -> Hashable:
    """To JavaScript's `Set`, no two objects are the same."""
    return object() if isinstance(value, (dict, list)) else equality_key(value)


def _extreme(column: list[Any], aggregation: str) -> Any:
    pick: Callable[..., Any] = min if aggregation == "min" else max
    if all(map(is_number, column)):
        return pick(column, default=None)
    if aggregation == "min":
        return reduce(lambda best, value: value if less(value, best) else best, column)
    return reduce(lambda best, value: value if less(best, value) else best, column)


def _unknown(aggregation: Any) -> str:
    return f"The aggregation {aggregation!r} is not supported. Use one of: {', '.join(_PREFIXES)}."
