"""The dispatch of a single server: executions run in the process that accepts them."""

import asyncio
import time
from collections import OrderedDict, defaultdict
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass

import anyio

from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.executing.dispatch import CANCELED, Overloaded
from kovan_engine.hosting.executing.executor import Executor
from kovan_engine.hosting.executing.jobs import Job
from kovan_engine.hosting.storage.database import StorageUnavailable
from kovan_engine.hosting.storage.executions import LARGEST_ID
from kovan_engine.hosting.storage.records import Ready, now_ms
from kovan_engine.nodes.triggers.replies import Reply, Responder

# A server is not ready when its last turn of `look_after`, which writes to the store, was longer ago.
SILENT_AFTER_S = 15
# Starting a task in a group takes a tenth of a quick execution's time, so this many stay to run the next ones.
MOST_IDLE_TASKS = 64


@dataclass(frozen=True)
class Capacity:
    """Slots are for each tenant, so that none can crowd out another."""

    slots: int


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


_Work = tuple[_Lane, Awaitable[object]]


class LocalDispatch:
    def __init__(self, core: Core, capacity: Capacity) -> None:
        self._store = core.store.executions
        self._callers = core.callers
        self._executor = Executor(core, self)
        self._capacity = capacity
        self._quotas = core.store.quotas
        self._lanes: defaultdict[str, _Lane] = defaultdict(_Lane)
        self._tasks = core.store.tasks
        self._slot_tasks: set[anyio.CancelScope] = set()
        self._idle: list[asyncio.Future[_Work]] = []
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
        if lane.running >= self._capacity.slots and len(lane.accepted) >= self._quotas.most_backlog(tenant):
            raise Overloaded(f"{len(lane.accepted)} executions wait for a slot, which is the limit (KOVAN_BACKLOG).")

    async def submit(self, job: Job) -> None:
        execution = job.execution
        lane = self._lanes[execution.tenant]
        if execution.responder and lane.running < self._capacity.slots:
            self._occupy(lane, self._executor.run(job))
        else:
            await self._store.add(job.submission())
            lane.woken.pop(execution.id, None)
            lane.accepted[execution.id] = None
            self._fill(lane)

    async def wake(self, ready: Sequence[Ready]) -> None:
        for each in ready:
            lane = self._lanes[each.tenant]
            if each.id not in lane.accepted:
                lane.woken[each.id] = None
            self._fill(lane)

    async def abort(self, execution_ids: Sequence[int]) -> None:
        self._executor.abort(execution_ids)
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
            await self.abort(await self._executor.renew_leases())
            await self._store.release_expired(now_ms())  # a claim may have got through whose answer did not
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
        self._idle.clear()
        for scope in self._slot_tasks:
            scope.cancel()
        await self._until_idle()

    async def _until_idle(self) -> None:
        while any(lane.running for lane in self._lanes.values()):
            await asyncio.sleep(0.01)

    def _fill(self, lane: _Lane) -> None:
        while lane.running < self._capacity.slots and (execution_id := lane.take_next()):
            if not self._draining or execution_id in self._callers.inboxes:
                self._occupy(lane, self._executor.run_stored(execution_id))

    def _occupy(self, lane: _Lane, work: Awaitable[object]) -> None:
        lane.running += 1
        if self._idle:
            self._idle.pop().set_result((lane, work))
        else:
            self._slot_tasks.add(scope := anyio.CancelScope())
            self._tasks.start_soon(self._run_in_slots, lane, work, scope)

    async def _run_in_slots(self, lane: _Lane, work: Awaitable[object], scope: anyio.CancelScope) -> None:
        with scope:
            while True:
                try:
                    await work
                finally:
                    lane.running -= 1
                if self._draining or len(self._idle) >= MOST_IDLE_TASKS:
                    self._fill(lane)
                    break
                self._idle.append(given := asyncio.Future[_Work]())
                self._fill(lane)
                lane, work = await given
        self._slot_tasks.remove(scope)
