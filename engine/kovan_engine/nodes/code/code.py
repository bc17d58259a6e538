"""The Code node, in JavaScript or Python."""

import re
from functools import partial
from typing import Any

from kovan_common import json_text
from kovan_common.tasks import results
from kovan_common.tasks.errors import TaskError
from kovan_common.tasks.requester import Language
from kovan_engine.model.values.kinds import keys
from kovan_engine.model.values.numbers import whole
from kovan_engine.model.values.text import SAFE_INTEGER, as_double
from kovan_engine.node import Call, Items, Node, NodeType, Outputs, Parameter, choice
from kovan_engine.node.tasks import node_error

# A whole float, an integer too long for a double, or a key that is a number. Most results hold none.
_MAY_DIFFER = re.compile(rb'\.0[,\]}]|[0-9](?:[0-9]{15}|":)')


class Code(NodeType):
    versions = (1, 2)
    known = (
        choice("mode", "runOnceForAllItems", "runOnceForEachItem"),
        choice("language", "javaScript", "pythonNative", "python", since=2),
        Parameter("pythonCode", "", expression=False, when={"language": ("pythonNative", "python")}),
        Parameter("jsCode", "", expression=False),
        Parameter("notice", ""),
    )
    uses_sandbox = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._mode = self.parameters["mode"]
        self.language: Language = "python" if "pythonCode" in self.parameters else "javascript"
        self.code: str = self.parameters.get("pythonCode", self.parameters["jsCode"])

    async def run(self, call: Call) -> Outputs:
        try:
            return [await self._items(call)]
        except TaskError as error:
            raise node_error(error) from None

    async def _items(self, call: Call) -> Items:
        items: Items = []
        for settings, part in results.tasks_of(self.language, self._settings(call), call.items):
            result = await call.run_code(self.language, settings, part)
            items += await call.compute(partial(self._items_of, settings, result), len(part))
        if call.continue_on_fail:
            self._note_failures(call, items)
        return items

    def _note_failures(self, call: Call, items: Items) -> None:
        """The sandbox puts an error item in the place of a failure. Like n8n, this tells one by its shape."""
        for item in items:
            fields, pair = item["json"], item.get("pairedItem")
            if len(fields) == 1 and isinstance(message := fields.get("error"), str):
                if self._mode == "runOnceForEachItem" and isinstance(pair, dict) and type(pair.get("item")) is int:
                    call.failed_items[pair["item"]] = message
                elif len(items) == 1:
                    call.failed_items = dict.fromkeys(range(call.count), message)

    def _items_of(self, settings: dict[str, Any], result: Any) -> Items:
        if self.language == "python" and _MAY_DIFFER.search(json_text.encode(result)):
            result = _as_javascript(result)
        return results.items_of(self.language, settings, result)

    def _settings(self, call: Call) -> dict[str, Any]:
        per_item = self._mode == "runOnceForEachItem"
        settings = results.code_settings(
            self.code, call.mode, per_item=per_item, continue_on_fail=call.continue_on_fail
        )
        if self.language == "javascript":
            return {**settings, "additionalProperties": {}}
        names = {"nodeName": self.node.name, "workflowName": call.workflow.name}
        return {**settings, **names, "nodeId": self.node.id, "workflowId": call.workflow.id}


def _as_javascript(value: Any) -> Any:
    """n8n holds a Python node's result as JavaScript values, and later nodes see the difference."""
    kind = type(value)
    if kind is dict:
        return {key: _as_javascript(value[key]) for key in keys(value)}
    if kind is list:
        return [_as_javascript(element) for element in value]
    if kind is float or (kind is int and abs(value) > SAFE_INTEGER):
        return whole(as_double(value))
    return value
