"""The nodes that only pass items on, cut them short or stop."""

from typing import Any

from kovan_engine import node as kit
from kovan_engine.model.values.literals import parse_json
from kovan_engine.model.values.text import stringify
from kovan_engine.node import UNDEFINED, Call, Items, NodeError, NodeType, Outputs, Parameter


class ManualTrigger(NodeType):
    is_trigger = True


class NoOp(NodeType):
    pass


class Limit(NodeType):
    known = (Parameter("maxItems", 1), Parameter("keep", "firstItems"))
    reads_once = True

    async def run(self, call: Call) -> Outputs:
        values = await self.evaluate(call)
        return [limited(call.items, values.get("maxItems"), values.get("keep"))]


def limited(items: Items, most: Any, keep: Any) -> Items:
    """As JavaScript's `slice` takes it: a negative count leaves out that many, and a missing one none."""
    count = kit.to_number(most)
    if most is UNDEFINED or count > len(items):
        return items
    return items[: position(count)] if keep == "firstItems" else items[position(len(items) - count) :]


def position(number: float) -> int:
    return int(max(-(2**53), min(number, 2**53))) if number == number else 0


class StopAndError(NodeType):
    known = (
        kit.choice("errorType", "errorMessage", "errorObject", late=True),
        Parameter("errorMessage", "", required=True, when={"errorType": "errorMessage"}),
        Parameter("errorObject", "", when={"errorType": "errorObject"}),
    )
    reads_once = True
    outputs = 0

    async def run(self, call: Call) -> Outputs:
        kind = self.parameters["errorType"]
        value = (await self.evaluate(call)).get(kind)
        if kind == "errorMessage":
            if isinstance(value, dict):
                value = value.get("message")
            raise NodeError("Unknown error" if kit.is_nullish(value) else kit.to_text(value))
        error = parse_json(kit.to_text(value))
        if kit.is_nullish(error):
            raise NodeError(f"The error object is not valid JSON: {kit.to_text(value)}")
        fields = error if isinstance(error, dict) else {}
        texts = {key: text for key in ("message", "description", "error") if isinstance(text := fields.get(key), str)}
        message = next(filter(None, texts.values()), f"Error: {stringify(error)}")
        raise NodeError(message, texts.get("description"), metadata=error)
