"""Tools that kovan runs itself, because their nodes need its store, which no package's code reaches.

The package still describes such a tool to the model, so the model sees the same name, text and schema as in n8n.
"""

from typing import Any, Protocol, cast

from msgspec.structs import replace

from kovan_engine.errors import NodeError
from kovan_engine.integrations.templates import with_aliases
from kovan_engine.model.packages import BASE
from kovan_engine.node import Call, Item, Node, Outputs
from kovan_engine.node.expressions.parameters import Parameters, Values
from kovan_engine.node.registry import build

_OWN_TYPES = {f"{BASE}.dataTableTool": f"{BASE}.dataTable"}
_FOR_THE_MODEL = ("descriptionType", "toolDescription")


class OwnTool(Protocol):
    compiled: Parameters
    missing: list[str]

    async def run_with(self, call: Call, values: Values) -> Outputs: ...


def own_tool(node: Node) -> OwnTool | None:
    """Raises `WorkflowRefused`, as the node would on a main connection."""
    if node.type not in _OWN_TYPES:
        return None
    parameters = {name: value for name, value in node.parameters.items() if name not in _FOR_THE_MODEL}
    return cast(OwnTool, build(replace(node, type=_OWN_TYPES[node.type], parameters=parameters)))


async def run_own_tool(tool: OwnTool, call: Call, indexes: range, variables: dict[str, Any], item: Item) -> Outputs:
    """Its expressions see the agent's item at `indexes`, and the node itself works on `item` alone."""
    if tool.missing:
        raise NodeError(f"A required parameter is empty: {', '.join(tool.missing)}")
    values = await tool.compiled.evaluate(call, indexes=indexes, variables=with_aliases(variables))
    return await tool.run_with(call.with_only(item), values.renumbered())
