"""Connections to Redis, and the sending of many small things in few round trips."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Generic, TypeVar

import anyio
from anyio.abc import TaskGroup
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from kovan_common import log
from kovan_engine.hosting.queue.address import RedisAddress

T = TypeVar("T")
REDIS_FAILURES = (RedisError, OSError)
# How long one blocking read lasts. Its return shows that the connection is alive.
BLOCK_S = 4
RETRY_AFTER_S = 0.25


def connect(address: RedisAddress, **options: Any) -> Redis:
    """It does not retry. The client that BullMQ would make goes on trying for minutes, while nobody can tell."""
    return Redis(
        host=address.host,
        port=address.port,
        db=address.database,
        username=address.username,
        password=address.password,
        ssl=address.tls,
        ssl_cert_reqs="required" if address.verify else "none",
        ssl_check_hostname=address.verify,
        ssl_ca_data=address.authority,
        socket_connect_timeout=address.timeout_s,
        socket_keepalive=True,
        retry=Retry(NoBackoff(), 0),
        max_connections=2**16,  # a worker blocks on one for each tenant
        protocol=2,
        **{"socket_timeout": address.timeout_s + BLOCK_S, **options},
    )


class Outage:
    """Logs when something starts to fail and when it works again, and not each try between."""

    def __init__(self, what: str) -> None:
        self._what = what
        self.ongoing = False

    def begins(self, error: Exception) -> None:
        if not self.ongoing:
            log.error("outage_began", message=f"{self._what} failed: {str(error) or type(error).__name__}")
        self.ongoing = True

    def ends(self) -> None:
        if self.ongoing:
            log.info("outage_ended", message=f"{self._what} works again")
        self.ongoing = False


class Outbox(Generic[T]):
    """What is put in while one batch is on its way makes up the next. A batch that cannot be sent is dropped."""

    def __init__(
        self, what: str, send: Callable[[Mapping[str, list[T]]], Awaitable[None]], tasks: TaskGroup, tries: int = 1
    ) -> None:
        self._send = send
        self._tasks = tasks
        self._tries = tries
        self._outage = Outage(what)
        self._waiting: defaultdict[str, list[T]] = defaultdict(list)
        self._sending = False

    def put(self, destination: str, content: T) -> None:
        self._waiting[destination].append(content)
        if not self._sending:
            self._sending = True
            self._tasks.start_soon(self._send_waiting)

    async def flush(self) -> None:
        while self._sending:
            await anyio.sleep(0.01)

    async def _send_waiting(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, defaultdict(list)
            await self._send_batch(batch)
        self._sending = False

    async def _send_batch(self, batch: Mapping[str, list[T]]) -> None:
        for _ in range(self._tries):
            try:
                await self._send(batch)
                self._outage.ends()
                return
            except REDIS_FAILURES as error:
                self._outage.begins(error)
            await anyio.sleep(RETRY_AFTER_S)
