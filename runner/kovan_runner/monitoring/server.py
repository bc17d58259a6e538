"""The health port: liveness, readiness, metrics and the runner page. One request a connection.

It speaks HTTP through h11, because aiohttp alone takes longer to import than the whole runner. Even h11 is imported
only by the first request, so that the first task does not wait for it.
"""

import asyncio
import base64
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from http import HTTPStatus
from typing import TYPE_CHECKING, NamedTuple

import anyio

from kovan_common import auth, health, log
from kovan_common.constants import DEFAULT_TENANT
from kovan_runner.monitoring.page.history import History, Sample
from kovan_runner.runner import Runner
from kovan_runner.statistics import Statistics

if TYPE_CHECKING:
    import h11

_REQUEST_TIMEOUT_S = 10
_MOST_CLIENTS = 64
_SIGN_IN = b"Send the runner's KOVAN_PAGE_TOKEN as a bearer token, or as the password with any name.\n"
_ALWAYS = {"Connection": "close", "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class _Response(NamedTuple):
    status: HTTPStatus
    body: bytes = b""
    content_type: str = "text/plain"
    headers: dict[str, str] = {}


class HealthServer:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._token = runner.config.page_token
        self._guard = auth.Guard("runner")
        self._clients: dict[asyncio.StreamWriter, None] = {}  # oldest first
        self._history = History()
        if self._token:
            runner.on_housekeeping.append(lambda: self._history.sample_if_due(runner.statistics))

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        """Raises OSError if the port cannot be opened."""
        config, handlers = self._runner.config, anyio.create_task_group()

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            handlers.start_soon(self._serve, reader, writer)

        # With both address families, a port of 0 would become two different ports.
        host = config.health_host or (None if config.health_port else "0.0.0.0")
        server = await asyncio.start_server(accept, host, config.health_port, start_serving=False)
        async with handlers:
            with closing(server):
                await server.start_serving()
                log.info("listening", port=server.sockets[0].getsockname()[1], page=bool(self._token))
                yield
            handlers.cancel_scope.cancel()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        import h11

        self._clients[writer] = None
        if len(self._clients) > _MOST_CLIENTS:  # idle connections must not lock out a probe
            next(client for client in self._clients if not client.is_closing()).close()
        try:
            with closing(writer), anyio.move_on_after(_REQUEST_TIMEOUT_S), suppress(OSError, h11.ProtocolError):
                await self._exchange(reader, writer)
        except Exception as error:  # a bug in a page must not stop the runner
            log.internal_error(error)
        finally:
            del self._clients[writer]

    async def _exchange(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        import h11

        http = h11.Connection(h11.SERVER)
        while (request := http.next_event()) is h11.NEED_DATA:
            http.receive_data(await reader.read(1 << 14))
        if not isinstance(request, h11.Request):
            return
        try:
            status, body, content_type, headers = await self._answer(request, writer.get_extra_info("peername"))
        except auth.TooManyGuesses as refusal:
            status, body, content_type, headers = _Response(HTTPStatus.TOO_MANY_REQUESTS, headers=refusal.headers)
        body = body or f"{status.phrase}\n".encode()
        headers = headers | _ALWAYS | {"Content-Type": content_type, "Content-Length": str(len(body))}
        head = http.send(h11.Response(status_code=status, reason=status.phrase, headers=list(headers.items())))
        writer.write(head if request.method == b"HEAD" else head + body)
        await writer.drain()

    async def _answer(self, request: "h11.Request", peer: tuple[str, ...] | None) -> _Response:
        path, _, query = request.target.decode().partition("?")
        if path not in (*health.PATHS, "/metrics") and not (path == "/" and self._token):
            return _Response(HTTPStatus.NOT_FOUND)
        if request.method not in (b"GET", b"HEAD"):
            return _Response(HTTPStatus.METHOD_NOT_ALLOWED, headers={"Allow": "GET, HEAD"})
        if path in health.PATHS:
            return _Response(*health.answer(path, self._runner.why_not_ready), health.CONTENT_TYPE)
        # Tenants' workflows may reach this port, and must not learn of each other.
        public = path == "/metrics" and all(tenant.name == DEFAULT_TENANT for tenant in self._runner.tenants)
        if not public and not await self._guard.check(peer[0] if peer else None, _token_in(request), self._verify):
            challenge = {"WWW-Authenticate": 'Basic realm="kovan runner", charset="UTF-8"'}
            return _Response(HTTPStatus.UNAUTHORIZED, _SIGN_IN, headers=challenge)
        # With hundreds of tenants, writing them out would stall the loop.
        statistics = self._runner.statistics()
        if path == "/metrics":
            return await asyncio.to_thread(_render_metrics, statistics)
        return await asyncio.to_thread(_render_page, statistics, list(self._history.samples), query == "live")

    def _verify(self, token: str) -> bool | None:
        return True if self._token and auth.same_secret(token, self._token) else None


def _token_in(request: "h11.Request") -> str:
    header = dict(request.headers).get(b"authorization", b"").decode(errors="replace")
    try:
        return (
            auth.bearer_token({"Authorization": header})
            or (base64.b64decode(header.partition(" ")[2]).decode().partition(":")[2])
        )
    except ValueError:
        return ""


def _render_metrics(statistics: Statistics) -> _Response:
    from kovan_runner.monitoring import metrics

    return _Response(HTTPStatus.OK, metrics.render(statistics), metrics.CONTENT_TYPE)


def _render_page(statistics: Statistics, samples: list[Sample], live: bool) -> _Response:
    from kovan_runner.monitoring.page import drawing

    html = drawing.draw(statistics, samples, live=live).encode(errors="replace")
    headers = {"Content-Security-Policy": drawing.SECURITY_POLICY, "Referrer-Policy": "no-referrer"}
    return _Response(HTTPStatus.OK, html, "text/html; charset=utf-8", headers)
