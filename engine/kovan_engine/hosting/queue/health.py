"""A worker's probes and metrics."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from kovan_engine.hosting.executing.metrics import Tally, exposition
from kovan_engine.hosting.web.access import tenant_of_bearer


@asynccontextmanager
async def probes(
    listener: socket.socket, ready: Callable[[], bool], tally: Tally, token: str | None
) -> AsyncIterator[None]:
    async def health(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def readiness(request: web.Request) -> web.Response:
        return await health(request) if ready() else web.json_response({"status": "not ready"}, status=503)

    async def metrics(request: web.Request) -> web.Response:
        if not token:
            return web.json_response({"message": "A worker's metrics need KOVAN_API_TOKEN to be set."}, status=403)
        tenant_of_bearer({token: None}, request)
        return web.Response(body=await exposition(tally, None), content_type="text/plain", charset="utf-8")

    app = web.Application()
    app.add_routes(
        [web.get("/healthz", health), web.get("/healthz/readiness", readiness), web.get("/metrics", metrics)]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    try:
        yield
    finally:
        await runner.cleanup()
