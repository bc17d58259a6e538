"""MCP Server Trigger: offers the tools that are attached to it. Each call of one is an execution.

It keeps no sessions, so any server can take any request. `hosting/web/mcp_sessions.py` adds the older transport.
"""

import re
import uuid
from collections.abc import Mapping
from functools import partial
from typing import Any

from kovan_common import json_text
from kovan_engine import node as kit
from kovan_engine.integrations import sub_nodes
from kovan_engine.model.values.text import stringify
from kovan_engine.node import Call, Item, Node, NodeError, Outputs, Parameter
from kovan_engine.nodes.mcp import messages
from kovan_engine.nodes.mcp.messages import SESSION_HEADER, Asker, tool_result
from kovan_engine.nodes.triggers.http_trigger import Accepted, Address, HttpTrigger, Request
from kovan_engine.nodes.triggers.replies import Reply, Responder

_CALL, _RESULT = "mcpToolCall", "mcpToolResult"
_TELLS_OF_FAILURE = re.compile(r"\w+Error: |(?:HTTP \d{3} )?There was an error: ")  # some tools return theirs


class McpTrigger(HttpTrigger):
    versions = (1, 1.1, 2, 2.1)
    known = (kit.choice("authentication", "none", "bearerAuth", "headerAuth"), Parameter("path", ""), "instructions")

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.listening = self.compile({"path": self.parameters["path"]})

    def addresses(self, listening: Mapping[str, Any], workflow_id: str) -> list[Address]:
        path = kit.to_text(listening["path"]).strip().strip("/") or self.node.webhook_id or workflow_id
        events, posts = ("sse", "messages") if self.version < 2 else ("", "")
        address = partial(Address, "mcp", authentication=self.parameters["authentication"], mcp_messages=posts)
        return [
            address(f"{path}/{events}", ["GET"], starts=False),
            address(f"{path}/{posts}", ["POST"]),
            address(f"{path}/{posts}", ["DELETE"], starts=False),
        ]

    async def serve(self, request: Request, call: Call) -> Reply | Accepted:
        message = request.body
        if request.method == "DELETE":
            return Reply(b"", "bytes", 200)
        if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
            return messages.malformed("The body must be one JSON-RPC 2.0 message, sent as application/json.")
        if "id" not in message or "method" not in message:  # a notification, or the answer to a request
            return Reply(b"", "bytes", 202)
        params = message.get("params") or {}
        if type(message["id"]) not in (str, int, float) or not isinstance(params, dict):
            return messages.malformed("A request's id must be a text or a number, and its params an object.")
        accepted = request.headers.get("accept", "")
        asker = Asker(message["id"], messages.EVENT_STREAM in accepted or messages.SESSION_QUERY in request.query)
        try:
            return await self._answer(asker, message["method"], params, request, call)
        except NodeError as error:
            return asker.error(messages.INTERNAL_ERROR, error.message)

    async def run(self, call: Call) -> Outputs:
        """A tool's failure is the caller's to deal with, as a model's would be."""
        fields = call.fields[0] if call.fields else {}
        if not isinstance(wanted := fields.get(_CALL), dict):
            return [call.items]
        name, arguments = kit.to_text(wanted.get("toolName")), wanted.get("arguments") or {}
        params = {"name": name, "arguments": arguments}
        body = {"jsonrpc": "2.0", "id": fields.get("mcpMessageId"), "method": "tools/call", "params": params}
        try:
            result = _as_result(await sub_nodes.call_tool(self._for_tools(call, body, fields), name, arguments))
        except NodeError as error:
            call.hint("node", f"The tool {name[:100]!r} failed, and its caller was told: {error.message}")
            result = tool_result(f"{error.record()['name']}: {error.message}", is_error=True)
        return [[kit.paired(0, fields | {_RESULT: result})]]

    def refusal(self, headers: Mapping[str, str], reply: Reply) -> Reply:
        """A challenge would send some clients looking for a login that is not there."""
        return Reply(reply.body, reply.kind, reply.status) if "www-authenticate" in reply.headers else reply

    async def _answer(
        self, asker: Asker, method: Any, params: dict[str, Any], request: Request, call: Call
    ) -> Reply | Accepted:
        about = {"headers": dict(request.headers)} if self.version >= 2.1 else {}
        match method:
            case "initialize":
                reply = asker.result(await self._introduction(params.get("protocolVersion"), call))
                # The id only tells this client's later requests from those of the older transport.
                reply.headers = reply.headers | {SESSION_HEADER: str(uuid.uuid4())}
                reply.headers["access-control-expose-headers"] = SESSION_HEADER
                return reply
            case "ping":
                return asker.result({})
            case "tools/list":
                return asker.result({"tools": await sub_nodes.list_tools(self._for_tools(call, request.body, about))})
            case "tools/call":
                name, arguments = params.get("name"), params.get("arguments") or {}
                if not (isinstance(name, str) and isinstance(arguments, dict)):
                    return asker.error(
                        messages.INVALID_PARAMS, "A call needs a tool's name, and an object of arguments."
                    )
                fields = {_CALL: {"toolName": name, "arguments": arguments}, "mcpMessageId": str(asker.request_id)}
                responder = Responder(self.node.name, "lastNode", property_name=_RESULT)
                return Accepted({"json": fields | about}, responder, partial(_present, asker))
        return asker.error(messages.UNKNOWN_METHOD, "Method not found")

    async def _introduction(self, wanted: Any, call: Call) -> dict[str, Any]:
        name = re.sub(r"[^\w-]+", "_", self.node.name, flags=re.ASCII) if self.version > 1 else "n8n-mcp-server"
        instructions = (await self.evaluate(call)).get("instructions")
        return {
            "protocolVersion": wanted if wanted in messages.PROTOCOL_VERSIONS else messages.PROTOCOL_VERSIONS[0],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": name, "version": "0.1.0"},
            **({"instructions": kit.to_text(instructions)} if kit.truthy(instructions) else {}),
        }

    def _for_tools(self, call: Call, body: dict[str, Any], about: dict[str, Any]) -> Call:
        """The call whose item the tools' expressions see."""
        item: Item = {"json": {"body": body, "headers": about.get("headers", {})} if self.version >= 2.1 else body}
        return call.for_sub_node(self.node.name, replacing=(0, item))


def _as_result(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        return tool_result(value, is_error=bool(_TELLS_OF_FAILURE.match(value)))
    error = value.get("error") if isinstance(value, dict) else None
    return tool_result(stringify(value), is_error=isinstance(error, dict) and isinstance(error.get("message"), str))


def _present(asker: Asker, reply: Reply) -> Reply:
    """A reply with a status is the server's word that the execution has failed, or was cancelled or lost."""
    told = json_text.decode(reply.body) if reply.body else {"message": "The execution gave no result"}
    if reply.status or not reply.body:
        return asker.error(messages.INTERNAL_ERROR, told["message"])
    return asker.result(told)
