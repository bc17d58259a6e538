"""Takes one tenant's jobs while it has slots free."""

import time
from collections.abc import Callable
from contextlib import suppress

import anyio
import bullmq
from anyio.abc import TaskGroup

from kovan_common import log
from kovan_engine.hosting.processes.supervisor import Supervisor
from kovan_engine.hosting.queue.connection import REDIS_FAILURES, RETRY_AFTER_S
from kovan_engine.hosting.queue.jobs import RECHECK, Jobs
from kovan_engine.hosting.storage.executions import ExecutionStore
from kovan_engine.hosting.storage.records import Ready

RECHECK_PAGE = 1000
LOG_EVERY_S = 60
RECOVERED_AFTER_S = 1.5  # BullMQ repeats a failed fetch several times within this


class Consumer:
    """While `able()` is false, the jobs are left to other workers. Executions run in `tasks`."""

    def __init__(
        self,
        tenant: str,
        slots: int,
        jobs: Jobs,
        store: ExecutionStore,
        supervisor: Supervisor,
        able: Callable[[], bool],
        tasks: TaskGroup,
    ) -> None:
        self.running = 0
        self._tenant = tenant
        self._slots = slots
        self._jobs = jobs
        self._store = store
        self._supervisor = supervisor
        self._able = able
        self._tasks = tasks
        self._failed_at = self._next_log_at = 0.0
        self._worker = jobs.worker(tenant, self._take)
        self._worker.on("error", lambda error, *_: self._report(error))
        self._worker.on("failed", lambda _, error: self._report(error))

    @property
    def failing(self) -> bool:
        return time.monotonic() - self._failed_at < RECOVERED_AFTER_S

    async def consume(self) -> None:
        await self._resume_when_able()
        try:
            while True:
                with suppress(*REDIS_FAILURES):  # only at its start: once it runs, it retries by itself
                    await self._worker.run()
                await anyio.sleep(RETRY_AFTER_S)
        finally:
            with anyio.CancelScope(shield=True):
                await self._worker.close(force=True)

    async def pause(self) -> None:
        await self._worker.pause(do_not_wait_active=True)

    async def _take(self, job: bullmq.Job, _token: str) -> None:
        if job.name == RECHECK:
            await self._recheck(job.data["lastId"])
            return
        # A job whose content Redis has lost arrives empty.
        ids, room = job.data.get("ids", []), (self._slots - self.running if self._able() else 0)
        for execution_id in ids[:room]:
            self.running += 1
            self._tasks.start_soon(self._execute, execution_id)
        if len(ids) >= room:
            await self.pause()
            if self.running < self._slots:  # otherwise the next execution to end resumes it
                self._tasks.start_soon(self._resume_when_able)
        await self._jobs.add(self._tenant, ids[room:], first=True)

    async def _resume_when_able(self) -> None:
        while not self._able():
            await anyio.sleep(0.02)
        self._worker.resume()

    async def _execute(self, execution_id: int) -> None:
        await self._supervisor.run_stored(Ready(execution_id, self._tenant))
        self.running -= 1
        await self._resume_when_able()

    async def _recheck(self, last_id: int) -> None:
        after_id = 0
        while page := await self._store.ready_of(self._tenant, after_id, last_id, RECHECK_PAGE):
            await self._jobs.add(self._tenant, [each.id for each in page])
            after_id = page[-1].id

    def _report(self, error: Exception) -> None:
        """A job that failed or vanished loses no execution, because a recheck follows."""
        now = time.monotonic()
        if isinstance(error, REDIS_FAILURES):
            self._failed_at = now
        if now >= self._next_log_at:
            self._next_log_at = now + LOG_EVERY_S
            log.warning("queue_job_failed", message=str(error), tenant=self._tenant, **log.origin_of(error))
