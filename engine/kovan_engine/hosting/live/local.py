"""The dispatch of a single server: executions run under the process that accepts them."""

import asyncio
import time
from collections import OrderedDict, defaultdict
from collections.abc import Awaitable, Sequence

import anyio

from kovan_common.background import TaskPool
from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.executing.dispatch import CANCELED, Overloaded
from kovan_engine.hosting.processes.supervisor import Supervisor
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.executions import LARGEST_ID
from kovan_engine.hosting.storage.records import Ready, Submission, now_ms
from kovan_engine.nodes.triggers.replies import Reply, Responder

# A server is not ready when its last turn of `look_after`, which writes to the store, was longer ago.
SILENT_AFTER_S = 15


class _Lane:
    """One tenant's slots. New executions and woken ones take turns, so a flood of either holds up neither."""

    def __init__(self) -> None:
        self.running = 0
        self.accepted: OrderedDict[int, None] = OrderedDict()
        self.woken: OrderedDict[int, None] = OrderedDict()
        self._turns = [self.accepted, self.woken]

    def take_next(self) -> int | None:
        self._turns.reverse()
        waiting = self._turns[0] or self._turns[1]
        return waiting.popitem(last=False)[0] if waiting else None


class LocalDispatch:
    """`slots` are for each tenant, so that none can crowd out another."""

    def __init__(self, core: Core, supervisor: Supervisor, slots: int) -> None:
        self._store = core.store.executions
        self._callers = core.callers
        self._supervisor = supervisor
        self._slots = slots
        self._quotas = core.store.quotas
        self._lanes: defaultdict[str, _Lane] = defaultdict(_Lane)
        self._slot_tasks = TaskPool(core.store.tasks)
        self._written_at: float | None = None
        self._draining = False

    @property
    def ready(self) -> bool:
        """Whether the store takes writes."""
        return self._written_at is not None and time.monotonic() - self._written_at < SILENT_AFTER_S

    async def start(self) -> None:
        """Take up what the last server left. The caller has made sure that no other is alive."""
        await self._store.release_expired(LARGEST_ID)
        await self.look_after()

    def check_room(self, tenant: str) -> None:
        if self._draining:
            raise Overloaded("kovan is shutting down.")
        if refusal := self._quotas.refusal(tenant):
            raise Overloaded(refusal)
        lane = self._lanes[tenant]
        if lane.running >= self._slots and len(lane.accepted) >= self._quotas.most_backlog(tenant):
            raise Overloaded(f"{len(lane.accepted)} executions wait for a slot, which is the limit (KOVAN_BACKLOG).")

    def has_free_slot(self, tenant: str) -> bool:
        return self._lanes[tenant].running < self._slots and not self._draining

    def occupy_slot(self, tenant: str, work: Awaitable[object]) -> None:
        self._lanes[tenant].running += 1
        self._slot_tasks.start(self._in_slot(tenant, work))

    async def submit(self, submission: Submission) -> None:
        await self._store.add(submission)
        execution_id, tenant = submission.execution.id, submission.execution.tenant
        self._lanes[tenant].woken.pop(execution_id, None)
        self._lanes[tenant].accepted[execution_id] = None
        self._fill(tenant)

    async def wake(self, ready: Sequence[Ready]) -> None:
        for each in ready:
            lane = self._lanes[each.tenant]
            if each.id not in lane.accepted:
                lane.woken[each.id] = None
            self._fill(each.tenant)

    async def abort(self, execution_ids: Sequence[int]) -> None:
        self._supervisor.abort(execution_ids)
        for execution_id in execution_ids:
            for lane in self._lanes.values():
                lane.accepted.pop(execution_id, None)
                lane.woken.pop(execution_id, None)
            self._callers.deliver(execution_id, None, CANCELED)

    async def reply(self, execution_id: int, caller: Responder | None, reply: Reply) -> None:
        self._callers.deliver(execution_id, caller.node if caller else None, reply)

    async def look_after(self) -> None:
        """Call this every second or so. It notices what `kovan executions` has canceled or added."""
        try:
            await self.abort(await self._supervisor.renew_leases())
            # A claim can commit though its answer is lost. Nobody then runs that execution, and its lease expires.
            await self._store.release_expired(now_ms())
        except StorageUnavailable:
            self._written_at = None
            raise
        self._written_at = time.monotonic()
        known = sum(len(lane.accepted) + len(lane.woken) for lane in self._lanes.values())
        await self.wake(await self._store.ready(0, known + 1000))

    async def drain(self, grace_s: float) -> None:
        """Let running executions finish, and those for which a caller waits. The next start takes up the rest."""
        self._draining = True
        with anyio.move_on_after(grace_s):
            await self._until_idle()
        for lane in self._lanes.values():
            lane.accepted.clear()
            lane.woken.clear()
        self._slots = 0
        self._slot_tasks.cancel()
        await self._until_idle()

    async def _until_idle(self) -> None:
        while any(lane.running for lane in self._lanes.values()):
            await asyncio.sleep(0.01)

    def _fill(self, tenant: str) -> None:
        lane = self._lanes[tenant]
        while lane.running < self._slots and (execution_id := lane.take_next()):
            if not self._draining or execution_id in self._callers.inboxes:
                self.occupy_slot(tenant, self._supervisor.run_stored(Ready(execution_id, tenant)))

    async def _in_slot(self, tenant: str, work: Awaitable[object]) -> None:
        try:
            await work
        finally:
            self._lanes[tenant].running -= 1
        self._fill(tenant)
