"""The Code node, in JavaScript or Python."""

from functools import partial
from typing import Any

from kovan_common.tasks import results
from kovan_common.tasks.errors import TaskError
from kovan_common.tasks.requester import Language
from kovan_engine.model.items import Items, Outputs
from kovan_engine.node.call import Call
from kovan_engine.node.node_type import Node, NodeType
from kovan_engine.node.tasks import node_error, run_task


class Code(NodeType):
    versions = (1, 2)
    known = ("mode", "language", "jsCode", "pythonCode")
    defaults = {"mode": "runOnceForAllItems", "language": "javaScript", "notice": ""}
    uses_sandbox = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._mode = self.choice("mode", "runOnceForAllItems", "runOnceForEachItem")
        is_python = self.version > 1 and self.choice("language", "javaScript", "pythonNative", "python") != "javaScript"
        self.language: Language = "python" if is_python else "javascript"
        self.code = self.text("pythonCode" if is_python else "jsCode")

    async def run(self, call: Call) -> Outputs:
        try:
            return [await self._items(call)]
        except TaskError as error:
            raise node_error(error) from None

    async def _items(self, call: Call) -> Items:
        items: Items = []
        for settings, part in results.tasks_of(self.language, self._settings(call), call.items):
            result = await run_task(call, self.language, settings, part)
            items += await call.compute(partial(self._items_of, settings, result), len(part))
        return items

    def _items_of(self, settings: dict[str, Any], result: Any) -> Items:
        return results.items_of(self.language, settings, self._as_javascript(result))

    def _as_javascript(self, result: Any) -> Any:
        if self.language == "javascript":
            return result
        from kovan_engine.nodes.code.python_values import as_javascript

        return as_javascript(result)

    def _settings(self, call: Call) -> dict[str, Any]:
        per_item = self._mode == "runOnceForEachItem"
        settings = results.code_settings(
            self.code, call.run.mode, per_item=per_item, continue_on_fail=call.continue_on_fail
        )
        if self.language == "javascript":
            return {**settings, "additionalProperties": {}}
        names = {"nodeName": self.node.name, "workflowName": call.workflow.name}
        return {**settings, **names, "nodeId": self.node.id, "workflowId": call.workflow.id}
