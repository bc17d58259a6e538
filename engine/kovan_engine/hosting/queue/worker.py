"""A worker: the consumers of all tenants, and the dispatch of the executions that they run."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.executing.executor import Executor
from kovan_engine.hosting.executing.jobs import Job
from kovan_engine.hosting.queue.consumer import Consumer
from kovan_engine.hosting.queue.leases import LeaseKeeper
from kovan_engine.hosting.queue.link import Link
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.postgres.address import PostgresAddress
from kovan_engine.hosting.storage.records import Ready, now_ms
from kovan_engine.nodes.triggers.replies import Reply, Responder

HAND_OVER_S = 2


@dataclass(frozen=True, kw_only=True)
class WorkerConfig:
    tenants: Collection[str]
    slots: int  # for each tenant
    lease_ms: int
    database: PostgresAddress


class Worker:
    def __init__(self, config: WorkerConfig, core: Core, link: Link, runner_ready: Callable[[], bool]) -> None:
        self._store = core.store.executions
        self._link = link
        self._runner_ready = runner_ready
        self._executor = Executor(core, self, config.lease_ms)
        self._leases = LeaseKeeper(self._executor, config.database, config.lease_ms)
        self._consumers = [
            Consumer(tenant, config.slots, link.jobs, self._store, self._executor, self._able)
            for tenant in config.tenants
        ]
        self.consuming: list[asyncio.Task[None]] = []

    @property
    def ready(self) -> bool:
        return bool(self.consuming) and self._able() and all(each.consuming for each in self._consumers)

    def start(self) -> None:
        self._leases.start()
        self.consuming = [asyncio.create_task(each.consume()) for each in self._consumers]

    async def drain(self, grace_s: float) -> None:
        """Let running executions finish. Other workers get the rest at once, and not when their leases end."""
        consuming, self.consuming = self.consuming, []
        await _cancel(consuming)
        if running := {task for each in self._consumers for task in each.running}:
            _, running = await asyncio.wait(running, timeout=grace_s)
        unfinished = self._executor.leased()
        await _cancel(running)
        await self._leases.stop()
        with suppress(StorageUnavailable, TimeoutError):
            async with asyncio.timeout(HAND_OVER_S):
                await self._store.renew(unfinished, lease_until=now_ms())

    def check_room(self, tenant: str) -> None:
        """What an accepted execution starts is never refused."""

    async def submit(self, job: Job) -> None:
        await self._store.add(job.submission())
        await self.wake([Ready(job.execution.id, job.execution.tenant)])

    async def wake(self, ready: Sequence[Ready]) -> None:
        self._link.jobs.announce(ready)

    async def abort(self, execution_ids: Sequence[int]) -> None:
        self._executor.abort(execution_ids)

    async def reply(self, execution_id: int, caller: Responder | None, reply: Reply) -> None:
        if caller and caller.server:
            self._link.replies.send(caller.server, execution_id, caller.node, reply)

    def _able(self) -> bool:
        return self._runner_ready() and self._leases.in_touch


async def _cancel(tasks: Collection[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
