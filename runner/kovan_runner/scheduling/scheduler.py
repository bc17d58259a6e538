"""Decides when a task gets a slot, and keeps the books when it ends."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from itertools import islice

from kovan_runner.host import process
from kovan_runner.pools.provider import Pools
from kovan_runner.scheduling.shares import Shares
from kovan_runner.statistics import LimitHit
from kovan_runner.tasks.task import Task
from kovan_runner.tasks.tenants import TenantState

# Short tasks finish soonest when no more of them run than there are cores. One that is older than this
# is computing or waiting for something, and stops counting.
_FRESH_S = 0.01
_LONG_FOR_OWN_TENANT_S = {"javascript": 0.25, "python": 0.05}


class Scheduler:
    def __init__(self, pools: Pools, cores: int, slots: int) -> None:
        self.cores = cores
        self.slots = slots
        self.shares = Shares(cores)
        self.tasks: dict[Task, None] = {}  # all that have settings and have not ended
        self.long_tasks: set[Task] = set()  # to be demoted as soon as another task wants a core
        self.recent_limit_hits: deque[LimitHit] = deque(maxlen=50)
        self.on_busy: Callable[[], None] = lambda: None
        self._pools = pools
        self._running = 0
        self._active: dict[TenantState, None] = {}  # those with a task that waits for a slot or has one
        self._queued = 0
        self._cores_allowed: dict[str, int] = {}
        self._timer: asyncio.TimerHandle | None = None

    @property
    def active_tenants(self) -> list[TenantState]:
        return list(self._active)

    def register(self, task: Task) -> None:
        self.tasks[task] = None
        self.on_busy()

    def submit(self, task: Task) -> None:
        tenant = task.tenant
        self._active[tenant] = None
        if not tenant.waiting and self._may_start(tenant):
            self._admit(task)
            return
        tenant.waiting.append(task)
        self._queued += 1
        self._look_again_soon()

    def restrict(self, cores_allowed: dict[str, int]) -> None:
        """Narrow the tenants that have had more than their share of the CPU."""
        self._cores_allowed = cores_allowed
        self.dispatch()

    def charge(self, task: Task, cpu_s: float) -> None:
        task.tenant.tallies[task.language].cpu_s += cpu_s
        if len(self._active) > 1:
            self.shares.charge(task.tenant.name, cpu_s, task.config.weight)

    def finish(self, task: Task, outcome: str, limit: str | None, *, reusable: bool) -> None:
        tenant = task.tenant
        self.tasks.pop(task, None)
        self.long_tasks.discard(task)
        if task.admitted:
            del tenant.running[task]
            self._running -= 1
            self._pools.release(task, reusable=reusable and not (task.demoted or task.paused))
            if task.demoted and not task.paused:
                self._resume_one(tenant)
        elif task in tenant.waiting:
            tenant.waiting.remove(task)
            self._queued -= 1
        if not tenant.running and not tenant.waiting:
            self._active.pop(tenant, None)
            self._cores_allowed.pop(tenant.name, None)
        self.dispatch()
        self._record(task, outcome, limit)

    def dispatch(self) -> None:
        """Give free slots to waiting tasks, first of the tenant that has the fewest for its weight."""
        while self._queued:
            ready = [tenant for tenant in self._active if tenant.waiting and self._may_start(tenant)]
            if not ready:
                self._look_again_soon()
                return
            tenant = min(ready, key=lambda tenant: len(tenant.running) / tenant.config.weight)
            self._queued -= 1
            self._admit(tenant.waiting.popleft())

    def demote_long_tasks(self, in_favour_of: TenantState | None) -> None:
        for task in list(self.long_tasks):
            if task.tenant is in_favour_of and task.cpu_s < _LONG_FOR_OWN_TENANT_S[task.language]:
                continue
            assert task.sandbox
            self.long_tasks.remove(task)
            task.demoted = True
            process.demote(task.sandbox.child.pid)

    def waiting_for_a_core(self, tenant: TenantState) -> int:
        """Roughly how many cores the tenant's short tasks would keep busy, if they are queuing for one."""
        return min(len(tenant.waiting) + 1, self.cores) if tenant.waiting and self._has_slot(tenant) else 0

    def _has_slot(self, tenant: TenantState) -> bool:
        running = len(tenant.running)
        # A tenant below its share may pass the runner's total, or others' endless loops would lock it out.
        return running < tenant.config.slots and (self._running < self.slots or running < self._share_of_slots(tenant))

    def _may_start(self, tenant: TenantState) -> bool:
        if not self._has_slot(tenant):
            return False
        width = self._cores_allowed.get(tenant.name, self.cores)
        if len(tenant.running) < width:
            return True
        recent = time.monotonic() - _FRESH_S
        newest = islice(reversed(tenant.running), width)
        return any(task.started_at is not None and task.started_at < recent for task in newest)

    def _share_of_slots(self, tenant: TenantState) -> int:
        weights = sum(active.config.weight for active in self._active)
        return max(int(self.slots * tenant.config.weight / weights), 1)

    def _admit(self, task: Task) -> None:
        if self.long_tasks:
            self.demote_long_tasks(task.tenant)
        task.admitted = True
        task.tenant.running[task] = None
        self._running += 1
        self._pools.acquire(task)

    def _resume_one(self, tenant: TenantState) -> None:
        """Pass on a long task's core now, or it would stand idle until the next tick."""
        paused = [task for task in tenant.running if task.paused]
        if paused and (task := max(paused, key=lambda task: task.rested_ticks)).sandbox:
            task.paused = False
            process.set_paused(task.sandbox.child, False)

    def _look_again_soon(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_FRESH_S, self._look_again)

    def _look_again(self) -> None:
        self._timer = None
        self.dispatch()

    def _record(self, task: Task, outcome: str, limit: str | None) -> None:
        tally = task.tenant.tallies[task.language]
        tally.outcomes[outcome] += 1
        if task.started_at is not None:
            tally.wait_s.add(task.started_at - task.received_at)
            tally.duration_s.add(time.monotonic() - task.started_at)
            tally.peak_memory.add(task.peak_memory)
        if limit:
            tally.limit_hits[limit] += 1
            self.recent_limit_hits.append(LimitHit(time.time(), task.tenant.name, task.language, limit))
