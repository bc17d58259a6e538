"""Takes one tenant's jobs while it has slots free."""

import asyncio
import os
import time
from collections.abc import Callable

import bullmq

from kovan_common import log
from kovan_engine.hosting.executing.executor import Executor
from kovan_engine.hosting.queue.connection import BLOCK_S, REDIS_FAILURES, RETRY_AFTER_S, Trouble
from kovan_engine.hosting.queue.jobs import RECHECK, Jobs, queue_name
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.executions import ExecutionStore

# A job is held for one round trip, so only a worker's death lets this lock end.
JOB_LOCK_MS = 3_000
STALL_CHECK_S = 3
RECHECK_PAGE = 1000
SILENT_AFTER_S = 4 * BLOCK_S


class Consumer:
    """It fetches by hand: BullMQ's own loop asks Redis once for every free slot whenever a job comes.

    While `able()` is false, the jobs are left to other workers.
    """

    def __init__(
        self, tenant: str, slots: int, jobs: Jobs, store: ExecutionStore, executor: Executor, able: Callable[[], bool]
    ) -> None:
        self.running: set[asyncio.Task[None]] = set()
        self._tenant = tenant
        self._slots = slots
        self._jobs = jobs
        self._store = store
        self._executor = executor
        self._able = able
        options = {"lockDuration": JOB_LOCK_MS, "stalledInterval": STALL_CHECK_S * 1000, "drainDelay": BLOCK_S}
        self._worker = bullmq.Worker(queue_name(tenant), None, jobs.options | options)
        self._token = os.urandom(8).hex()
        self._slot_freed = asyncio.Event()
        self._trouble = Trouble(f"Taking jobs of tenant {tenant!r}")
        self._heard_at: float | None = None

    @property
    def consuming(self) -> bool:
        """Whether it takes jobs, or would but for being full."""
        heard = self._heard_at is not None and time.monotonic() - self._heard_at < SILENT_AFTER_S
        return heard and not self._trouble.present

    async def consume(self) -> None:
        next_stall_check = 0.0
        while True:
            if not self._able():
                await asyncio.sleep(0.02)
                continue
            try:
                if time.monotonic() > next_stall_check:
                    await self._worker.backend.moveStalledJobsToWait(2**31, STALL_CHECK_S * 1000)
                    next_stall_check = time.monotonic() + STALL_CHECK_S
                self._heard_at = time.monotonic()
                self._trouble.ends()
                await (self._take_job() if len(self.running) < self._slots else self._wait_for_slot())
            # BullMQ reports a job that is gone, as after a flush, with a TypeError.
            except (*REDIS_FAILURES, StorageUnavailable, TypeError) as error:
                self._trouble.begins(error)
                next_stall_check = 0.0
                await asyncio.sleep(RETRY_AFTER_S)

    async def _wait_for_slot(self) -> None:
        self._slot_freed.clear()
        timer = asyncio.get_running_loop().call_later(BLOCK_S, self._slot_freed.set)
        await self._slot_freed.wait()
        timer.cancel()

    async def _take_job(self) -> None:
        job = await self._worker.getNextJob(self._token)
        # BullMQ's wait can absorb a cancellation.
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
        if not job:
            return
        if job.name == RECHECK:
            try:
                await self._recheck(job.data["lastId"])
            finally:
                await job.moveToCompleted(None, self._token)
            return
        ids, room = job.data.get("ids", []), (self._slots - len(self.running) if self._able() else 0)
        for execution_id in ids[:room]:
            self.running.add(started := asyncio.create_task(self._executor.run_stored(execution_id)))
            started.add_done_callback(self._release)
        await self._jobs.add(self._tenant, ids[room:], first=True)
        await job.moveToCompleted(None, self._token)
        # Taking a job leaves BullMQ's marker set, so the next wait ends at once. Asking before it is needless.
        self._worker.drained = True

    async def _recheck(self, last_id: int) -> None:
        after_id = 0
        while page := await self._store.ready_of(self._tenant, after_id, last_id, RECHECK_PAGE):
            await self._jobs.add(self._tenant, [each.id for each in page])
            after_id = page[-1].id

    def _release(self, task: asyncio.Task[None]) -> None:
        self.running.discard(task)
        self._slot_freed.set()
        # A claim that could not be written leaves the execution `new`, and a recheck finds it.
        if not task.cancelled() and not isinstance(error := task.exception(), StorageUnavailable | None):
            log.internal_error(error, message="An execution could not be started")
