"""A worker: the consumers of all tenants, the dispatch of the executions that they run, and its probes."""

import socket
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass

import anyio
from aiohttp import web

from kovan_common.auth import Guard, Tokens
from kovan_common.background import background_tasks
from kovan_common.web_server import health_routes, require_bearer, serve_app
from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.executing.metrics import exposition
from kovan_engine.hosting.processes.supervisor import Supervisor
from kovan_engine.hosting.queue.client import QueueClient
from kovan_engine.hosting.queue.consumer import Consumer
from kovan_engine.hosting.queue.leases import LeaseRenewer
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.postgres.address import PostgresAddress
from kovan_engine.hosting.storage.records import Ready, Submission, now_ms
from kovan_engine.nodes.triggers.replies import Reply, Responder

HAND_OVER_S = 2


@dataclass(frozen=True, kw_only=True)
class WorkerConfig:
    tenants: Collection[str]
    slots: int  # for each tenant
    lease_ms: int
    database: PostgresAddress


class Worker:
    def __init__(
        self,
        config: WorkerConfig,
        core: Core,
        supervisor: Supervisor,
        queue: QueueClient,
        runner_ready: Callable[[], bool],
    ) -> None:
        self._config = config
        self._tally = core.tally
        self._store = core.store.executions
        self._queue = queue
        self._runner_ready = runner_ready
        self._supervisor = supervisor
        self._leases = LeaseRenewer(self._supervisor, config.database, config.lease_ms)
        self._consumers: list[Consumer] = []  # none before and after its working life

    @asynccontextmanager
    async def working(self, grace_s: float) -> AsyncIterator[None]:
        """Take jobs inside the block. Executions that then outlast the grace go to other workers at once."""
        self._leases.start()
        async with self._supervisor.running(self), background_tasks() as tasks:
            await self._supervisor.warm_up()
            self._consumers = consumers = [
                Consumer(tenant, self._config.slots, self._queue.jobs, self._store, self._supervisor, self._able, tasks)
                for tenant in self._config.tenants
            ]
            for consumer in consumers:
                tasks.start_soon(consumer.consume)
            yield
            self._consumers = []
            for consumer in consumers:
                await consumer.pause()
            with anyio.move_on_after(grace_s):
                while any(consumer.running for consumer in consumers):
                    await anyio.sleep(0.02)
            unfinished = self._supervisor.leased()
        await self._leases.stop()
        with suppress(StorageUnavailable), anyio.move_on_after(HAND_OVER_S):
            await self._store.renew(unfinished, lease_until=now_ms())

    def why_not_ready(self) -> str | None:
        if not self._consumers:
            return "stopping"
        if not self._runner_ready():
            return "no runner"
        if not self._leases.renewing:
            return "no database"
        return None if self._queue.on_primary and not any(each.failing for each in self._consumers) else "no queue"

    def probes(self, listener: socket.socket, token: str | None) -> AbstractAsyncContextManager[None]:
        guard, operators = Guard("/metrics"), Tokens([(token or "", True)])

        async def metrics(request: web.Request) -> web.Response:
            if not token:
                return web.json_response({"message": "A worker's metrics need KOVAN_API_TOKEN to be set."}, status=403)
            await require_bearer(guard, request, operators, "Send KOVAN_API_TOKEN as a bearer token.")
            return web.Response(body=await exposition(self._tally, None), content_type="text/plain", charset="utf-8")

        app = web.Application()
        app.add_routes([*health_routes(self.why_not_ready), web.get("/metrics", metrics)])
        return serve_app(app, listener)

    def check_room(self, tenant: str) -> None:
        """What an accepted execution starts is never refused."""

    async def submit(self, submission: Submission) -> None:
        await self._store.add(submission)
        await self.wake([Ready(submission.execution.id, submission.execution.tenant)])

    async def wake(self, ready: Sequence[Ready]) -> None:
        self._queue.jobs.announce(ready)

    async def abort(self, execution_ids: Sequence[int]) -> None:
        self._supervisor.abort(execution_ids)

    async def reply(self, execution_id: int, caller: Responder | None, reply: Reply) -> None:
        if caller and caller.server:
            self._queue.replies.send(caller.server, execution_id, caller.node, reply)

    def _able(self) -> bool:
        return bool(self._consumers) and self._runner_ready() and self._leases.renewing
