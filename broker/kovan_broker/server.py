"""The broker's HTTP and WebSocket endpoints for runners, as n8n has them."""

import asyncio
import contextlib
import socket
import ssl
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import msgspec
from aiohttp import WSMsgType, web

from kovan_broker.broker import Broker
from kovan_broker.config import BrokerConfig
from kovan_broker.matching import NORMAL_CLOSURE, PROTOCOL_ERROR
from kovan_broker.runners import Runner
from kovan_common import json_text, log, protocol
from kovan_common.auth import Grants, Guard, Tokens, TooManyGuesses, bearer_token, fingerprint
from kovan_common.background import background_tasks
from kovan_common.constants import MIB
from kovan_common.slow_clients import SlowClients
from kovan_common.web_server import health_routes, serve_app

MAX_AUTH_BODY = 4096
MAX_RUNNER_ID = 256
CLOSE_TIMEOUT_S = 1
MAX_UNSENT_ANSWERS = 16 * MIB


@dataclass(frozen=True, slots=True)
class _Credential:
    fingerprint: bytes
    tenants: frozenset[str] | None


class _AuthRequest(msgspec.Struct):
    token: str


class _RunnerSocket:
    """Messages queued in one turn of the loop leave together."""

    def __init__(self, connection: web.WebSocketResponse[Any], codec: "protocol.Codec[Any]") -> None:
        self._connection = connection
        self._codec = codec
        self._outbox: list[protocol.FromBroker] = []
        self._closing: tuple[int, str] | None = None
        self._wanted = asyncio.Event()
        self._unsent_answers = 0
        self._room = asyncio.Event()
        self._ended = False

    def send(self, message: protocol.FromBroker) -> None:
        self._outbox.append(message)
        self._unsent_answers += _answer_size(message)
        self._wanted.set()

    async def wait_for_room(self) -> None:
        while self._unsent_answers > MAX_UNSENT_ANSWERS and not self._ended:
            self._room.clear()
            await self._room.wait()

    def end(self) -> None:
        self._ended = True
        self._room.set()

    def close(self, code: int, reason: str) -> None:
        log.info("runner_closed", reason=reason)
        self._closing = code, reason
        self._wanted.set()

    async def write(self) -> None:
        kind = WSMsgType.TEXT if self._codec.text else WSMsgType.BINARY
        with contextlib.suppress(ConnectionError):
            while self._outbox or not self._closing:
                await self._wanted.wait()
                self._wanted.clear()
                await self._flush(kind)
            code, reason = self._closing
            await self._connection.close(code=code, message=reason.encode())

    async def _flush(self, kind: WSMsgType) -> None:
        messages, self._outbox = self._outbox, []
        for frame in self._codec.encode(messages):
            await self._connection.send_frame(frame, kind)
        if self._unsent_answers:
            self._unsent_answers -= sum(map(_answer_size, messages))
            self._room.set()


def _answer_size(message: protocol.FromBroker) -> int:
    return len(message.data) if isinstance(message, protocol.DataResponse | protocol.RpcResponse) else 0


