"""MCP's older transport, in which a client holds a stream of server-sent events open, and posts its messages apart.

The answer to a message goes down that stream, which may be another server's. So a session's id names its server.
"""

import re
import secrets
from contextlib import suppress

from aiohttp import web

from kovan_engine.hosting.executing.dispatch import TO_SESSION, Inbox
from kovan_engine.hosting.live.endpoints import Endpoint
from kovan_engine.hosting.live.server import Server
from kovan_engine.hosting.web.listener import Listener
from kovan_engine.hosting.web.refusals import Refused, refused
from kovan_engine.hosting.web.responses import next_part, streamed_response
from kovan_engine.nodes.mcp.messages import EVENT_STREAM, SESSION_HEADER, SESSION_QUERY, event
from kovan_engine.nodes.triggers.replies import Reply, Responder

_SESSION_ID = re.compile(r"[0-9a-f]{32}(?:-(?P<server>[0-9a-f]{16}))?")


class McpSessions:
    def __init__(self, server: Server, listener: Listener) -> None:
        self._server = server
        self._callers = server.core.callers
        self._listener = listener

    async def hold_open(self, request: web.BaseRequest, endpoint: Endpoint, cors: dict[str, str]) -> web.StreamResponse:
        if SESSION_HEADER in request.headers:  # a client of the newer transport, which asks in case the server has news
            raise Refused(Reply(b"", "bytes", 405, {"allow": "POST, DELETE"}))
        session_id = "-".join(filter(None, (secrets.token_hex(16), self._callers.server)))
        path, key = request.rel_url.raw_path, _key(endpoint, session_id)
        if endpoint.mcp_messages:
            path = f"{path.rstrip('/').rpartition('/')[0]}/{endpoint.mcp_messages}"
        response = streamed_response(EVENT_STREAM, cors)
        with self._listener.holding_open(endpoint.deployed.stored.tenant), suppress(ConnectionError):
            self._callers.sessions[key] = inbox = Inbox(self._callers, TO_SESSION, key, request.transport)
            try:
                await response.prepare(request)
                await response.write(event("endpoint", f"{path}?{SESSION_QUERY}={session_id}".encode()))
                while (part := await next_part(inbox, b": keepalive\n\n")).kind == "chunk":
                    await response.write(part.body)
            finally:
                del self._callers.sessions[key]
        return response

    def named_by(self, request: web.BaseRequest, endpoint: Endpoint) -> Responder | None:
        """Where the answer to this request is to go, if not into its own response."""
        if endpoint.mcp_messages is None or SESSION_QUERY not in request.query:
            return None
        key = _key(endpoint, given := request.query[SESSION_QUERY])
        found, own = _SESSION_ID.fullmatch(given), self._callers.server
        is_elsewhere = found and own and found["server"] not in (None, own)
        if not (found and (is_elsewhere or key in self._callers.sessions)):
            raise refused(404, "The MCP session does not exist. Open a new one.")
        return Responder(key, "session", server=found["server"])

    async def send(self, session: Responder, reply: Reply) -> None:
        await self._server.dispatch.reply(TO_SESSION, session, reply)


def _key(endpoint: Endpoint, session_id: str) -> str:
    """A session takes answers only from the node whose guard has admitted it."""
    stored = endpoint.deployed.stored
    return repr((stored.tenant, stored.workflow_id, endpoint.node.name, session_id))
