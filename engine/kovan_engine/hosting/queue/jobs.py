"""The BullMQ jobs that tell workers what is ready. Each tenant has a queue.

A job only notifies: it is completed as soon as it is taken, and the claim in PostgreSQL decides who runs what. So
BullMQ's locks and stall checks never judge a long execution, and a job that comes twice or not at all does no harm.

A `run` job names executions that became ready together. It has no id of ours: BullMQ drops a job whose id it still
holds, which would lose an execution that wakes while its last job is being completed.

A `recheck` job makes up for lost ones. A queue is first in, first out, so when a worker reaches it, whatever was ready
before it was added and still is has no job. Its fixed id keeps it to one in each queue, however many servers add it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any

from anyio.abc import TaskGroup
from bullmq import Job, Queue, Worker
from redis.asyncio import Redis

from kovan_engine.hosting.queue.connection import BLOCK_S, RETRY_AFTER_S, Outbox
from kovan_engine.hosting.storage.records import Ready

RUN, RECHECK = "run", "recheck"
# Few enough that a burst is still spread over the workers.
EXECUTIONS_PER_JOB = 16
_WORKER_OPTIONS = {
    "autorun": False,
    "drainDelay": BLOCK_S,
    "runRetryDelay": RETRY_AFTER_S * 1000,
    # A job is held for one round trip, so a lock this short ends only with its worker.
    "lockDuration": 3000,
    "stalledInterval": 3000,
    "maxStalledCount": 2**31,
    "removeOnComplete": True,
    "removeOnFail": True,
}


class Jobs:
    """Workers have a client of their own, `taking`, because BullMQ closes it with them."""

    def __init__(self, adding: Redis, taking: Redis, prefix: str, tasks: TaskGroup) -> None:
        self._options: Any = {"connection": adding, "prefix": prefix, "skipVersionCheck": True}
        self._taking = taking
        self._queues: dict[str, Queue] = {}
        self.outbox: Outbox[int] = Outbox("Adding jobs to Redis", self._add_all, tasks)
        self.rechecks: Outbox[int] = Outbox("Adding rechecks to Redis", self._add_rechecks, tasks)

    def worker(self, tenant: str, take: Callable[[Job, str], Awaitable[None]]) -> Worker:
        return Worker(f"kovan-{tenant}", take, self._options | _WORKER_OPTIONS | {"connection": self._taking})

    def announce(self, ready: Iterable[Ready]) -> None:
        """It neither waits for Redis nor fails with it."""
        for each in ready:
            self.outbox.put(each.tenant, each.id)

    async def add(self, tenant: str, execution_ids: Sequence[int], *, first: bool = False) -> None:
        queue, options = self._queue(tenant), {"removeOnComplete": True, "lifo": first}
        starts = range(0, len(execution_ids), EXECUTIONS_PER_JOB)
        parts = [{"ids": execution_ids[start : start + EXECUTIONS_PER_JOB]} for start in starts]
        if len(parts) == 1:
            await queue.add(RUN, parts[0], options)
        elif parts:
            await queue.addBulk([{"name": RUN, "data": part, "opts": options} for part in parts])

    async def _add_all(self, by_tenant: Mapping[str, list[int]]) -> None:
        await asyncio.gather(*(self.add(tenant, ids) for tenant, ids in by_tenant.items()))

    async def _add_rechecks(self, by_tenant: Mapping[str, list[int]]) -> None:
        for tenant, last_ids in by_tenant.items():
            queue = self._queue(tenant)
            if await queue.getJobState(RECHECK) not in ("waiting", "active"):
                # BullMQ ignores a job whose id exists, and the last one may, even if Redis lost the list that held it.
                await queue.remove(RECHECK)
                await queue.add(RECHECK, {"lastId": max(last_ids)}, {"removeOnComplete": True, "jobId": RECHECK})

    def _queue(self, tenant: str) -> Queue:
        if tenant not in self._queues:
            self._queues[tenant] = Queue(f"kovan-{tenant}", self._options)
        return self._queues[tenant]
