"""What kovan's aiohttp servers share. aiohttp is slow to import, so only modules that already use it import this."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from kovan_common import health
from kovan_common.auth import Guard, Holder, Tokens, TooManyGuesses, bearer_token
from kovan_common.background import background_tasks
from kovan_common.slow_clients import KEEPALIVE_S, SlowClients


def health_routes(why_not_ready: health.Readiness, troubles: health.Troubles = dict) -> list[web.RouteDef]:
    async def probe(request: web.Request) -> web.Response:
        status, body = health.answer(request.path, why_not_ready, troubles)
        return web.Response(status=status, body=body, content_type=health.CONTENT_TYPE)

    return [web.get(path, probe) for path in health.PATHS]


async def require_bearer(guard: Guard, request: web.BaseRequest, tokens: Tokens[Holder], remedy: str) -> Holder:
    """The holder of the request's bearer token. Otherwise raises the answer: 401 with `remedy`, or 429."""
    try:
        holder = await guard.check(request.remote, bearer_token(request.headers), tokens.holder)
    except TooManyGuesses as refusal:
        raise web.HTTPTooManyRequests(text=str(refusal), headers=refusal.headers) from None
    if holder is None:
        raise web.HTTPUnauthorized(text=remedy, headers={"WWW-Authenticate": "Bearer"})
    return holder


@asynccontextmanager
async def serve_app(
    app: web.Application,
    listener: socket.socket,
    tls: ssl.SSLContext | None = None,
    *,
    in_front: Callable[[asyncio.Protocol], Any] = lambda protocol: protocol,
    slow_clients: SlowClients | None = None,
    **options: Any,
) -> AsyncIterator[None]:
    """Answer requests inside the block. `in_front` wraps each connection's protocol; `options` are `AppRunner`'s."""
    logging.getLogger("aiohttp.server").addFilter(_quotes_no_request)
    runner = web.AppRunner(app, access_log=None, **{"shutdown_timeout": 1, "keepalive_timeout": KEEPALIVE_S, **options})
    await runner.setup()
    new_protocol = runner.server
    assert new_protocol
    slow_clients = slow_clients or SlowClients()
    slow_clients.follow(new_protocol)
    server = await asyncio.get_running_loop().create_server(
        lambda: in_front(new_protocol()), sock=listener, ssl=tls, backlog=socket.SOMAXCONN
    )
    try:
        async with background_tasks() as tasks:
            tasks.start_soon(slow_clients.watch, new_protocol)
            yield
    finally:
        server.close()
        await runner.cleanup()


def _quotes_no_request(record: logging.LogRecord) -> bool:
    """A log filter. aiohttp logs the text of a malformed request, credentials included, so those entries go."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError))
