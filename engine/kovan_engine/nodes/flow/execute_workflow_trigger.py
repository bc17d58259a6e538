"""The node at which a sub-workflow starts. It may declare the fields that it takes."""

from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.model.items import Outputs
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.model.values.literals import parse_json
from kovan_engine.model.values.paths import member
from kovan_engine.node.call import Call
from kovan_engine.node.node_type import Node, NodeType

TYPE = "n8n-nodes-base.executeWorkflowTrigger"
_EXAMPLE = '{"aField": "", "aNumber": 0, "thisFieldAcceptsAnyType": null, "anArray": []}'


class ExecuteWorkflowTrigger(NodeType):
    versions = (1, 1.1, 1.2)
    known = ("events", "inputSource", "workflowInputs", "jsonExample", "returnOutput")
    is_trigger = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._source = self.choice("inputSource", "workflowInputs", "jsonExample", "passthrough")
        if self.version == 1:
            self._source = "passthrough"
        self._names: list[str] | None = None
        if self._source == "workflowInputs":
            self._names = [
                field.get("name", "") for field in self.parameters.get("workflowInputs", {}).get("values", [])
            ]
            if not self._names or "" in self._names:
                self.missing.append("workflowInputs")
        elif self._source == "jsonExample":
            example = parse_json(self.parameters.get("jsonExample", _EXAMPLE))
            self._names = list(example) if isinstance(example, dict) else None

    async def run(self, call: Call) -> Outputs:
        if self._source == "passthrough":
            return [call.items]
        if (names := self._names) is None:
            raise NodeError("The JSON example is not a JSON object.")
        return [[{**item, "json": {name: _given(item["json"], name) for name in names}} for item in call.items]]


def _given(fields: Any, name: str) -> Any:
    return None if (value := member(fields, name)) is UNDEFINED else value
