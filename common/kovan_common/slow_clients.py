"""Closes the connections of clients that never finish a request, or never authenticate where that is required.

Each holds a socket and some memory, and aiohttp would wait for it without end. Time is counted in the watch's own
turns, so that a server which has stalled does not blame clients whose bytes it has yet to read.
"""

import asyncio
from dataclasses import dataclass
from typing import Any

from aiohttp import StreamReader, web

TURN_S = 1.0
TURNS_FOR_FIRST_HEAD = 30
TURNS_TO_AUTHENTICATE = 10
# A body must bring so many bytes in every so many turns.
LEAST_BODY_BYTES = 16 * 1024
TURNS_FOR_LEAST_BODY_BYTES = 30
# For the head of each later request. It outlasts the 60 s for which most proxies keep a connection.
KEEPALIVE_S = 75


@dataclass(slots=True)
class _Client:
    turns: int = 0
    has_asked: bool = False
    is_authenticated: bool = False
    body: StreamReader | None = None
    body_bytes: int = 0  # when it last made enough progress
    body_turns: int = 0  # since then


class SlowClients:
    def __init__(self, *, must_authenticate: bool = False) -> None:
        self._must_authenticate = must_authenticate
        self._clients: dict[web.RequestHandler, _Client] = {}

    def note_authenticated(self, request: web.BaseRequest) -> None:
        self._client(request.protocol).is_authenticated = True

    def follow(self, server: web.Server) -> None:
        """Before it has any connection."""
        make_request = server.request_factory

        def note_request(message: Any, body: StreamReader, protocol: web.RequestHandler, *more: Any) -> web.BaseRequest:
            client = self._client(protocol)
            client.has_asked, client.body, client.body_bytes, client.body_turns = True, body, 0, 0
            return make_request(message, body, protocol, *more)

        server.request_factory = note_request

    async def watch(self, server: web.Server) -> None:
        while True:
            await asyncio.sleep(TURN_S)
            self._clients = {protocol: self._client(protocol) for protocol in server.connections}
            for protocol, client in list(self._clients.items()):
                if protocol.transport and self._is_overdue(client, protocol.transport):
                    protocol.transport.abort()

    def _client(self, protocol: web.RequestHandler) -> _Client:
        return self._clients.get(protocol) or self._clients.setdefault(protocol, _Client())

    def _is_overdue(self, client: _Client, transport: asyncio.Transport) -> bool:
        client.turns += 1
        if self._must_authenticate and not client.is_authenticated:
            return client.turns > TURNS_TO_AUTHENTICATE
        if not client.has_asked:
            return client.turns > TURNS_FOR_FIRST_HEAD
        if client.body is None or client.body.is_eof():
            client.body = None
            return False
        # aiohttp stops reading while the handler leaves the body untaken. That delay is not the client's fault.
        if client.body.total_bytes - client.body_bytes >= LEAST_BODY_BYTES or not transport.is_reading():
            client.body_bytes, client.body_turns = client.body.total_bytes, 0
        client.body_turns += 1
        return client.body_turns > TURNS_FOR_LEAST_BODY_BYTES
