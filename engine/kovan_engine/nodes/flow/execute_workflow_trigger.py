"""The node at which a sub-workflow starts. It may declare the fields that it takes."""

from typing import Any

from kovan_engine.model.values.literals import parse_json
from kovan_engine.model.values.paths import member
from kovan_engine.node import UNDEFINED, Call, Node, NodeError, NodeType, Outputs, Parameter, choice

_EXAMPLE = '{"aField": "", "aNumber": 0, "thisFieldAcceptsAnyType": null, "anArray": []}'


class ExecuteWorkflowTrigger(NodeType):
    versions = (1, 1.1, 1.2)
    known = (
        *("events", "returnOutput"),
        choice("inputSource", "workflowInputs", "jsonExample", "passthrough", since=1.1),
        Parameter("workflowInputs", {}, expression=False, when={"inputSource": "workflowInputs"}),
        Parameter("jsonExample", _EXAMPLE, expression=False, when={"inputSource": "jsonExample"}),
    )
    is_trigger = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._source = self.parameters.get("inputSource", "passthrough")
        self._names: list[str] | None = None
        if self._source == "workflowInputs":
            self._names = [field.get("name", "") for field in self.parameters["workflowInputs"].get("values", [])]
            if not self._names or "" in self._names:
                self.missing.append("workflowInputs")
        elif self._source == "jsonExample":
            example = parse_json(self.parameters["jsonExample"])
            self._names = list(example) if isinstance(example, dict) else None

    async def run(self, call: Call) -> Outputs:
        if self._source == "passthrough":
            return [call.items]
        if (names := self._names) is None:
            raise NodeError("The JSON example is not a JSON object.")
        return [[{**item, "json": {name: _given(item["json"], name) for name in names}} for item in call.items]]


def _given(fields: Any, name: str) -> Any:
    return None if (value := member(fields, name)) is UNDEFINED else value
