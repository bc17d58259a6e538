"""A worker's probes and metrics."""

import socket
from contextlib import AbstractAsyncContextManager

from aiohttp import web

from kovan_common.auth import Guard, Tokens
from kovan_common.health import Readiness
from kovan_common.web_server import health_routes, require_bearer, serve_app
from kovan_engine.hosting.executing.metrics import Tally, exposition


def probes(
    listener: socket.socket, why_not_ready: Readiness, tally: Tally, token: str | None
) -> AbstractAsyncContextManager[None]:
    guard, operators = Guard("/metrics"), Tokens([(token or "", True)])

    async def metrics(request: web.Request) -> web.Response:
        if not token:
            return web.json_response({"message": "A worker's metrics need KOVAN_API_TOKEN to be set."}, status=403)
        await require_bearer(guard, request, operators, "Send KOVAN_API_TOKEN as a bearer token.")
        return web.Response(body=await exposition(tally, None), content_type="text/plain", charset="utf-8")

    app = web.Application()
    app.add_routes([*health_routes(why_not_ready), web.get("/metrics", metrics)])
    return serve_app(app, listener)
