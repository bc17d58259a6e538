"""Merge: makes one list of items from several inputs."""

from collections.abc import Callable
from itertools import chain, zip_longest
from typing import Any

from kovan_engine import node as kit
from kovan_engine.model.values.conversion import convert
from kovan_engine.model.values.text import trim
from kovan_engine.node import Call, Item, Items, Node, NodeError, NodeType, Outputs, Parameter, Unsupported, Values
from kovan_engine.nodes.flow.combining import Clashes, check_all_pairs
from kovan_engine.nodes.flow.merge_by_fields import FieldJoin, join_by_key
from kovan_engine.nodes.flow.merge_by_sql import DEFAULT_QUERY, join_by_sql

Method = Callable[[Call, Values, list[Items]], Items]

MAX_INPUTS = 10
_BY_KEY = ("mergeByKey", "keepKeyMatches", "removeKeyMatches")
_JOIN_MODES = ("keepMatches", "keepNonMatches", "keepEverything", "enrichInput1", "enrichInput2")


class Merge(NodeType):
    versions = (1, 2, 2.1, 3, 3.1, 3.2)
    known = (
        kit.choice("mode", "append", "wait", "mergeByIndex", "multiplex", "passThrough", *_BY_KEY, before=2),
        kit.choice("mode", "append", "combine", "chooseBranch", before=3),
        kit.choice("mode", "append", "combine", "chooseBranch", "combineBySql"),
        kit.choice(
            "combinationMode", "mergeByFields", "mergeByPosition", "multiplex", when={"mode": "combine"}, before=3
        ),
        kit.choice(
            "combineBy", "combineByFields", "combineByPosition", "combineAll", when={"mode": "combine"}, since=3
        ),
        *kit.only("propertyName1", "propertyName2", required=True, when={"mode": _BY_KEY}),
        Parameter("query", DEFAULT_QUERY, required=True, expression=False, when={"mode": "combineBySql"}),
        *("output", "join", "overwrite", "mergeByFields", "fieldsToMatchString", "advanced", "joinMode"),
        *("outputDataFrom", "chooseBranchMode", "numberInputs", "useDataOfInput"),
        *kit.options("clashHandling", "disableDotNotation", "fuzzyCompare", "includeUnpaired", "multipleMatches"),
        *kit.options("emptyQueryResult", "queryParameters"),
    )
    reads_once = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        way = self.parameters.get("combineBy") or self.parameters.get("combinationMode") or self.parameters["mode"]
        self._method: Method = {
            **dict.fromkeys(("append", "combineBySql"), self._append),
            **dict.fromkeys(("chooseBranch", "passThrough"), self._choose),
            **dict.fromkeys(("combineByFields", "mergeByFields"), self._by_fields),
            **dict.fromkeys(("combineByPosition", "mergeByPosition"), self._by_position),
            **dict.fromkeys(_BY_KEY, self._by_key),
            "combineAll": self._all_pairs,
            "multiplex": self._multiplex if self.version == 1 else self._all_pairs,
            "mergeByIndex": self._by_index,
            "wait": self._wait,
        }[way]
        self.required_inputs = (0, 1) if way == "chooseBranch" else ()
        takes_more = self.version >= 3 and self._method in (self._append, self._choose, self._by_position)
        self._inputs = self.parameters.get("numberInputs", 2) if takes_more else 2
        if self._inputs not in range(1, MAX_INPUTS + 1):
            raise Unsupported(f"numberInputs must be a whole number, at most {MAX_INPUTS}, and not an expression.")
        self.uses_sandbox = self._is_sql = way == "combineBySql"
        if self._is_sql:
            query = kit.Filled(self.parameters["query"].removeprefix("="))
            self.compiled = self.compile(self.parameters | {"query": query})

    async def run(self, call: Call) -> Outputs:
        values = await self.evaluate(call)
        inputs = [call.input(index) for index in range(int(self._inputs))]
        if self._is_sql:
            return [await join_by_sql(call, values, inputs)]
        if self._method not in (self._append, self._choose, self._wait):
            for item in chain(*inputs):
                if type(item["json"]) is not dict:
                    kit.as_fields(item["json"])
        multiplies = self._method in (self._multiplex, self._all_pairs, self._by_fields)
        size = len(inputs[0]) * len(inputs[1]) // 10 if multiplies else None
        return [await call.compute(lambda: self._method(call, values, inputs), size)]

    def _append(self, _: Call, values: Values, inputs: list[Items]) -> Items:
        return [item for items in inputs for item in items]

    def _choose(self, _: Call, values: Values, inputs: list[Items]) -> Items:
        output = values.get("output", default="specifiedInput" if self.version >= 3 else "input1")
        if output == "empty":
            return _one_empty_item(inputs[:2])
        if self.version < 3:
            return inputs[output != "input1"]
        number = convert(values.get("useDataOfInput", default=1), "number", name="useDataOfInput") or 0
        if number > len(inputs):
            raise NodeError(f"Input {number} doesn't exist", f"The node has {len(inputs)} inputs.")
        return inputs[int(number) - 1] if number in range(1, len(inputs) + 1) else []

    def _by_position(self, _: Call, values: Values, inputs: list[Items]) -> Items:
        clashes, keeps_unpaired = _clashes(values), values.get("options.includeUnpaired")
        sides = [clashes.suffixed(items, index) for index, items in enumerate(inputs)]
        rows = zip_longest if keeps_unpaired else zip
        if self.version < 3:
            if not all(inputs):
                return inputs[0] + inputs[1]
            couples = rows(*(sides[::-1] if clashes.rule == "preferInput1" else sides))
            return [clashes.combine(under, over) if under and over else under or over for under, over in couples]
        numbers = {f"preferInput{index + 1}": index for index in range(MAX_INPUTS)}
        if (preferred := numbers.get(clashes.rule or "", -1)) >= len(inputs):
            raise NodeError(f"Input {preferred + 1} is preferred, and doesn't exist")
        # As in n8n, the preferred input wins by being merged once more at the end, without its suffix.
        return [clashes.combine(*filter(None, row)) for row in rows(*sides, inputs[preferred])]

    def _all_pairs(self, _: Call, values: Values, inputs: list[Items]) -> Items:
        check_all_pairs(inputs[0], inputs[1])
        clashes = _clashes(values)
        sides = [clashes.suffixed(items, index) for index, items in enumerate(inputs)]
        outer, inner = sides[::-1] if clashes.rule == "preferInput1" else sides
        return [clashes.combine(under, over) for under in outer for over in inner]

    def _by_fields(self, call: Call, values: Values, inputs: list[Items]) -> Items:
        if self.version >= 3 and not values.get("advanced"):
            names = map(trim, kit.to_text(values.get("fieldsToMatchString", default="")).split(","))
            pairs = [(name, name) for name in names]
        else:
            listed = kit.entries(values.get("mergeByFields", default={"values": [{}]}), "values", field1="", field2="")
            pairs = [(kit.to_text(pair["field1"]), kit.to_text(pair["field2"])) for pair in listed]
        mode = values.get("joinMode", default="keepMatches")
        if mode not in _JOIN_MODES:
            raise NodeError(f"joinMode {mode!r} does not exist. Use one of: {', '.join(_JOIN_MODES)}.")
        join = FieldJoin(
            pairs,
            mode,
            data_from=values.get("outputDataFrom", default="both"),
            options=values.get("options", default={}),
            clashes=_clashes(values),
            last_wins="preferLast" if self.version >= 3 else "preferInput2",
            requires_fields=self.version == 2,
        )
        if not join.has_rule:
            call.hint("no-clash-rule", "Its Clash Handling option names no rule, so matched items come out empty.")
        return join.join(*inputs)

    # Version 1 alone. Its merges are shallow.

    def _by_index(self, _: Call, values: Values, inputs: list[Items]) -> Items:
        first, second = inputs
        join = values.get("join", default="left")
        rest = [] if join == "inner" else first[len(second) :] + (second[len(first) :] if join == "outer" else [])
        return [*map(_overlaid_with_files, first, second), *rest]

    def _multiplex(self, _: Call, values: Values, inputs: list[Items]) -> Items:
        check_all_pairs(inputs[0], inputs[1])
        return [_overlaid(under, over) for under in inputs[0] for over in inputs[1]]

    def _by_key(self, _: Call, values: Values, inputs: list[Items]) -> Items:
        names = (kit.to_text(values.get("propertyName1") or ""), kit.to_text(values.get("propertyName2") or ""))
        return join_by_key(
            inputs[0], inputs[1], self.parameters["mode"], names, values.get("overwrite", default="always")
        )

    def _wait(self, _: Call, values: Values, inputs: list[Items]) -> Items:
        return _one_empty_item(inputs[:1])


def _clashes(values: Values) -> Clashes:
    return Clashes(values.get("options.clashHandling.values"))


def _one_empty_item(inputs: list[Items]) -> Items:
    return [{"json": {}, "pairedItem": [item["pairedItem"] for items in inputs for item in items]}]


def _overlaid(under: Item, over: Item) -> Item:
    return {"json": under["json"] | over["json"], "pairedItem": [under["pairedItem"], over["pairedItem"]]}


def _overlaid_with_files(under: Item, over: Item) -> Item:
    files: dict[str, Any] = under.get("binary", {}) | over.get("binary", {})
    return _overlaid(under, over) | ({"binary": files} if files else {})
