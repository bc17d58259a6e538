"""Switch: each item goes to the output that a rule, or an expression, chooses."""

from operator import itemgetter
from typing import Any

from kovan_engine import node as kit
from kovan_engine.model.values.conversion import ConversionError, convert
from kovan_engine.model.values.kinds import is_index
from kovan_engine.node import UNDEFINED, Call, Node, NodeError, NodeType, Outputs, Parameter, Unsupported, Values
from kovan_engine.nodes.flow.branching import EDITOR_SWITCHES
from kovan_engine.nodes.flow.conditions import Condition, Indexes, attempts, cells
from kovan_engine.nodes.flow.typed_conditions import typed_group
from kovan_engine.nodes.flow.untyped_conditions import DATA_TYPES, UntypedCondition, milliseconds

# An item's index, and an output for it or its failure.
Route = tuple[int, int | NodeError]

MAX_OUTPUTS = 1000


class Switch(NodeType):
    versions = (1, 2, 3, 3.1, 3.2, 3.3, 3.4)
    known = (
        kit.choice("mode", "rules", "expression"),
        *kit.only("rules", "fallbackOutput", "value1", when={"mode": "rules"}),
        kit.choice("dataType", "number", "boolean", "dateTime", "string", when={"mode": "rules"}, before=3),
        *kit.only(
            Parameter("output", 0, before=2),
            Parameter("output", "", before=3),
            Parameter("output", "={{}}"),
            Parameter("outputsAmount", 4, since=2, before=3),
            Parameter("numberOutputs", 4, since=3),
            when={"mode": "expression"},
        ),
        *kit.options("fallbackOutput", "renameFallbackOutput", "allMatchingOutputs"),
        *EDITOR_SWITCHES,
    )

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._by_rules = self.parameters["mode"] == "rules"
        self._rules: list[Condition] = []
        if not self._by_rules:
            self._prepare_expression()
        elif self.version >= 3:
            self._prepare_typed_rules()
        else:
            self._prepare_untyped_rules()

    def _prepare_expression(self) -> None:
        name = "numberOutputs" if self.version >= 3 else "outputsAmount"
        self.outputs = self.parameters.get(name, 4)
        if type(self.outputs) is not int or not 0 <= self.outputs <= MAX_OUTPUTS:
            raise Unsupported(f"{name} must be a whole number, at most {MAX_OUTPUTS}, and not an expression.")

    def _prepare_typed_rules(self) -> None:
        # An export leaves the rules out while they are the editor's first one, which every item meets.
        rules = self.parameters.get("rules", {"values": [{}]}).get("values", [])
        self._rules = [
            typed_group(self, f"rules.values.{number}.conditions", rule.get("conditions", {}))
            for number, rule in enumerate(rules)
        ]
        self.outputs = len(rules) + (kit.fixed(self.parameters["options"].get("fallbackOutput")) == "extra")

    def _prepare_untyped_rules(self) -> None:
        data_type = self.parameters["dataType"]
        self.parameters.setdefault("value1", DATA_TYPES[data_type][1])
        rules = self.parameters.get("rules", {}).get("rules", [])
        if data_type == "dateTime":
            self.parameters["rules"] = {"rules": [{"value2": 0, **rule} for rule in rules]}
        self._rules = [
            UntypedCondition(self, data_type, rule.get("operation"), "value1", f"rules.rules.{number}.value2")
            for number, rule in enumerate(rules)
        ]
        self.outputs = 4 if self.version == 1 else len(rules)

    async def run(self, call: Call) -> Outputs:
        values = await self.evaluate(call)
        everything = range(call.count)
        if self._by_rules:
            routes = await self._routes_by_rules(call, values, everything)
            routes.sort(key=itemgetter(0))
        else:
            routes = list(enumerate(attempts(self._chosen_output, values.column("output"), everything)))
        outputs: Outputs = [[] for _ in range(self.outputs or 1)]
        items = call.items
        for index, output in routes:
            if isinstance(output, int):
                outputs[output].append(items[index])
            else:
                outputs[0].append({"json": {"error": call.tolerate(output, index)}})
        return outputs

    async def _routes_by_rules(self, call: Call, values: Values, everything: Indexes) -> list[Route]:
        if self.version >= 3 and not self._rules:
            return []
        if self.version >= 2 and values.failed:
            values.get("rules")  # n8n makes its outputs from the first item's rules, so their failure is the node's
        failures = self._unreadable(values)
        routes: list[Route] = list(failures.items())
        left = unmatched = [index for index in everything if index not in failures]
        goes_on = values.column("options.allMatchingOutputs", False)
        for number, rule in enumerate(self._rules):
            outcomes = await rule.outcomes(call, values, left)
            ended = {index: outcome for index, outcome in zip(left, outcomes, strict=True) if outcome}
            chosen = values.column(f"rules.rules.{number}.output", 0) if self.version == 1 else None
            for index, outcome in ended.items():
                if isinstance(outcome, NodeError):
                    routes.append((index, outcome))
                else:
                    routes.append((index, self._output(chosen[index]) if chosen else number))
            left = [index for index in left if index not in ended or (goes_on[index] and ended[index] is True)]
            unmatched = [index for index in unmatched if index not in ended]
        return routes + self._fallbacks(values, unmatched)

    def _unreadable(self, values: Values) -> dict[int, NodeError]:
        """The items that fail before any rule is tried."""
        columns = [values.column(name) for name in ("rules", "value1", "options")] if values.failed else []
        if self.parameters.get("dataType") == "dateTime":
            columns.insert(0, attempts(milliseconds, values.column("value1")))
        cells_by_item = (entry for column in columns for entry in enumerate(column))
        return {index: cell for index, cell in cells_by_item if isinstance(cell, NodeError)}

    def _fallbacks(self, values: Values, indexes: Indexes) -> list[Route]:
        path, nowhere = ("options.fallbackOutput", "none") if self.version >= 3 else ("fallbackOutput", -1)
        return [
            (index, self.outputs - 1 if chosen == "extra" else self._output(chosen))
            for index, chosen in zip(indexes, cells(values, path, indexes, nowhere), strict=True)
            if chosen != nowhere and not (chosen is UNDEFINED and self.version >= 3)
        ]

    def _chosen_output(self, value: Any, index: int) -> int | NodeError:
        if self.version >= 3 and not isinstance(value, NodeError):
            try:
                value = convert(value, "number", name="output")
            except ConversionError as error:
                return NodeError(f"Invalid input for 'Output Index' [item {index}]", error.message)
        return self._output(value)

    def _output(self, value: Any) -> int | NodeError:
        """The messages are n8n's, misspelling and all, because a Switch that continues writes them into items."""
        if isinstance(value, NodeError) or (type(value) is int and 0 <= value < self.outputs):
            return value
        text, number = kit.to_text(value), kit.to_number(value)
        if is_index(text) and int(text) < self.outputs:
            return int(text)
        allowed = f"It has to be between 0 and {self.outputs - 1}"
        if not (number < 0 or number >= self.outputs):
            return NodeError("Cannot read properties of undefined (reading 'push')", f"The output is {text}. {allowed}")
        if self.version < 3:
            return NodeError(f"The ouput {text} is not allowed. {allowed}!")
        return NodeError(f"The ouput {text} is not allowed" + (". " if number == self.outputs else ""), allowed)
