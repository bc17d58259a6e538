"""The webhooks that a package's type declares: those that start a workflow, and those that end a wait at the node."""

from typing import Any

from msgspec import Struct

from kovan_engine.errors import NodeError
from kovan_engine.integrations.member import Member
from kovan_engine.model.values.kinds import UNDEFINED, is_nullish, truthy
from kovan_engine.model.values.text import to_text
from kovan_engine.node import Call, Node
from kovan_engine.node.expressions.parameters import compile_parameters

_READ = ("name", "httpMethod", "path", "isFullPath", "nodeType", "responseMode", "responseCode", "responseData")
_MODES = ("onReceived", "lastNode", "responseNode")


class Hook(Struct, frozen=True):
    name: str
    methods: list[str]
    path: str  # after the server's prefix, or for a wait after the execution's id
    is_form: bool
    mode: str
    status: int
    data: str  # n8n's `responseData`


def link_path(node: Node) -> str:
    """What follows the execution's id in the signed links of a node."""
    return node.id or node.name


async def hooks_of(member: Member, call: Call, *, end_waits: bool) -> list[Hook]:
    """Most are constant. So a server that starts has its routes before any package is loaded, and loses no call."""
    hooks = []
    for declared in member.type.entry.webhooks:
        if bool(declared.get("restartWebhook")) != end_waits:
            continue
        wanted = {name: declared[name] for name in _READ if name in declared}
        if "$nodeId" in str(wanted.get("path")) and end_waits:
            wanted["path"] = link_path(member.node).lstrip("=")
        if not (compiled := compile_parameters(wanted)).is_constant():
            await member.prepare_beside(call.services, member.package)  # `$parameter` then has the defaults
        given = (await compiled.evaluate(call, indexes=range(1))).get(())
        hooks.append(
            _hook(member.node, call, {name: each for name, each in given.items() if not is_nullish(each)}, end_waits)
        )
    return hooks


def _hook(node: Node, call: Call, given: dict[str, Any], ends_wait: bool) -> Hook:
    mode, kind, status = given.get("responseMode", "onReceived"), given.get("nodeType"), given.get("responseCode", 200)
    if mode not in _MODES or kind not in (None, "webhook", "form"):
        raise NodeError(f"Node {node.name!r} has a webhook of the kind {kind or mode!r}, which kovan cannot serve.")
    if to_text(status) not in map(str, range(200, 600)):
        raise NodeError(f"Node {node.name!r} has the response code {to_text(status)!r}. Use one from 200 to 599.")
    path = to_text(given.get("path", "")).strip().strip("/")
    if not ends_wait:
        path = _whole_path(node, str(call.workflow.id), path, truthy(given.get("isFullPath", UNDEFINED)))
    methods = [each.strip().upper() for each in to_text(given.get("httpMethod", "GET")).split(",") if each.strip()]
    name, data = to_text(given.get("name", "default")), to_text(given.get("responseData", ""))
    return Hook(name, methods, path, kind == "form", mode, int(status), data)


def _whole_path(node: Node, workflow_id: str, path: str, is_full: bool) -> str:
    """n8n's, so that a vendor which knows the address already need not be told again."""
    if not node.webhook_id:
        return f"{workflow_id}/{node.name.lower()}/{path}".rstrip("/")
    if is_full or ":" in (part[:1] for part in path.split("/")):  # a server puts the `webhookId` before parameters
        return path or node.webhook_id
    return f"{node.webhook_id}/{path}".rstrip("/")
