"""A lasting attachment to one broker. It makes a new connection whenever the last one ends."""

import asyncio
import random
import secrets
from typing import NamedTuple

from kovan_common import log
from kovan_runner.brokers.connection import Session, Terms
from kovan_runner.brokers.dial import DialFailed, TokenRefused, dial
from kovan_runner.brokers.liveness import Patience
from kovan_runner.brokers.websocket import WebSocket
from kovan_runner.config import Broker


class Backoff(NamedTuple):
    first_s: float = 0.25  # n8n allows five attempts a second
    longest_s: float = 5
    handshake_s: float = 10

    def delay(self, failures: int) -> float:
        return min(self.first_s * 2.0 ** min(failures, 16), self.longest_s) * random.uniform(0.5, 1)


class Link:
    def __init__(self, broker: Broker, terms: Terms, runner_id: str | None, patience: Patience, backoff: Backoff):
        self.broker = broker
        self.terms = terms
        self.session: Session | None = None
        self.connections = 0
        self.last_failure: str | None = None
        self._runner_id = runner_id or f"kovan-{secrets.token_hex(8)}"
        self._patience = patience
        self._backoff = backoff
        self._reconnects = True

    @property
    def ready(self) -> bool:
        return self.session is not None and self.session.taking_tasks

    async def run(self, *, once: bool = False) -> None:
        """Returns after `leave` or, with `once`, when the first connection has ended."""
        failures = 0
        while self._reconnects:
            try:
                await self._connect()
                failures = 0
            except DialFailed as failure:
                self._report(failure)
                failures += 1
            if once:
                return
            if self._reconnects:
                await asyncio.sleep(self._backoff.delay(failures))

    def leave(self, *, at_once: bool) -> None:
        """Make no new connection. Unless `at_once`, take tasks on this one until the broker drains or closes it."""
        self._reconnects = False
        if self.session:
            self.session.leave(at_once=at_once)

    async def _connect(self) -> None:
        socket: WebSocket | None = None
        try:
            async with asyncio.timeout(self._backoff.handshake_s) as handshake:
                socket = await dial(
                    self.broker,
                    self._runner_id,
                    self.terms.max_payload,
                    lambda socket: self._listen(socket, handshake),
                )
                await socket.closed.wait()
        except TimeoutError:
            raise DialFailed("The broker did not finish the handshake in time.") from None
        finally:
            session, self.session = self.session, None
            if socket and not socket.closed.is_set():
                socket.abort()
        reason = session.fault if session and session.fault else socket.why_closed
        if not (session and session.registered):
            raise DialFailed(f"The broker did not take the runner: {reason}.")
        write = log.info if session.ended_in_order else log.warning
        write("disconnected", broker=self.broker.url, reason=reason)

    def _listen(self, socket: WebSocket, handshake: asyncio.Timeout) -> Session:
        def registered() -> None:
            if not handshake.expired():
                handshake.reschedule(None)
            self.connections += 1
            self.last_failure = None
            log.info("connected", broker=self.broker.url, tenants=list(self.terms.tenants))

        self.session = Session(socket, self.terms, self._patience, registered)
        if not self._reconnects:
            self.session.leave(at_once=True)
        return self.session

    def _report(self, failure: DialFailed) -> None:
        # While n8n starts, the same failure repeats for a minute.
        if str(failure) != self.last_failure:
            self.last_failure = str(failure)
            write = log.error if isinstance(failure, TokenRefused) else log.warning
            write("connection_failed", broker=self.broker.url, reason=self.last_failure)
