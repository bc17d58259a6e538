"""The health port: liveness, readiness, metrics and the runner page. One request a connection."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from http import HTTPStatus

from websockets.exceptions import WebSocketException
from websockets.http11 import Request, Response
from websockets.streams import StreamReader

from kovan_common import log
from kovan_runner.http_messages import parse_from, respond
from kovan_runner.runner import Runner
from kovan_runner.statistics import Statistics

_REQUEST_TIMEOUT_S = 10
_MOST_CLIENTS = 64

Route = Callable[[Request], Awaitable[Response]]


@asynccontextmanager
async def health_server(runner: Runner) -> AsyncIterator[int]:
    """Gives the port that it listens on."""
    config = runner.config
    routes: dict[str, Route] = {
        "/healthz": _liveness,
        "/healthz/readiness": partial(_readiness, runner),
        "/metrics": partial(_metrics, runner),
    }
    if config.page_token:
        from kovan_runner.monitoring.page.access import Page

        routes["/"] = Page(runner, config.page_token).show
    clients: dict[asyncio.StreamWriter, None] = {}

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        clients[writer] = None
        if len(clients) > _MOST_CLIENTS:  # idle connections must not lock out a probe
            next(iter(clients)).close()
        with closing(writer), suppress(OSError, EOFError, ValueError, NotImplementedError, WebSocketException):
            async with asyncio.timeout(_REQUEST_TIMEOUT_S):
                stream = StreamReader()
                request = await parse_from(reader, stream, Request.parse(stream.read_line))
                writer.write(await _answer(request, routes))
                await writer.drain()
        del clients[writer]

    # With both address families, a port of 0 would become two different ports.
    server = await asyncio.start_server(
        serve, config.health_host or (None if config.health_port else "0.0.0.0"), config.health_port
    )
    port: int = server.sockets[0].getsockname()[1]
    log.info("listening", port=port, page=bool(config.page_token))
    with closing(server):
        yield port
    for writer in clients:
        writer.transport.abort()
    await asyncio.sleep(0.01 if clients else 0)  # their handlers end by themselves, and need no cancelling


async def _answer(request: Request, routes: dict[str, Route]) -> bytes:
    if (route := routes.get(request.path.partition("?")[0])) is None:
        return respond(HTTPStatus.NOT_FOUND).serialize()
    if request.method not in ("GET", "HEAD"):
        return respond(HTTPStatus.METHOD_NOT_ALLOWED, Allow="GET, HEAD").serialize()
    response = await route(request)
    if request.method == "HEAD":
        response.body = b""
    return response.serialize()


async def _liveness(_: Request) -> Response:
    return respond(HTTPStatus.OK, b'{"status":"ok"}', "application/json")


async def _readiness(runner: Runner, request: Request) -> Response:
    if runner.ready:
        return await _liveness(request)
    status = b"stopping" if runner.stopping else b"not ready"
    return respond(HTTPStatus.SERVICE_UNAVAILABLE, b'{"status":"%b"}' % status, "application/json")


async def _metrics(runner: Runner, _: Request) -> Response:
    # With hundreds of tenants, writing them out would stall the loop.
    return await asyncio.to_thread(_render_metrics, runner.statistics())


def _render_metrics(statistics: Statistics) -> Response:
    from kovan_runner.monitoring import metrics

    return respond(HTTPStatus.OK, metrics.render(statistics), metrics.CONTENT_TYPE)
