"""The BullMQ jobs that tell workers what is ready. Each tenant has a queue.

A job is only news: it is completed as soon as it is taken, and the claim in PostgreSQL decides who runs what. So
BullMQ's locks and stall checks never judge a long execution, and a job that comes twice or not at all does no harm.

A `run` job names executions that became ready together. It has no id of ours: BullMQ drops a job whose id it still
holds, which would lose an execution that wakes while its last job is being completed.

A `recheck` job makes up for lost ones. A queue is first in, first out, so when a worker reaches it, whatever was ready
before it was added and still is has no job. Its fixed id keeps it to one in each queue, however many servers add it.
"""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bullmq import Queue
from redis.asyncio import Redis

from kovan_engine.hosting.queue.connection import Outbox
from kovan_engine.hosting.storage.records import Ready

RUN, RECHECK = "run", "recheck"
# Few enough that a burst is still spread over the workers.
EXECUTIONS_PER_JOB = 16


def queue_name(tenant: str) -> str:
    return f"kovan-{tenant}"


class Jobs:
    def __init__(self, redis: Redis, prefix: str) -> None:
        self.options: Any = {"connection": redis, "prefix": prefix, "skipVersionCheck": True}
        self._queues: dict[str, Queue] = {}
        self._outbox: Outbox[int] = Outbox("Adding jobs to Redis", self._add_all)
        self._rechecks: Outbox[int] = Outbox("Adding rechecks to Redis", self._add_rechecks)

    def announce(self, ready: Iterable[Ready]) -> None:
        """It neither waits for Redis nor fails with it."""
        for each in ready:
            self._outbox.put(each.tenant, each.id)

    def ask_for_recheck(self, tenant: str, last_id: int) -> None:
        self._rechecks.put(tenant, last_id)

    async def add(self, tenant: str, execution_ids: Sequence[int], *, first: bool = False) -> None:
        queue, options = self._queue(tenant), {"removeOnComplete": True, "lifo": first}
        starts = range(0, len(execution_ids), EXECUTIONS_PER_JOB)
        parts = [{"ids": execution_ids[start : start + EXECUTIONS_PER_JOB]} for start in starts]
        if len(parts) == 1:
            await queue.add(RUN, parts[0], options)
        elif parts:
            await queue.addBulk([{"name": RUN, "data": part, "opts": options} for part in parts])

    async def flush(self) -> None:
        await asyncio.gather(self._outbox.flush(), self._rechecks.flush())

    async def _add_all(self, by_tenant: Mapping[str, list[int]]) -> None:
        await asyncio.gather(*(self.add(tenant, ids) for tenant, ids in by_tenant.items()))

    async def _add_rechecks(self, by_tenant: Mapping[str, list[int]]) -> None:
        options: Any = {"removeOnComplete": True, "jobId": RECHECK}
        for tenant, last_ids in by_tenant.items():
            await self._queue(tenant).add(RECHECK, {"lastId": max(last_ids)}, options)

    def _queue(self, tenant: str) -> Queue:
        if tenant not in self._queues:
            self._queues[tenant] = Queue(queue_name(tenant), self.options)
        return self._queues[tenant]