class BrokerServer:
    """Add any further routes to `app` before `serving`."""

    def __init__(self, broker: Broker, config: BrokerConfig) -> None:
        self._broker = broker
        self._grants: Grants[_Credential] = Grants(config.grant_lifetime_s)
        self._guard = Guard(protocol.AUTH_PATH, "A runner's N8N_RUNNERS_AUTH_TOKEN is no runner token")
        self._attached: dict[tuple[_Credential, str], Runner] = {}
        self.slow_clients = SlowClients(must_authenticate=True)
        self.configure(config)
        self.app = web.Application(client_max_size=MAX_AUTH_BODY)
        self.app.add_routes(health_routes(self._why_not_ready))
        self.app.router.add_post(protocol.AUTH_PATH, self._grant)
        self.app.router.add_get(protocol.SOCKET_PATH, self._serve_runner)

    def configure(self, config: BrokerConfig) -> None:
        """Take new tokens. A runner whose token has gone finishes its tasks, and is then closed."""
        self._config = config
        credentials = {token: _Credential(fingerprint(token), scope) for token, scope in config.runner_tokens().items()}
        self._tokens = Tokens(credentials.items())
        self._credentials = frozenset(credentials.values())
        for (credential, _), runner in self._attached.items():
            if credential not in self._credentials:
                self._broker.retire(runner)

    @contextlib.asynccontextmanager
    async def serving(self, listener: socket.socket, tls: ssl.SSLContext | None = None) -> AsyncIterator[None]:
        # With handler cancellation, a client that goes away cancels its tasks.
        answering = serve_app(self.app, listener, tls, slow_clients=self.slow_clients, handler_cancellation=True)
        async with self._broker.running(), answering:
            try:
                yield
            finally:
                await self._broker.close()  # before the server's end, so that runners get a closing handshake

    def _why_not_ready(self) -> str | None:
        return None if self._broker.ready else "stopping" if self._broker.matcher.draining else "no runner"

    async def _grant(self, request: web.Request) -> web.Response:
        try:
            token = json_text.decode(await request.read(), _AuthRequest).token
        except (ValueError, RecursionError):
            raise web.HTTPBadRequest(text='Send the JSON object {"token": "..."}.') from None
        try:
            credential = await self._guard.check(request.remote, token, self._tokens.holder)
        except TooManyGuesses as refusal:
            raise web.HTTPTooManyRequests(text=str(refusal), headers=refusal.headers) from None
        if credential is None:
            raise web.HTTPForbidden(text="This is not a runner token of this broker.")
        self.slow_clients.note_authenticated(request)
        return web.json_response({"data": {"token": self._grants.issue(credential, now=time.monotonic())}})

    async def _serve_runner(self, request: web.Request) -> web.StreamResponse:
        runner_id = request.query.get("id", "")
        if not 0 < len(runner_id) <= MAX_RUNNER_ID:
            raise web.HTTPBadRequest(text="Name the runner with ?id=.")
        if not (grant := bearer_token(request.headers)):
            raise web.HTTPUnauthorized(text="Send a grant as `Authorization: Bearer GRANT`.")
        credential = self._grants.spend(grant, now=time.monotonic())
        if credential is None or credential not in self._credentials:
            raise web.HTTPForbidden(text="The grant is spent or has expired. Ask for a new one.")
        self.slow_clients.note_authenticated(request)
        connection = web.WebSocketResponse(
            protocols=[protocol.SUBPROTOCOL],
            compress=False,
            decode_text=False,
            max_msg_size=self._config.max_payload_bytes,
            heartbeat=2 * self._config.heartbeat_s,  # aiohttp waits half of this for the pong
            timeout=CLOSE_TIMEOUT_S,
        )
        is_kovan = connection.can_prepare(request).protocol == protocol.SUBPROTOCOL
        runner = Runner(runner_id, is_kovan, credential.tenants if is_kovan else self._sole_tenant(credential))
        await connection.prepare(request)
        await self._converse(connection, runner, credential)
        return connection

    def _sole_tenant(self, credential: _Credential) -> frozenset[str]:
        """n8n's runners do not keep one task from another, so each is tied to one tenant for good."""
        tenants = credential.tenants or frozenset(self._config.tenants)
        if len(tenants) != 1:
            problem = "n8n's runners can serve one tenant only. Give this one a tenant's own runner_token_file."
            log.warning("runner_refused", message=problem)
            raise web.HTTPForbidden(text=problem)
        return tenants

    async def _converse(self, connection: web.WebSocketResponse[Any], runner: Runner, credential: _Credential) -> None:
        # The credential is part of the key, or one tenant's runner could displace another's by taking its id.
        key = credential, runner.id
        if older := self._attached.get(key):
            self._broker.close_runner(older, NORMAL_CLOSURE, "a newer connection has its id")
        self._attached[key] = runner
        codec = protocol.broker_codec(connection.ws_protocol)
        outgoing = _RunnerSocket(connection, codec)
        self._broker.attach(runner, outgoing)
        log.info("runner_connected", runner=runner.id)
        try:
            async with background_tasks() as tasks:
                tasks.start_soon(outgoing.write)
                while await self._read_frame(connection, codec, runner):
                    pass
        finally:
            self._broker.detach(runner)
            if self._attached.get(key) is runner:
                del self._attached[key]
            outgoing.end()
            log.info("runner_disconnected", runner=runner.id)

    async def _read_frame(
        self, connection: web.WebSocketResponse[Any], codec: "protocol.Codec[protocol.FromRunner]", runner: Runner
    ) -> bool:
        frame = await connection.receive()
        if frame.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
            return False
        try:
            self._broker.receive(runner, codec.decode(frame.data))
        except protocol.ProtocolError as problem:
            log.warning("message_ignored", runner=runner.id, reason=str(problem))
            # A later n8n may have messages that we do not know. Between our own parts it is a fault.
            if runner.is_kovan:
                self._broker.close_runner(runner, PROTOCOL_ERROR, "it sent a malformed frame")
        return True
