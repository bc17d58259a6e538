"""The memory and the tools that are attached to one of kovan's own nodes, such as a Chat Trigger.

Those are packages' nodes, so the own node gets a *stand-in* at the root of their cluster. It has neither parameters nor
credentials. `js/sub-nodes.js` is the other end. The sub-nodes' expressions see the call's first item.
"""

from typing import Any, cast

import msgspec

from kovan_engine.errors import NodeError
from kovan_engine.integrations.lookup import PackageType
from kovan_engine.integrations.member import Member, Prepared
from kovan_engine.integrations.package_node import perform_with_tools
from kovan_engine.integrations.results import checked, checked_outputs
from kovan_engine.model import packages
from kovan_engine.model.packages import AI, NodeEntry, Place
from kovan_engine.node import Call
from kovan_engine.workflow import Workflow

_INPUTS: list[dict[str, Any]] = [
    {"type": "ai_memory", "displayName": "Memory", "required": True, "maxConnections": 1},
    {"type": "ai_tool"},
]


async def read_history(call: Call) -> list[Any]:
    """The conversation's messages, as LangChain writes them in JSON."""
    messages: list[Any] = checked(await _use(call, "readHistory"), list[Any])
    return messages


async def add_to_history(call: Call, text: str, *, is_from_user: bool) -> None:
    await call.before_effect()
    await _use(call, "addToHistory", text=text, isFromUser=is_from_user)


async def list_tools(call: Call) -> list[dict[str, Any]]:
    """Each has a `name`, a `description` and an `inputSchema`."""
    tools: list[dict[str, Any]] = checked(await _use(call, "listTools"), list[dict[str, Any]]) if has_any(call) else []
    return tools


async def call_tool(call: Call, name: str, arguments: dict[str, Any]) -> Any:
    await call.before_effect()
    found = await _use(call, "callTool", tool=name, input=arguments) if has_any(call) else None
    if not isinstance(found, dict):
        raise NodeError(f"Tool not found: {name[:100]}")
    return found.get("result")


def has_any(call: Call) -> bool:
    return bool(_attached(call))


def _attached(call: Call) -> list[Member]:
    workflow = cast(Workflow, call.workflow)
    senders = (workflow.types[name] for name in workflow.senders_attached_to(call.node.name))
    return [each for each in senders if isinstance(each, Member) and not each.node.disabled]


async def _use(call: Call, use: str, **details: Any) -> Any:
    outcome = await perform_with_tools(_stand_in(call), call, "useSubNodes", {"use": use, "details": details})
    return next((item["json"] for items in checked_outputs(outcome.outputs or []) for item in items), None)


def _stand_in(call: Call) -> Member:
    """It counts as a node of n8n's AI package where that is installed, and so shares a process with the agents."""
    if not (attached := _attached(call)):
        raise NodeError("A Memory sub-node must be connected and enabled")
    installed = packages.installed()
    package = AI if installed and installed.version_of(AI) is not None else attached[0].package
    node = msgspec.structs.replace(call.node, parameters={}, credentials={})
    entry = NodeEntry(place=Place(package, "", ""), name=node.type, versions=[node.type_version])
    root = Member(node, PackageType(entry, as_tool=False))
    root.prepared, root.needs_preparing = Prepared({}, _INPUTS, [], []), False
    return root
