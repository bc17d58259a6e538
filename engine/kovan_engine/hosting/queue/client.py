"""A process's whole use of Redis, and the watch that keeps it on the primary.

A connection stays with the server that it was opened to, also after a failover has pointed Redis's name elsewhere. So
the watch writes a key through a new connection, and deletes it through one that is older than all others. That works
only if both reach the same server, and it takes writes. When it works after having failed, all others are reopened.
"""

import os
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import anyio
from anyio.abc import TaskGroup
from redis.asyncio import Redis
from redis.exceptions import RedisError

from kovan_common.background import background_tasks
from kovan_engine.hosting.queue.address import RedisAddress
from kovan_engine.hosting.queue.connection import BLOCK_S, REDIS_FAILURES, RETRY_AFTER_S, Outage, connect
from kovan_engine.hosting.queue.jobs import Jobs
from kovan_engine.hosting.queue.replies import Replies

CHECK_EVERY_S = 2
SILENT_AFTER_S = 3 * CHECK_EVERY_S


class QueueClient:
    def __init__(self, address: RedisAddress, tasks: TaskGroup) -> None:
        self.tasks = tasks  # for whatever needs Redis, and should end before its connections do
        self._pools = adding, taking, replies = [
            connect(address, decode_responses=text) for text in (True, True, False)
        ]
        self.jobs = Jobs(adding, taking, address.prefix, tasks)
        self.replies = Replies(replies, address.prefix, tasks)
        self._new = connect(address, socket_timeout=address.timeout_s)
        self._oldest = connect(address, socket_timeout=address.timeout_s, single_connection_client=True)
        self._key = f"{address.prefix}:kovan-:check:{os.urandom(8).hex()}"  # no tenant's name is empty
        self._outage = Outage("Writing to Redis")
        self._checked_at = 0.0

    @property
    def on_primary(self) -> bool:
        return not self._outage.ongoing and time.monotonic() - self._checked_at < SILENT_AFTER_S

    @classmethod
    @asynccontextmanager
    async def open(cls, address: RedisAddress) -> AsyncIterator["QueueClient"]:
        """Raises one of `REDIS_FAILURES` if Redis takes no writes now."""
        async with AsyncExitStack() as closing, background_tasks() as tasks:
            client = cls(address, tasks)
            for redis in (*client._pools, client._new, client._oldest):
                closing.push_async_callback(redis.aclose)
            await client._check()
            tasks.start_soon(client._watch)
            yield client
            with anyio.move_on_after(BLOCK_S):
                await client.replies.outbox.flush()
                await client.jobs.outbox.flush()

    async def _watch(self) -> None:
        while True:
            await anyio.sleep(RETRY_AFTER_S if self._outage.ongoing else CHECK_EVERY_S)
            try:
                await self._check()
            except REDIS_FAILURES as error:
                self._outage.begins(error)
                await _disconnect(self._oldest)
            else:
                if self._outage.ongoing:
                    await _disconnect(*self._pools)
                self._outage.ends()

    async def _check(self) -> None:
        try:
            await self._new.set(self._key, "", ex=60)
        except REDIS_FAILURES:
            # The name leads to nothing better, as when DNS is down, so a server that still takes writes is kept.
            await self._oldest.set(self._key, "", ex=60)
        await _disconnect(self._new)
        if not await self._oldest.delete(self._key):
            raise RedisError("its address now leads to another server")
        self._checked_at = time.monotonic()


async def _disconnect(*clients: Redis) -> None:
    """Each connects again when it is next used."""
    for client in clients:
        with suppress(*REDIS_FAILURES):
            await client.connection_pool.disconnect()
