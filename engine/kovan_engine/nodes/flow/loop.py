"""Loop Over Items (Split In Batches): emits its first input a batch at a time, and collects what comes back.

It remembers only positions. The items are read again from the record, so a pass costs the same however long the
loop is, in time and in what a store must write.
"""

import math
from typing import Any

from kovan_engine.model.items import paired_to_position
from kovan_engine.model.run import NodeHistory
from kovan_engine.node import Call, Items, Node, NodeType, Outputs, Parameter, options, to_number
from kovan_engine.nodes.flow.basic import position


class LoopOverItems(NodeType):
    versions = (1, 2, 3)
    known = (
        Parameter("splitInBatchesNotice", ""),
        Parameter("batchSize", 10, before=3),
        Parameter("batchSize", 1),
        *options("reset"),
    )
    reads_once = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.outputs = 1 if self.version == 1 else 2

    async def run(self, call: Call) -> Outputs | None:
        values = await self.evaluate(call)
        size = max(0, position(to_number(values.get("batchSize"))))
        if not call.state or values.get("options.reset") is True:
            batch = self._begin(call, size)
        else:
            batch = self._go_on(call, size)
        call.context["noItemsLeft"] = call.state["taken"] >= call.state["count"]
        if self.version == 1:
            return [batch] if batch else None
        call.context["done"] = not batch
        done = [] if batch else self._collected(call)
        return [done, batch] if self.version == 3 else [batch, done]

    def _begin(self, call: Call, size: int) -> Items:
        call.state.update(first_run=call.run_index, count=call.count, taken=size)
        batches = math.ceil(call.count / size) if size else None
        call.context.update(currentRunIndex=0, maxRunIndex=batches, sourceData=call.source)
        return call.items[:size]

    def _go_on(self, call: Call, size: int) -> Items:
        state, context = call.state, call.context
        context["currentRunIndex"] += 1
        start, source = state["taken"], context["sourceData"]
        state["taken"] = end = min(start + size, state["count"])
        if start >= end and (context.get("done") or _sender(source) == _sender(call.source)):
            call.hint(
                "loop-finished",
                "It had finished, so it did not loop over the new items that came. To start again for each set of "
                "items, set its Reset option to an expression that is true when they come from outside the loop.",
            )
        is_second_try = state["first_run"] == call.run_index
        first_input = call.received[0] if is_second_try else _first_input(call.history)
        return _from(source, first_input[start:end], start)

    def whole_context(self, history: NodeHistory) -> dict[str, Any]:
        context, state = history.context, history.state
        if not state or state["first_run"] >= len(history.node_runs):
            return context
        left = paired_to_position(_first_input(history))[state["taken"] : state["count"]]
        return context | {"items": left} | ({"processedItems": self._came_back(history)} if self.version > 1 else {})

    def _collected(self, call: Call) -> Items:
        if call.state["first_run"] == call.run_index:
            return []
        return self._came_back(call.history) + _from(call.source, call.received[0])

    def _came_back(self, history: NodeHistory) -> Items:
        """What the recorded runs after the first received."""
        collected: Items = []
        for node_run in history.node_runs[history.state["first_run"] + 1 :]:
            if "error" not in node_run:
                items = history.inputs_of(node_run)[0]
                collected += _from(node_run["source"][0], items[:1] if self.node.execute_once else items)
        return collected


def _first_input(history: NodeHistory) -> Items:
    return history.inputs_of(history.node_runs[history.state["first_run"]])[0]


def _sender(source: dict[str, Any] | None) -> str | None:
    return source["previousNode"] if source else None


def _from(source: dict[str, Any] | None, items: Items, start: int = 0) -> Items:
    """These items did not come with the current input, so their pairs name where they did come from."""
    return [{**item, "pairedItem": {"item": at, "sourceOverwrite": source}} for at, item in enumerate(items, start)]
