"""The nodes that only pass items on, cut them short or stop."""

from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.model.items import Items, Outputs
from kovan_engine.model.values.kinds import UNDEFINED, is_nullish
from kovan_engine.model.values.literals import parse_json
from kovan_engine.model.values.numbers import to_number
from kovan_engine.model.values.text import stringify, to_text
from kovan_engine.node.call import Call
from kovan_engine.node.node_type import Node, NodeType


class ManualTrigger(NodeType):
    is_trigger = True


class NoOp(NodeType):
    pass


class Limit(NodeType):
    known = ("maxItems", "keep")
    defaults = {"maxItems": 1, "keep": "firstItems"}

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._compiled = self.compile(self.parameters, first_item=True)

    async def run(self, call: Call) -> Outputs:
        values = await self._compiled.evaluate(call)
        return [limited(call.items, values.get("maxItems"), values.get("keep"))]


def limited(items: Items, most: Any, keep: Any) -> Items:
    """As JavaScript's `slice` takes it: a negative count leaves out that many, and a missing one none."""
    count = to_number(most)
    if most is UNDEFINED or count > len(items):
        return items
    return items[: position(count)] if keep == "firstItems" else items[position(len(items) - count) :]


def position(number: float) -> int:
    return int(max(-(2**53), min(number, 2**53))) if number == number else 0


class StopAndError(NodeType):
    known = ("errorType", "errorMessage", "errorObject")
    defaults = {"errorType": "errorMessage"}
    late_choices = ("errorType",)
    outputs = 0

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._kind = self.choice("errorType", "errorMessage", "errorObject")
        if self._kind == "errorMessage":
            self.require("errorMessage")
        self._compiled = self.compile({self._kind: self.parameters.get(self._kind, "")}, first_item=True)

    async def run(self, call: Call) -> Outputs:
        value = (await self._compiled.evaluate(call)).get(self._kind)
        if self._kind == "errorMessage":
            if isinstance(value, dict):
                value = value.get("message")
            raise NodeError("Unknown error" if is_nullish(value) else to_text(value))
        error = parse_json(to_text(value))
        if is_nullish(error):
            raise NodeError(f"The error object is not valid JSON: {to_text(value)}")
        fields = error if isinstance(error, dict) else {}
        texts = {key: text for key in ("message", "description", "error") if isinstance(text := fields.get(key), str)}
        message = next(filter(None, texts.values()), f"Error: {stringify(error)}")
        raise NodeError(message, texts.get("description"), metadata=error)
