"""A package's node, as its type describes it. The engine asks once for each node, before it first runs."""

from functools import cached_property
from typing import Any

import msgspec

from kovan_engine.errors import NodeError
from kovan_engine.integrations import jobs
from kovan_engine.integrations.lookup import PackageType, find_type
from kovan_engine.integrations.own_tools import own_tool
from kovan_engine.integrations.templates import Templates
from kovan_engine.model.packages import AI, BASE
from kovan_engine.node import Call, Node, NodeType
from kovan_engine.node.services import NodeServices

# A sub-workflow or a piece of code can do more than its caller, so no other type may run one.
_STARTING_CHILDREN = (f"{AI}.toolWorkflow", f"{AI}.retrieverWorkflow")
_RUNNING_CODE = (f"{AI}.toolCode", f"{BASE}.aiTransform")


class Prepared(msgspec.Struct, rename="camel"):
    """See `js/node-types.js`."""

    parameters: dict[str, Any]  # with defaults filled in
    inputs: list[dict[str, Any]]
    outputs: list[dict[str, Any]]
    missing: list[str]
    tool_description: str | None = None  # set if it is a tool that runs as an ordinary node does


class Member(NodeType):
    """It may be the root of a cluster, or a sub-node."""

    has_effects = uses_sandbox = True
    needs_preparing = True

    def __init__(self, node: Node, kind: PackageType | None = None) -> None:
        super().__init__(node)
        self.type: PackageType = kind or find_type(node)
        self.package = self.type.entry.place.package
        self.starts_children = node.type in _STARTING_CHILDREN
        self.runs_code = node.type in _RUNNING_CODE
        self.own_tool = own_tool(node)
        self.parameters = dict(node.parameters)
        self.compiled = self.compile({})
        self.prepared = Prepared(self.parameters, [], [], [])

    async def prepare(self, call: Call) -> None:
        await self.prepare_beside(call.services, self.package)

    async def prepare_beside(self, services: NodeServices, root_package: str) -> None:
        if not self.needs_preparing:
            return
        job = {"member": self._described(self.node.parameters)}
        answer = await jobs.perform(services, [self.type.process_beside(root_package)], "prepareNode", job)
        try:
            self.prepared = prepared = msgspec.convert(answer, Prepared)
        except msgspec.ValidationError as error:
            raise NodeError(f"The description of {self.node.type} is malformed: {error}") from None
        self.parameters.clear()  # expressions read the same object as `$(name).params`
        self.parameters.update(prepared.parameters)
        self.outputs = sum(port.get("type") == "main" for port in prepared.outputs)
        self.missing, self.needs_preparing = prepared.missing, False

    @cached_property
    def for_job(self) -> dict[str, Any]:
        """What every job says of it."""
        prepared = self.prepared
        ports = {"inputs": prepared.inputs, "outputs": prepared.outputs, "toolDescription": prepared.tool_description}
        return self._described(prepared.parameters) | ports

    @cached_property
    def templates(self) -> Templates:
        return Templates(self.prepared.parameters, has_tool_input=False)

    @cached_property
    def templates_of_tool_call(self) -> Templates:
        return Templates(self.prepared.parameters, has_tool_input=True)

    @cached_property
    def templates_of_offer(self) -> Templates:
        """Those that an agent needs in order to offer the node to its model as a tool."""
        return Templates(self.prepared.tool_description, has_tool_input=False)

    def _described(self, parameters: dict[str, Any]) -> dict[str, Any]:
        node = {name: value for name, value in msgspec.to_builtins(self.node).items() if value is not None}
        return {"node": node | {"parameters": parameters}, "place": self.type.entry.place, "asTool": self.type.as_tool}
