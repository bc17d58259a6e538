"""All the routes of `kovan serve`, and the order in which it starts and stops."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web

from kovan_common.web_server import health_routes, serve_app
from kovan_engine.hosting.live.server import Server
from kovan_engine.hosting.pages.routes import Pages
from kovan_engine.hosting.web import calls
from kovan_engine.hosting.web.access import Access
from kovan_engine.hosting.web.api import OPERATIONS, PREFIX, json_response, serve_metrics, serve_operation
from kovan_engine.hosting.web.conversations import Conversations
from kovan_engine.hosting.web.headers import DropRepeatedHeaders
from kovan_engine.hosting.web.intake import Intake
from kovan_engine.hosting.web.listener import Listener
from kovan_engine.hosting.web.served import ServedNodes
from kovan_engine.hosting.web.waiting_forms import WaitingForms
from kovan_engine.hosting.web.webhooks import Webhooks
from kovan_engine.nodes.triggers.replies import reply_with

SHUTDOWN_TIMEOUT_S = 2  # for the last replies to be sent
HEADER_BYTES = 16 * 1024  # as much as Node.js takes


def build_app(server: Server) -> web.Application:
    """It has no middleware, which every webhook call would pay for."""
    config = server.config
    access, intake = Access(config), Intake(config, server.supervisor)
    app = web.Application()
    app.add_routes(health_routes(server.why_not_ready, lambda: {"failingTriggers": len(server.triggers.failing())}))
    app.router.add_get("/metrics", partial(serve_metrics, server, access))
    app.router.add_get(f"{PREFIX}/openapi.json", _serve_openapi)
    for operation in OPERATIONS:
        handler = partial(serve_operation, server, access, intake, operation)
        app.router.add_route(operation.method, PREFIX + operation.path, handler)
    listener = Listener(server)
    served = ServedNodes(server, intake, listener)
    app.add_routes([*Pages(server, access).routes(), *Webhooks(server, intake, listener, served).routes()])
    app.add_routes([*served.routes(), *WaitingForms(server, listener, served).routes()])
    app.add_routes(Conversations(server, listener).routes())
    return app


@asynccontextmanager
async def serving(server: Server, listener: socket.socket, grace_s: float) -> AsyncIterator[None]:
    """Answer requests inside the block, and drain when it ends."""
    answering = serve_app(
        build_app(server),
        listener,
        in_front=DropRepeatedHeaders,
        shutdown_timeout=SHUTDOWN_TIMEOUT_S,
        max_line_size=HEADER_BYTES,
        max_field_size=HEADER_BYTES,
    )
    async with server.running(), answering:
        try:
            await server.supervisor.warm_up(calls.__name__)
            yield
        finally:
            # The port stays open meanwhile: a running execution may be waiting for a resume call.
            await server.drain(grace_s)
            message = "kovan is shutting down. The execution is stored, and goes on at the next start."
            for execution_id in list(server.core.callers.inboxes):
                reply = reply_with({"message": message, "id": str(execution_id)}, 503)
                server.core.callers.deliver(execution_id, None, reply)


async def _serve_openapi(_: web.Request) -> web.Response:
    from kovan_engine.hosting.web.openapi import document

    return json_response(document())
