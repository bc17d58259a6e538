"""All the routes of `kovan serve`."""

import logging
import socket
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from kovan_engine.hosting.executing.metrics import exposition
from kovan_engine.hosting.live.server import Server
from kovan_engine.hosting.pages.routes import Pages
from kovan_engine.hosting.web.access import tenant_of_bearer
from kovan_engine.hosting.web.api import OPERATIONS, PREFIX, Problem, json_response, serve_operation
from kovan_engine.hosting.web.intake import Intake
from kovan_engine.hosting.web.webhooks import Webhooks
from kovan_engine.nodes.triggers.replies import reply_with

LAST_WORDS_S = 2
HEADER_BYTES = 16 * 1024  # as much as Node.js takes


def build_app(server: Server) -> web.Application:
    """It has no middleware, which every webhook call would pay for."""

    async def health(_: web.Request) -> web.Response:
        return json_response({"status": "ok"})

    async def readiness(_: web.Request) -> web.Response:
        return json_response({"status": "ok"}) if server.ready else json_response({"status": "not ready"}, 503)

    async def metrics(request: web.Request) -> web.Response:
        if tenant_of_bearer(server.config.tokens, request) is not None:
            return json_response(Problem("Metrics need the operator's token."), 403)
        text = await exposition(server.core.tally, server.core.store.executions)
        return web.Response(body=text, headers={"content-type": "text/plain; version=0.0.4; charset=utf-8"})

    async def openapi(_: web.Request) -> web.Response:
        from kovan_engine.hosting.web.openapi import document

        return json_response(document())

    intake = Intake(server.config.body_bytes, server.config.upload_bytes)
    app, webhooks = web.Application(), Webhooks(server, intake)
    app.router.add_route("*", "/webhook/{path:.*}", webhooks.start)
    app.router.add_route("*", "/webhook-waiting/{path:.*}", webhooks.resume)
    app.router.add_get("/healthz", health)
    app.router.add_get("/healthz/readiness", readiness)
    app.router.add_get("/metrics", metrics)
    app.router.add_get(f"{PREFIX}/openapi.json", openapi)
    for operation in OPERATIONS:
        handler = partial(serve_operation, server, intake, operation)
        app.router.add_route(operation.method, PREFIX + operation.path, handler)
    app.router.add_routes(Pages(server).routes())
    return app


@asynccontextmanager
async def serving(server: Server, listener: socket.socket, grace_s: float) -> AsyncIterator[None]:
    """Answer requests inside the block, and drain when it ends."""
    _keep_requests_out_of_the_log()
    runner = web.AppRunner(
        build_app(server),
        access_log=None,
        shutdown_timeout=LAST_WORDS_S,
        max_line_size=HEADER_BYTES,
        max_field_size=HEADER_BYTES,
    )
    await runner.setup()
    await server.start()
    await web.SockSite(runner, listener, backlog=socket.SOMAXCONN).start()
    try:
        yield
    finally:
        # The port stays open meanwhile: a running execution may be waiting for a resume call.
        await server.drain(grace_s)
        for execution_id in list(server.core.callers.inboxes):
            message = "kovan is shutting down. The execution is stored, and goes on at the next start."
            server.core.callers.deliver(
                execution_id, None, reply_with({"message": message, "id": str(execution_id)}, 503)
            )
        await runner.cleanup()


def _keep_requests_out_of_the_log() -> None:
    """aiohttp quotes a malformed request, credentials included, and Python remembers each warning's text for ever."""
    malformed = (HttpProcessingError, web.RequestPayloadError)
    logging.getLogger("aiohttp.server").addFilter(
        lambda record: not (record.exc_info and isinstance(record.exc_info[1], malformed))
    )
    warnings.filterwarnings("ignore", category=RuntimeWarning, module="aiohttp.multipart")
