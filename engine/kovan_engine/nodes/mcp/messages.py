"""MCP's JSON-RPC messages, as replies. The `mcp` library is optional, and its server wants to own the connection."""

from typing import Any, NamedTuple

from kovan_common import json_text
from kovan_engine.nodes.triggers.replies import Reply, reply_with

PROTOCOL_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
SESSION_HEADER, SESSION_QUERY = "mcp-session-id", "sessionId"  # of the newer and the older transport
EVENT_STREAM = "text/event-stream"
INVALID_REQUEST, UNKNOWN_METHOD, INVALID_PARAMS, INTERNAL_ERROR = -32600, -32601, -32602, -32603


class Asker(NamedTuple):
    """The sender of one request."""

    request_id: str | int | float
    takes_events: bool

    def result(self, result: dict[str, Any]) -> Reply:
        return self._reply({"result": result})

    def error(self, code: int, message: str) -> Reply:
        return self._reply({"error": {"code": code, "message": message}})

    def _reply(self, fields: dict[str, Any]) -> Reply:
        body = json_text.encode(fields | {"jsonrpc": "2.0", "id": self.request_id})
        if self.takes_events:
            return Reply(event("message", body), "bytes", 200, {"content-type": EVENT_STREAM})
        return Reply(body, "json", 200)


def malformed(message: str) -> Reply:
    return reply_with({"jsonrpc": "2.0", "error": {"code": INVALID_REQUEST, "message": message}, "id": None}, 400)


def tool_result(text: str, *, is_error: bool) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text}], **({"isError": True} if is_error else {})}


def event(name: str, line: bytes) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (name.encode(), line)
