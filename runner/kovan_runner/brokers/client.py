"""Keeps the runner attached to one broker: makes a new connection whenever the last one ends."""

import math
import random
import secrets
from functools import partial
from typing import NamedTuple

import anyio

from kovan_common import log
from kovan_runner.brokers.connection import Connection, Terms
from kovan_runner.brokers.dial import DialFailed, TokenRefused, dial
from kovan_runner.brokers.liveness import Timeouts
from kovan_runner.brokers.websocket import WebSocket
from kovan_runner.config import Broker


class Backoff(NamedTuple):
    first_s: float = 0.25  # n8n allows five attempts a second
    longest_s: float = 5
    handshake_s: float = 10

    def delay(self, failures: int) -> float:
        return min(self.first_s * 2.0 ** min(failures, 16), self.longest_s) * random.uniform(0.5, 1)


class BrokerClient:
    def __init__(self, broker: Broker, terms: Terms, runner_id: str | None, timeouts: Timeouts, backoff: Backoff):
        self.broker = broker
        self.terms = terms
        self.connection: Connection | None = None
        self.connections = 0
        self.last_failure: str | None = None
        self._runner_id = runner_id or f"kovan-{secrets.token_hex(8)}"
        self._timeouts = timeouts
        self._backoff = backoff
        self._reconnects = True
        self._scope = anyio.CancelScope()

    @property
    def ready(self) -> bool:
        return self.connection is not None and self.connection.taking_tasks

    async def run(self, *, once: bool = False) -> None:
        """Returns after `leave` or, with `once`, when the first connection has ended."""
        failures = 0
        with self._scope:
            while self._reconnects:
                try:
                    await self._connect()
                    failures = 0
                except DialFailed as failure:
                    self._report(failure)
                    failures += 1
                if once or not self._reconnects:
                    return
                await anyio.sleep(self._backoff.delay(failures))

    def leave(self, *, at_once: bool) -> None:
        """Make no new connection. Unless `at_once`, take tasks on this one until the broker drains or closes it."""
        self._reconnects = False
        if self.connection:
            self.connection.leave(at_once=at_once)
        else:
            self._scope.cancel()

    async def _connect(self) -> None:
        socket: WebSocket | None = None
        try:
            with anyio.fail_after(self._backoff.handshake_s) as handshake:
                listen = partial(self._listen, handshake)
                socket = await dial(self.broker, self._runner_id, self.terms.max_payload, listen)
                await socket.closed.wait()
        except TimeoutError:
            raise DialFailed("The broker did not finish the handshake in time.") from None
        finally:
            connection, self.connection = self.connection, None
            if socket and not socket.closed.is_set():
                socket.abort()
        reason = connection.fault if connection and connection.fault else socket.why_closed
        if not (connection and connection.registered):
            raise DialFailed(f"The broker did not take the runner: {reason}.")
        write = log.info if connection.ended_in_order else log.warning
        write("disconnected", broker=self.broker.url, reason=reason)

    def _listen(self, handshake: anyio.CancelScope, socket: WebSocket) -> Connection:
        def registered() -> None:
            handshake.deadline = math.inf
            self.connections += 1
            self.last_failure = None
            log.info("connected", broker=self.broker.url, tenants=list(self.terms.tenants))

        self.connection = Connection(socket, self.terms, self._timeouts, registered)
        if not self._reconnects:
            self.connection.leave(at_once=True)
        return self.connection

    def _report(self, failure: DialFailed) -> None:
        # While n8n starts, the same failure repeats for a minute.
        if str(failure) != self.last_failure:
            self.last_failure = str(failure)
            write = log.error if isinstance(failure, TokenRefused) else log.warning
            write("connection_failed", broker=self.broker.url, reason=self.last_failure)
